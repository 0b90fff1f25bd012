"""`oryx sweep --against REF`: each arm beside its own earlier self."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from oryxeval.engine.definition import ArmDefinition, Eval
from oryxeval.engine.events import tell
from oryxeval.history.case_changes import by_fate, case_changes, lost_cases
from oryxeval.history.changes import scorer_changes
from oryxeval.history.declarations import declarations
from oryxeval.history.renames import EvalId, follow, may_declare
from oryxeval.history.results import Differences, name_at
from oryxeval.history.versions import Tree, Trees, WorkingTree
from oryxeval.verdict.numbers import some
from oryxeval.workers.checkout.arms import CheckoutError, CommitProcess
from oryxeval.workers.checkout.contents import Contents, Loaded, changed_marks, contents_of
from oryxstore.errors import InputError
from oryxstore.git import Repository
from oryxstore.project import Project


class Baseline(NamedTuple):
    """An eval as it was at a commit, ready to run."""

    tree: Tree
    arms: Sequence[ArmDefinition]
    """There are none if the eval is new, and today's file does not stand in."""
    differences: Differences
    remarks: list[str]
    """The differences, as sentences for a verdict."""
    own_baseline: str | None = None


class Baselines(ExitStack):
    """The refs of `--against`. Each `with` block around a script ends that script's processes."""

    def __init__(self, refs: Sequence[str], first_script: Path) -> None:
        """Starts the script as each ref has it, so that it loads while today's does."""
        super().__init__()
        self._refs, project = refs, Project.find(first_script)
        file = project.name_of(first_script)
        self._started: dict[tuple[str, Path], CommitProcess] = {}
        with ExitStack() as running:
            git = running.enter_context(Repository(project.root))
            for commit in dict.fromkeys(map(git.resolve, refs)):
                if git.entry(commit.tree, file):
                    process = running.enter_context(CommitProcess(project, git, commit.sha, file))
                    self._started[commit.sha, first_script] = process
            self.callback(self._started.clear)
            self.push(running.pop_all())

    def added_to(self, definition: Eval) -> Eval:
        """The eval with each ref's arms added, to be compared with today's of the same name."""
        trees = self.enter_context(Trees(definition.project))
        # A new eval needs no baseline, and may not even run over an old tree. But a file that
        # git ignores is in no commit, so today's is all that it can have.
        file = definition.project.name_of(definition.file or "")
        borrow = not trees.git.tracks(file) and not trees.git.versions(file)
        baselines = [
            self.enter_context(baseline_at(definition, tree, borrow, self._started))
            for tree in list(map(trees.named, dict.fromkeys(self._refs)))
        ]
        pairs = [
            (arm, counterpart(definition, baseline, arm.name))
            for baseline in baselines
            if baseline.arms
            for arm in definition.arms
        ]
        return beside(definition, baselines, pairs)


def beside(
    definition: Eval,
    baselines: Sequence[Baseline],
    pairs: Sequence[tuple[ArmDefinition, ArmDefinition]] = (),
) -> Eval:
    """The eval, such that its run records how it differs from each baseline.

    With `pairs` it has those arms, the first of each being judged against the second.
    """
    notes = {
        "against": {baseline.tree.sha: baseline.differences for baseline in baselines},
        "remarks": [remark for baseline in baselines for remark in baseline.remarks],
    }
    noted = replace(definition, notes={**definition.notes, **notes})
    if not pairs:
        return noted
    arms = {arm.name: arm for side in (0, 1) for arm in (pair[side] for pair in pairs)}
    names = tuple((arm.name, twin.name) for arm, twin in pairs if arm.name != twin.name)
    spec = replace(definition.spec, baseline=pairs[0][1].name, pairs=names)
    return replace(noted, arms=list(arms.values()), spec=spec)


@contextmanager
def baseline_at(
    definition: Eval,
    tree: Tree,
    borrow: bool = True,
    started: dict[tuple[str, Path], CommitProcess] | None = None,
) -> Iterator[Baseline]:
    """Finds the eval at a commit, under whatever name it had, and says whose eval file runs.

    If the commit lacks it, it has no arms, or with `borrow` today's file runs over that tree.
    """
    project, cases = definition.project, definition.cases.rows
    git, sha, label = tree.trees.git, tree.sha, tree.label
    commit = sha[:7] if sha.startswith(label) else f"{label} ({sha[:7]})"
    if definition.file is None or not definition.file.is_relative_to(git.root):
        raise InputError(
            f"To run {definition.name} at a commit, define it in a file in {git.root}."
        )
    today = EvalId(project.name_of(definition.file), definition.title)
    then = follow(today, WorkingTree(project), tree) or today
    differences = Differences(ref=label, is_new=True, cases={}, scorers=[], other_evals=[])
    if tree.has(then.file) and tree.keeps(then.file):
        process = started.pop((sha, project.root / then.file), None) if started else None
        with process or CommitProcess(project, git, sha, then.file) as process:
            if isinstance(past := process.find(then.title, cases), Loaded):
                tell(f"{commit}: its own {then.file}, on today's cases and scorers")
                differences = _differences(label, past.contents, contents_of(definition))
                titles = declarations(then.file, tree.script(then.file))
                if None in titles or then.title not in titles:
                    differences["other_evals"] = _evals_run_by(project, sha, then.file)
                remarks = [f"At {label} this eval is {then}."] if then != today else []
                remarks += _remarks(differences, label)
                arms = process.arms_of(past, then.title)
                yield Baseline(tree, arms, differences, remarks, past.baseline)
                return
        if past.cut_short and may_declare(tree, then):  # to call it new would skip its gate
            raise CheckoutError(
                f"At {commit}, {then.file} uses the result of {past.titles[-1]} before it reaches "
                f"{then.title}, so that has no baseline. Use results only after the last eval, or "
                f"give each its own file. Until {label} does so, sweep there and here without "
                f"--against, and compare with `oryx gate --against {label}` or `oryx diff`."
            )
        differences["other_evals"] = [(then.file, title) for title in past.titles]
    if not borrow:
        remark = (
            f"This eval is new since {label}, so it has no baseline there. "
            f"`oryx diff {label} --run` tries today's {today.file} over that tree."
        )
        yield Baseline(tree, [], differences, [remark])
        return
    with CommitProcess(project, git, sha, today.file, laid_over=definition) as process:
        if not isinstance(past := process.find(today.title, cases), Loaded):
            raise CheckoutError(
                f"Over the tree of {sha[:7]}, {today.file} defines no eval {today.title!r}."
            )
        tell(f"{commit} has no eval {today.title}: today's {today.file} over its tree")
        remark = (
            f"This eval is new since {label}. Its baseline is today's {today.file} run over "
            f"that tree, and does not count as a result of {label}."
        )
        yield Baseline(
            tree, process.arms_of(past, today.title), differences, [remark], past.baseline
        )


@cache
def _evals_run_by(project: Project, sha: str, file: str) -> list[tuple[str, str]]:
    """Run a commit's file without a call, to learn the titles that its text does not give."""
    with Repository(project.root) as git, CommitProcess(project, git, sha, file) as process:
        return [(file, title) for title in process.titles()]


def _differences(ref: str, old: Contents, new: Contents) -> Differences:
    return Differences(
        ref=ref,
        is_new=False,
        cases=lost_cases(old.cases, new.cases, new.held_out),
        scorers=scorer_changes(old.scorers, new.scorers),
        other_evals=[],
        spec=old.spec,
        marks_changed=changed_marks(old, new),
        policy_changed=old.policy != new.policy,
    )


def counterpart(definition: Eval, baseline: Baseline, name: str) -> ArmDefinition:
    """The arm of that name. A newer arm stands against what was then the baseline, or the first."""
    arms = {arm.name: arm for arm in baseline.arms}
    arm = arms.get(name) or arms[baseline.own_baseline or baseline.arms[0].name]
    labels = {axis: arm.labels.get(axis) for axis in definition.axes}
    name = name_at(arm.name, baseline.tree.label, baseline.tree.sha)
    return replace(arm, name=name, labels=labels)


def _remarks(differences: Differences, label: str) -> Iterator[str]:
    for kind, cases in case_changes(by_fate(differences["cases"], {})):
        yield f"{kind.capitalize()} since {label}, {cases}."
    if scorers := differences["scorers"]:
        yield f"Since {label}: {some(scorers)}. Today's scorers judge both sides."
