"""Moved to `oryxeval.gating.policies`."""

from oryxeval.gating.policies import PolicySource, load_policy

__all__ = ["PolicySource", "load_policy"]
