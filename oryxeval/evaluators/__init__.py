"""Ready-made evaluators, and a decorator for your own.

Each is a callable of the evaluator context, so it works in `sweep`, `evaluate`, a `TaskEval` and a
pydantic-evals `Dataset`. Only the two judges import pydantic's libraries.
"""

from oryxeval.evaluators.checks import Contains, ExactMatch, Regex
from oryxeval.evaluators.custom import ScoredCase, evaluator
from oryxeval.evaluators.preference import Preference
from oryxeval.evaluators.rubric import RubricJudge
from oryxeval.evaluators.schema import JsonSchema

__all__ = [
    "Contains",
    "ExactMatch",
    "JsonSchema",
    "Preference",
    "Regex",
    "RubricJudge",
    "ScoredCase",
    "evaluator",
]
