"""`oryx sweep --against REF`: each arm beside its own earlier self."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from oryxeval.engine.definition import ArmDefinition, Eval
from oryxeval.engine.events import tell
from oryxeval.history.case_changes import by_fate, case_changes, lost_cases
from oryxeval.history.changes import scorer_changes
from oryxeval.history.renames import EvalId, follow
from oryxeval.history.results import Differences, name_at
from oryxeval.history.versions import Trees, WorkingTree
from oryxeval.verdict.numbers import some
from oryxeval.workers.checkout.arms import PastEval, eval_at
from oryxeval.workers.checkout.contents import changed_marks, contents_of
from oryxstore.errors import InputError
from oryxstore.git import Repository


class Baseline(NamedTuple):
    """An eval as it was at a commit, ready to run."""

    sha: str
    past: PastEval
    differences: Differences
    remarks: list[str]
    """The differences, as sentences for a verdict."""


@contextmanager
def with_baselines(definition: Eval, refs: Sequence[str]) -> Iterator[Eval]:
    """The eval with each ref's arms added, to be compared with today's of the same name."""
    with Repository(definition.project.root) as git, ExitStack() as running:
        shas = {ref: git.resolve(ref).sha for ref in refs}
        # A new eval needs no baseline, and may not even run over an old tree. But a file that
        # git ignores is in no commit, so today's is all that it can have.
        file = definition.project.name_of(definition.file or "")
        borrow = not git.tracks(file) and not git.versions(file)
        baselines = [
            running.enter_context(baseline_at(definition, git, sha, ref, borrow))
            for ref, sha in shas.items()
        ]
        pairs = [
            (arm, counterpart(definition, baseline, arm.name))
            for baseline in baselines
            if baseline.past.arms
            for arm in definition.arms
        ]
        noted = noting(definition, baselines)
        yield beside(noted, pairs) if pairs else noted


def beside(definition: Eval, pairs: Sequence[tuple[ArmDefinition, ArmDefinition]]) -> Eval:
    """The eval with these arms, the first of each pair being judged against the second."""
    arms = {arm.name: arm for side in (0, 1) for arm in (pair[side] for pair in pairs)}
    names = tuple((arm.name, twin.name) for arm, twin in pairs if arm.name != twin.name)
    spec = replace(definition.spec, baseline=pairs[0][1].name, pairs=names)
    return replace(definition, arms=list(arms.values()), spec=spec)


def noting(definition: Eval, baselines: Sequence[Baseline]) -> Eval:
    """The eval, such that its run records how it differs from each baseline."""
    notes = {
        "against": {baseline.sha: baseline.differences for baseline in baselines},
        "remarks": [remark for baseline in baselines for remark in baseline.remarks],
    }
    return replace(definition, notes={**definition.notes, **notes})


@contextmanager
def baseline_at(
    definition: Eval, git: Repository, sha: str, ref: str = "", borrow: bool = True
) -> Iterator[Baseline]:
    """Finds the eval at a commit, under whatever name it had, and says whose eval file runs."""
    project, label = definition.project, ref if ref and ref != sha else sha[:7]
    if definition.file is None or not definition.file.is_relative_to(git.root):
        raise InputError(
            f"To run {definition.name} at a commit, define it in a file in {git.root}."
        )
    today = EvalId(project.name_of(definition.file), definition.title)
    then = follow(today, WorkingTree(project), Trees(project, git).at(git.commit(sha))) or today
    with eval_at(definition, git, sha, then, borrow) as past:
        commit = sha[:7] if sha.startswith(ref) else f"{ref} ({sha[:7]})"
        others = [(then.file, title) for title in past.other_evals]
        differences = Differences(
            ref=ref or sha, is_new=not past.contents, cases={}, scorers=[], other_evals=others
        )
        if past.contents:
            tell(f"{commit}: its own {then.file}, on today's cases and scorers")
            old, new = past.contents, contents_of(definition)
            differences["cases"] = lost_cases(old.cases, new.cases, new.held_out)
            differences["scorers"] = scorer_changes(old.scorers, new.scorers)
            differences["spec"] = old.spec
            differences["marks_changed"] = changed_marks(old, new)
            differences["policy_changed"] = old.policy != new.policy
            remarks = [f"At {label} this eval is {then}."] if then != today else []
            remarks += _remarks(differences, label)
        elif not past.arms:
            remarks = [
                f"This eval is new since {label}, so it has no baseline there. "
                f"`oryx diff {label} --run` tries today's {today.file} over that tree."
            ]
        else:
            tell(f"{commit} has no eval {today.title}: today's {today.file} over its tree")
            remarks = [
                f"This eval is new since {label}. Its baseline is today's {today.file} run over "
                f"that tree, and does not count as a result of {label}."
            ]
        yield Baseline(sha, past, differences, remarks)


def counterpart(definition: Eval, baseline: Baseline, name: str) -> ArmDefinition:
    """The arm of that name. A newer arm stands against what was then the baseline, or the first."""
    sha, past = baseline.sha, baseline.past
    arms = {arm.name: arm for arm in past.arms}
    arm = arms.get(name) or arms[past.baseline or past.arms[0].name]
    labels = {axis: arm.labels.get(axis) for axis in definition.axes}
    return replace(arm, name=name_at(arm.name, baseline.differences["ref"], sha), labels=labels)


def _remarks(differences: Differences, label: str) -> Iterator[str]:
    for kind, cases in case_changes(by_fate(differences["cases"], {})):
        yield f"{kind.capitalize()} since {label}, {cases}."
    if scorers := differences["scorers"]:
        yield f"Since {label}: {some(scorers)}. Today's scorers judge both sides."
