"""I changed a prompt: is it better?

Names load on first use, so that a cached sweep never pays for imports that it does not need.
"""

from importlib import import_module
from typing import Any

from oryxeval import hook

_EXPORTS = {
    "oryxeval.api.sweeps": ("sweep", "asweep"),
    "oryxeval.api.evaluation": ("evaluate", "system"),
    "oryxeval.api.tasks": ("TaskEval",),
    "oryxeval.api.parameters": (
        *("Parameter", "IntParameter", "FloatParameter", "BoolParameter", "ChoiceParameter"),
    ),
    "oryxeval.engine.steps": ("step",),
    "oryxeval.commands.task_cli": ("cli",),
    "oryxeval.api.result": ("EvalResult",),
    "oryxeval.verdict.estimates": ("rate_ci", "delta_ci", "judge_alignment"),
    "oryxeval.notebook": ("query", "load_run", "import_results"),
    "oryxeval.render.html.view": ("view",),
    "oryxeval.verdict.metric": ("Metric",),
    "oryxeval.cases.load": ("load_cases",),
    "oryxeval.identity": ("hash_files",),
    "oryxeval.prompts": ("git_tree", "git_sha", "PromptArm", "Variant"),
    "oryxeval.engine.current": ("current_case",),
    "oryxeval.engine.errors": ("EvalFailureRateError", "PreflightError"),
    "oryxeval.requests.budget": ("CapReachedError",),
    "oryxeval.requests.settings": ("Requests",),
    "oryxeval.engine.function_requests": ("request",),
    "oryxeval.verdict.repeats": ("pass_at", "pass_all"),
    "oryxstore.errors": ("OryxError",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOMES)

hook.install()


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oryxeval' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
