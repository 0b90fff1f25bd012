"""Policies from files, and gates on stored runs. Nothing here runs a user's code."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from oryxeval.engine.definition import Eval
from oryxeval.engine.stored import StoredRun
from oryxeval.engine.table import CaseTable
from oryxeval.verdict.metric import Spec, require
from oryxeval.verdict.policy import COMPARISONS, Policy
from oryxstore.errors import InputError
from oryxstore.project import Project

if TYPE_CHECKING:
    from oryxeval.verdict.gate import Gate

PolicySource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_LARGEST_POLICY = 1 << 20


def load_policy(source: PolicySource) -> Policy:
    """From a YAML or JSON file, or from the same data as a dict."""
    if not isinstance(source, str | os.PathLike):
        return Policy.parse(source, "policy=")
    from oryxeval.cases.plain_yaml import parse_yaml

    path = Path(source)
    try:
        if path.stat().st_size > _LARGEST_POLICY:
            raise InputError("it is over 1 MB")
        text = path.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        problem = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"Cannot read the policy {path.absolute()}: {problem}.") from None
    documents = parse_yaml(text, str(path))
    if len(documents) != 1:
        raise InputError(f"{path} must hold one policy, with `version: 1` and a list of `rules`.")
    return Policy.parse(documents[0], str(path))


def configured_policy(project: Project) -> Path:
    if (name := project.config().policy) is None:
        raise InputError(
            'There is no policy. Pass --policy FILE, or set policy = "release.yaml" in '
            ".oryx/config.toml."
        )
    return project.root / name


def check_arms(definition: Eval) -> None:
    """Refuse, before any call, a rule that these arms could never decide."""
    if (policy := definition.policy) is None:
        return
    arms = [arm.name for arm in definition.arms]
    compared = definition.spec.baseline_among(arms) is not None and len(arms) > 1
    for rule in policy.rules:
        place = f"{policy.source}: rule {rule.id!r}"
        if rule.arm is not None:
            require(rule.arm, arms, f"{place} names the arm")
        if rule.kind in COMPARISONS and not compared:
            raise InputError(
                f"{place} compares an arm with its baseline, and {definition.name} has none. "
                "Name one with baseline=, or run `oryx sweep --against REF`."
            )


def gate_of(stored: StoredRun, policy: Policy, against: str | None = None) -> "Gate":
    """`against` is a git ref whose stored results become the baseline."""
    from oryxeval.verdict.gate import decide

    table, spec = stored.table, stored.spec
    if against is not None:
        from oryxeval.gating.baseline import beside_ref

        table, spec = beside_ref(stored, against, [rule.metric for rule in policy.rules])
    unmeasured = table.blanks(_unmeasured(table, spec, policy))
    return decide(unmeasured | table, replace(spec, labelled=tuple(table.labelled)), policy)


def _unmeasured(table: CaseTable, spec: Spec, policy: Policy) -> Iterable[str]:
    """Columns that may be absent through no typo. When every call failed, that is any of them."""
    yield from spec.columns
    if all(table["error"]):
        yield from (rule.metric for rule in policy.rules)
