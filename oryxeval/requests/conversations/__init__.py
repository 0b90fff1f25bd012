"""What a call said to its models and what they said back, as one list of turns for any SDK."""

from oryxeval.requests.conversations.sources import from_messages, from_requests, from_trace
from oryxeval.requests.conversations.turns import Turn

__all__ = ["Turn", "from_messages", "from_requests", "from_trace"]
