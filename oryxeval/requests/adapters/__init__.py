"""Hooks in the HTTP clients, through which a sweep sees requests and answers them from the store.

Each adapter sits just above its client's sockets. It sees a request as it would be sent, after the
user's hooks and custom transports, and never one that an in-process app or mock transport answers.
"""

from oryxeval.requests.adapters.patching import installed

__all__ = ["installed"]
