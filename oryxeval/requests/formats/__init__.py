"""What the providers' requests and replies look like: which are a model's, and what they cost."""

from oryxeval.requests.formats.asked import Asked, recognise
from oryxeval.requests.formats.events import read_events
from oryxeval.requests.formats.usage import FIGURES, Usage, read_reply

__all__ = ["FIGURES", "Asked", "Usage", "read_events", "read_reply", "recognise"]
