from oryxeval.api.tasks import check

__all__ = ["check"]
