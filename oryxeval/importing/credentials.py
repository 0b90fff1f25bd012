"""Finding the credentials in another tool's results, before any of them is stored.

Those that are named as such are removed here, and remembered. Recording then hides them, and
anything shaped like a key, wherever else they turn up.
"""

import os
import re
from functools import partial
from typing import Any

from oryxeval.importing.runs import ImportedRun
from oryxstore import secrets

_MOST_REMEMBERED = 100
"""Each is then sought in every text, so a column of session tokens must not all be."""


def remove_credentials(run: ImportedRun) -> None:
    secrets.learn(os.environ.copy())
    secrets.learn(run.settings)
    cleaned, cases = partial(_cleaned, set()), run.cases
    for case in cases:
        case.inputs, case.metadata = cleaned(case.inputs), cleaned(case.metadata)
        case.expected_output = cleaned(case.expected_output)
    for row in run.rows:
        row.output, row.attributes = cleaned(row.output), cleaned(row.attributes)
    # From here on, all that can be known is.
    arms = {arm: secrets.message(arm) for arm in run.arms}
    if len(set(arms.values())) < len(arms):
        arms = {arm: f"{name} #{at}" for at, (arm, name) in enumerate(arms.items(), 1)}
    run.params = {name: secrets.shown(run.params.get(arm, {})) for arm, name in arms.items()}
    run.eval, run.remarks = secrets.message(run.eval), list(map(secrets.message, run.remarks))
    for case in cases:
        case.name = secrets.text(case.name)
    for row in run.rows:
        row.arm, row.error = arms[row.arm], row.error and _error(row.error)
        row.score_errors = {name: _error(text) for name, text in row.score_errors.items()}


def _error(message: str) -> str:
    """An error without any word shaped like a key, even one that the settings did not reveal."""

    def masked(word: re.Match[str]) -> str:
        return secrets.REDACTED if secrets.is_credential("key", word[0]) else word[0]

    return re.sub(r"[\w+=-]{20,}", masked, secrets.message(message))


def _cleaned(remembered: set[str], value: Any, name: object = None) -> Any:
    if type(value) is str:
        if not secrets.is_credential(name, value):
            return secrets.without_password(value)
        if len(remembered) < _MOST_REMEMBERED:
            remembered.add(value)
            secrets.remember(value)
        return secrets.REDACTED
    if type(value) is dict:
        return {key: _cleaned(remembered, item, key) for key, item in value.items()}
    if type(value) is list:
        return [_cleaned(remembered, item, name) for item in value]
    if hasattr(value, "__dict__"):  # a report's own classes stay as they are
        secrets.learn(value)
    return value
