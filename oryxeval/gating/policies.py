"""Reading policies, and finding the one that an eval is held to."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from oryxeval.engine.definition import Eval
from oryxeval.verdict.metric import require
from oryxstore.errors import InputError
from oryxstore.project import Project
from oryxstore.records import Run

if TYPE_CHECKING:
    from oryxeval.verdict.policy import Policy

PolicySource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

BESIDE_THE_EVAL = "policy.yaml"
_LARGEST_POLICY = 1 << 20


def load_policy(source: PolicySource) -> "Policy":
    """From a YAML or JSON file, or from the same data as a dict."""
    # An eval without a policy needs neither YAML nor pydantic.
    from oryxeval.cases.plain_yaml import parse_yaml
    from oryxeval.verdict.policy import Policy

    if not isinstance(source, str | os.PathLike):
        return Policy.parse(source, "policy=")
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
    return Policy.parse(documents[0], path.absolute())


def policy_note(definition: Eval) -> dict[str, Any]:
    """What a run keeps of `policy=`: the rules, or the name of their file, to be read afresh."""
    if (policy := definition.policy) is None:
        return {}
    if isinstance(policy.source, Path):
        return {"policy": definition.project.name_of(policy.source)}
    return {"policy": policy.model_dump(mode="json", exclude_unset=True)}


def policy_for(run: Run, project: Project) -> "Policy":
    """The eval's `policy=`, else the policy.yaml in its folder, else the configured default."""
    if own := run.notes.get("policy"):
        return load_policy(project.root / own if isinstance(own, str) else own)
    name = project.config().policy
    default = project.root / name if name else None
    if run.file:
        beside = (project.root / run.file).with_name(BESIDE_THE_EVAL)
        if beside.is_file() and not (default and default.parent == beside.parent):
            return load_policy(beside)
    if default is None:
        raise InputError(
            f"{run.eval} has no policy. Put a {BESIDE_THE_EVAL} beside its file, pass --policy "
            'FILE, or set a default with policy = "release.yaml" in .oryx/config.toml.'
        )
    return load_policy(default)


def check_arms(definition: Eval) -> None:
    """Refuse, before any call, a rule for an arm that the eval lacks."""
    if (policy := definition.policy) is None:
        return
    arms = [arm.name for arm in definition.arms]
    for rule in policy.rules:
        if rule.arm is not None:
            require(rule.arm, arms, f"{policy.source}: rule {rule.id!r} names the arm")
