"""Ready-made evaluators, and a decorator for your own.

Each is a callable of the evaluator context, so it works through every door and inside a
pydantic-evals `Dataset`. Only the judge imports pydantic-evals.
"""

from oryxeval.evaluators.checks import Contains, ExactMatch, Regex
from oryxeval.evaluators.custom import ScoredCase, evaluator
from oryxeval.evaluators.rubric import RubricJudge
from oryxeval.evaluators.schema import JsonSchema

__all__ = [
    "Contains",
    "ExactMatch",
    "JsonSchema",
    "Regex",
    "RubricJudge",
    "ScoredCase",
    "evaluator",
]
