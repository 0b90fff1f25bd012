"""Three thin doors to one engine, and the results that they return."""

from oryxeval.engine.events import listen
from oryxeval.render.console import Console

listen(Console())
