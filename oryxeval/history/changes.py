"""What differs between two stored arms, by name and as a patch."""

import difflib
from collections.abc import Callable, Iterator, Mapping

from oryxeval.history.results import Measured, mismatches, paths_among
from oryxeval.history.types import Changes
from oryxeval.history.versions import Version
from oryxeval.identity import changes, probes
from oryxstore import secrets
from oryxstore.git.snapshot import UnavailableError

_LARGEST_PATCHED = 1 << 20

Reader = Callable[[str], bytes | None]


def scorer_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """A phrase for each scorer that is new, changed or gone."""
    return [
        f"{label} {'is new' if label not in old else 'changed' if label in new else 'is gone'}"
        for label in {**old, **new}
        if old.get(label) != new.get(label)
    ]


def changes_between(
    before: Measured, after: Measured, environment: list[str], earlier: Version | None = None
) -> Changes:
    """The code, prompts, cases and scorers that differ between two results.

    `earlier` is the version that `before` stands for.
    """
    scorers = scorer_changes(before.run.scorers, after.run.scorers)
    rubrics = _differing(before, after, "scorer")
    if before.differences:  # it was scored by its run's scorers, and not by its commit's
        since_after = after.differences["scorers"] if after.differences else []
        scorers += [each for each in before.differences["scorers"] if each not in since_after]
    if before.arm.ref and earlier and not after.arm.ref:
        rubrics += mismatches([s for s in after.sources if s.role == "scorer"], earlier)
    was, now = before.eval.file, after.eval.file  # a renamed file's parts are still the same parts
    parts = {
        now + name.removeprefix(was) if was and name.startswith(f"{was}:") else name: part
        for name, part in before.arm.parts.items()
    }
    return Changes(
        code=[each for each in changes(parts, after.arm.parts) if each[0] != "$"],
        prompts=_differing(before, after, "prompt"),
        cases=_differing(before, after, "cases"),
        scorers=list(dict.fromkeys(scorers + [r for r in rubrics if not r.endswith(".py")])),
        environment=environment,
    )


def patch(before: Measured, after: Measured, read_old: Reader, read_new: Reader) -> str:
    """A unified diff of the files that the arm rests on. Prompts may live in code, so it counts."""
    shown = {
        source.name
        for side in (before, after)
        for source in side.sources
        if source.kind in (probes.FILE, probes.CODE)  # not settings, which may hold credentials
    }
    names = _differing(before, after, "prompt")
    if before.arm.scope != after.arm.scope:
        names += _differing(before, after, "code")
    lines = [
        line
        for name in dict.fromkeys(names)
        if name in shown
        for line in _unified(name, read_old, read_new)
    ]
    secrets.learn_environment()
    return secrets.message("\n".join(lines))


def _differing(before: Measured, after: Measured, role: str) -> list[str]:
    sides = (before, after)
    names = {s.name for side in sides for s in paths_among(side.arm.sources) if s.role == role}
    old, new = ({(s.kind, s.name): s.digest for s in side.sources} for side in sides)
    is_content = role in ("prompt", "code")
    # That one side merely looked for a path, or read a fixture, says nothing about a change.
    compared = old.keys() & new.keys()
    compared |= {key for key in old | new if is_content and key[0] in (probes.FILE, probes.CODE)}
    differing = {name for kind, name in compared if old.get((kind, name)) != new.get((kind, name))}
    return sorted(names & differing)


def _unified(name: str, read_old: Reader, read_new: Reader) -> Iterator[str]:
    try:
        old, new = read_old(name), read_new(name)
    except (LookupError, UnavailableError):
        yield f"{name} differs, but one side's content is no longer on this machine"
        return
    texts = [old or b"", new or b""]
    if any(b"\0" in text or len(text) > _LARGEST_PATCHED for text in texts):
        yield f"{name} is binary or over 1 MB, and is not shown"
        return
    before, after = (text.decode(errors="replace").split("\n") for text in texts)
    if not before[-1] and not after[-1]:
        del before[-1], after[-1]
    labels = (
        "/dev/null" if old is None else f"a/{name}",
        "/dev/null" if new is None else f"b/{name}",
    )
    yield from difflib.unified_diff(before, after, *labels, lineterm="")
