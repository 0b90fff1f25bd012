"""What differs between two stored arms, by name."""

from collections.abc import Mapping

from oryxeval.history.results import Measured, mismatches, paths_among
from oryxeval.history.types import Changes
from oryxeval.history.versions import Version
from oryxeval.identity import changes, probes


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
    rubrics = differing_files(before, after, "scorer")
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
        prompts=differing_files(before, after, "prompt"),
        cases=differing_files(before, after, "cases"),
        scorers=list(dict.fromkeys(scorers + [r for r in rubrics if not r.endswith(".py")])),
        environment=environment,
    )


def differing_files(before: Measured, after: Measured, role: str) -> list[str]:
    """The files and folders with this role, such as "prompt", that differ between two results."""
    sides = (before, after)
    names = {s.name for side in sides for s in paths_among(side.arm.sources) if s.role == role}
    old, new = ({(s.kind, s.name): s.digest for s in side.sources} for side in sides)
    is_content = role in ("prompt", "code")
    # That one side merely looked for a path, or read a fixture, says nothing about a change.
    compared = old.keys() & new.keys()
    compared |= {key for key in old | new if is_content and key[0] in (probes.FILE, probes.CODE)}
    differing = {name for kind, name in compared if old.get((kind, name)) != new.get((kind, name))}
    return sorted(names & differing)
