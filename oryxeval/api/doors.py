"""Moved to `running`."""

from oryxeval.api.running import arun, calling_script, located, run

__all__ = ["arun", "calling_script", "located", "run"]
