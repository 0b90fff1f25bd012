"""`oryx sweep --against REF`: each arm beside its own earlier self."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from oryxeval.engine.checkout.arms import PastEval, eval_at
from oryxeval.engine.definition import Arm, Eval
from oryxeval.engine.progress import tell
from oryxeval.history.versions import name_at
from oryxeval.render.escape import terminal
from oryxstore.git import Repository


@contextmanager
def with_baselines(definition: Eval, refs: Sequence[str]) -> Iterator[Eval]:
    """The eval with each ref's arms added, to be compared with today's of the same name."""
    pairs = []
    with Repository(definition.project.root) as git, ExitStack() as running:
        for ref, sha in {ref: git.resolve(ref).sha for ref in refs}.items():
            past = running.enter_context(arms_at(definition, git, sha, ref))
            for arm in definition.arms:
                pairs.append((arm, labelled(definition, counterpart(past, arm.name), sha, ref)))
        yield beside(definition, pairs)


def beside(definition: Eval, pairs: Sequence[tuple[Arm, Arm]]) -> Eval:
    """The eval with these arms, the first of each pair being judged against the second."""
    arms = {arm.name: arm for side in (0, 1) for arm in (pair[side] for pair in pairs)}
    names = tuple((arm.name, twin.name) for arm, twin in pairs if arm.name != twin.name)
    spec = replace(definition.spec, baseline=pairs[0][1].name, pairs=names)
    return replace(definition, arms=list(arms.values()), spec=spec)


@contextmanager
def arms_at(definition: Eval, git: Repository, sha: str, ref: str = "") -> Iterator[PastEval]:
    """`eval_at`, saying whose eval file runs."""
    with eval_at(definition, git, sha) as past:
        assert definition.file
        file = definition.project.name_of(definition.file)
        commit = sha[:7] if sha.startswith(ref) else f"{ref} ({sha[:7]})"
        if past.is_own:
            tell(terminal(f"{commit}: its own {file}, on today's cases and scorers"))
        else:
            tell(terminal(f"{commit} has no eval {definition.title}: today's {file} over its tree"))
        yield past


def counterpart(past: PastEval, name: str) -> Arm:
    """The arm of that name. A newer arm stands against what was then the baseline, or the first."""
    arms = {arm.name: arm for arm in past.arms}
    return arms.get(name) or arms[past.baseline or past.arms[0].name]


def labelled(definition: Eval, arm: Arm, sha: str, ref: str = "") -> Arm:
    labels = {axis: arm.labels.get(axis) for axis in definition.axes}
    return replace(arm, name=name_at(arm.name, ref or sha[:7], sha), labels=labels)
