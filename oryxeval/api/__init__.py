"""`sweep`, `evaluate` and `TaskEval`, which each build one `Eval`, and the result they return."""

from oryxeval.engine.events import listen
from oryxeval.render.console import Console

listen(Console())
