"""Which stored results belong to which version of the project.

Each stored arm lists its sources: the files and folders that it rested on, with their digests. It
belongs to every version that gives the same digests, whenever and wherever it was run. So results
follow content through commits, rebases and squashes, and the commit that a run happened to be made
on plays no part. A commit is not asked about what git does not keep (ignored or outside files).

An imported result has no sources. It belongs to the one commit that it was imported at.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from oryxeval.engine.stored import left_out_by
from oryxeval.history.case_changes import Lost
from oryxeval.history.renames import EvalId, latest_names
from oryxeval.history.versions import Subject, Version, is_in_project
from oryxeval.identity import probes
from oryxeval.verdict.metric import SOLE_ARM, require
from oryxeval.verdict.numbers import some
from oryxeval.verdict.types import ArmScore, Reading, Verdict
from oryxstore.lists import grouped
from oryxstore.records import Arm, Run, Source

_PATH_KINDS = (probes.FILE, probes.CODE, probes.SETTINGS, probes.FOLDER, probes.GLOB, probes.EXISTS)


def name_at(arm: str, ref: str, sha: str) -> str:
    """What an arm is called when it runs at a ref: `prod@main`, or `main` if there is no axis."""
    label = sha[:7] if "@" in ref or ref in (SOLE_ARM, sha) else ref
    return label if arm == SOLE_ARM else f"{arm}@{label}"


class Differences(TypedDict):
    """How a commit's eval differs from today's. A run keeps these in its notes, as "against"."""

    ref: str
    """The commit, as it was named."""
    is_new: bool
    cases: Lost
    scorers: list[str]
    other_evals: list[tuple[str, str]]
    """The file and title of the commit's evals, where its text does not tell them."""
    spec: NotRequired[dict[str, Any]]
    """The commit's own metrics."""
    marks_changed: NotRequired[dict[str, list[str]]]
    """For `synthetic` and each `where=` column, the cases whose metadata has another value now."""
    policy_changed: NotRequired[bool]
    """Whether `policy=` gives other rules now."""


class Measured(NamedTuple):
    """One arm of one stored run."""

    run: Run
    arm: Arm

    @property
    def name(self) -> str:
        """The arm's name in its own eval file."""
        return self.arm.name.rpartition("@")[0] or SOLE_ARM if self.arm.ref else self.arm.name

    @property
    def id(self) -> tuple[str, str]:
        return self.run.id, self.arm.name

    @property
    def eval(self) -> EvalId:
        """Its eval, as that was called in the version that the arm ran from."""
        listed = (s for s in self.arm.sources if s.kind == "eval") if self.arm.ref else ()
        then = (EvalId(source.name, source.digest) for source in listed)
        return next(then, EvalId(self.run.file or "", self.run.title))

    @property
    def is_imported(self) -> bool:
        return self.run.imported is not None

    @property
    def is_borrowed(self) -> bool:
        """Whether it ran at a commit that lacked the eval, and so ran today's eval file."""
        own_script = ("ref", probes.CODE, self.eval.file)
        return bool(self.arm.ref) and all(s[:3] != own_script for s in self.arm.sources)

    @property
    def differences(self) -> Differences | None:
        """For an arm run at a commit: how the commit's cases and scorers differ from the run's."""
        return cast(Differences | None, self.run.notes.get("against", {}).get(self.arm.ref))

    @property
    def siblings(self) -> list[str]:
        """All the arms of that eval file."""
        if self.arm.ref:
            listed = [source for source in self.arm.sources if source.kind == "arm"]
            return [source.name for source in sorted(listed, key=lambda arm: int(arm.digest))]
        return [arm.name for arm in self.run.arms if not arm.ref]

    @property
    def sources(self) -> list[Source]:
        """What it took from its own version. An arm run at a commit borrowed the rest."""
        borrowed = ("eval", "cases", "scorer") if self.arm.ref else ()
        return paths_among(source for source in self.arm.sources if source.role not in borrowed)

    @property
    def is_whole(self) -> bool:
        """False if only some of the cases were run."""
        stopping = self.run.verdict.get("stopping") or {}
        stopped = stopping.get("stopped") or self.arm.name in stopping.get("dropped", ())
        return not (left_out_by(self.run) or stopped or self.run.notes.get("unfinished"))

    @property
    def is_typical(self) -> bool:
        """Whether it has all the cases or a random part, as `--sample` and early stopping leave."""
        flags = left_out_by(self.run)
        is_random = flags is None or re.fullmatch(r"--sample \d+", flags)
        return bool(is_random) and not self.run.notes.get("unfinished")

    @property
    def is_picked_out(self) -> bool:
        """Whether its cases were picked by name or for failing, so its figures mean nothing."""
        return bool(self.run.notes.get("partial", {}).get("picked"))

    @property
    def script(self) -> list[Source]:
        """The eval file, as it was when the run was made."""
        return [s for s in self.arm.sources if s.role == "eval" and s.name == self.run.file]

    @property
    def case_files(self) -> list[Source]:
        return [source for source in self.arm.sources if source.role == "cases"]

    @property
    def readings(self) -> list[Reading]:
        """The run's metrics as they were recorded, the primary one first."""
        verdict = cast(Verdict, self.run.verdict)
        return list(filter(None, [verdict["primary"], *verdict["others"], *verdict["guardrails"]]))

    def recorded(self, label: str) -> tuple[Reading, ArmScore] | None:
        readings = (reading for reading in self.readings if reading["label"] == label)
        scores = ((reading, score) for reading in readings for score in reading["arms"])
        return next((found for found in scores if found[1]["arm"] == self.arm.name), None)


def by_arm(results: Iterable[Measured]) -> dict[str, list[Measured]]:
    return grouped(results, lambda measured: measured.name)


def paths_among(sources: Iterable[Source]) -> list[Source]:
    """The sources that are files or folders of the project."""
    return [s for s in sources if s.kind in _PATH_KINDS and is_in_project(s.name)]


def measurements(
    runs: Sequence[Run],
    versions: Sequence[Version] = (),
    fresh: Collection[str] = (),
    picked_out: bool = False,
) -> dict[str, list[Measured]]:
    """The runs' arms by eval, under the last name that `versions` (newest first) give it.

    Arms are in the runs' order, with imported ones last. One name in two files is an eval that
    moved, unless a version has both files. Left out are:

    - a notebook's runs, whose code is in no commit;
    - arms that ran today's eval file at a commit, unless their run's id is among `fresh`;
    - runs of cases that were picked out, unless `picked_out` asks for them.
    """
    results = [
        (measured.eval, measured)
        for run in runs
        for arm in run.arms
        if run.file
        and is_in_project((measured := Measured(run, arm)).eval.file)
        and (not measured.is_borrowed or run.id in fresh)
        and (picked_out or not measured.is_picked_out)
    ]
    latest = latest_names(dict(results), versions)
    ambiguous = {
        title
        for title, own in grouped(set(latest.values()), lambda eval: eval.title).items()
        if own[1:] and any(sum(each.has(eval.file) for eval in own) > 1 for each in versions[:2])
    }
    found: dict[str, list[Measured]] = {}
    for eval, measured in results:
        eval = latest[eval]
        found.setdefault(str(eval) if eval.title in ambiguous else eval.title, []).append(measured)
    renamed = {eval.title: now.title for eval, now in latest.items() if now.title in found}
    for run in (run for run in runs if run.imported):
        title = run.title if run.title in found else renamed.get(run.title, run.title)
        found.setdefault(title, []).extend(Measured(run, arm) for arm in run.arms)
    return found


def swept(results: Iterable[Measured]) -> list[Measured]:
    """The results that oryx measured itself, and did not import."""
    return [measured for measured in results if not measured.is_imported]


def selected(stored: dict[str, list[Measured]], eval: str | None) -> list[str]:
    """The names of the evals that `--eval` asks for, or all of them."""
    names = {
        name: {name, *(each for m in own for each in (m.run.eval, m.eval.title))}
        for name, own in stored.items()
    }
    if eval is not None and stored:
        require(eval, set().union(*names.values()), "--eval names the eval")
    return sorted(name for name, known in names.items() if eval is None or eval in known)


def mismatches(sources: Iterable[Source], version: Version) -> list[str]:
    """The sources that keep a result from belonging to a version."""
    differing = (
        source.name
        for source in sources
        if (own := version.digests(source.kind, source.name)) is not None
        and source.digest not in own
    )
    return list(dict.fromkeys(differing))


def why_no_results(version: Version, results: Iterable[Measured]) -> str:
    """What keeps the nearest of these results from belonging to a version."""
    usable = (measured for measured in swept(results) if version.sha or not measured.arm.ref)
    nearest = min((mismatches(m.sources, version) for m in usable), key=len, default=[])
    where = version.label if version.sha else "the working tree"
    reason = f": the nearest run differs in {some(nearest)}" if nearest else ""
    return f"No results for {where}{reason}."


class Matcher:
    """Finds a version's results among many, at a cost that grows with the number of sources alone.

    Sets of results are bit masks, in the order given.
    """

    def __init__(self, results: Sequence[Measured]) -> None:
        self._results = results
        self._holders: dict[Subject, dict[str, int]] = {}
        self._users: dict[Subject, int] = {}
        self._run_at: dict[str | None, int] = {}
        self._swept = 0
        for position, measured in enumerate(results):
            bit, run = 1 << position, measured.run
            if measured.is_imported:
                if run.commit and not run.dirty:
                    self._run_at[run.commit] = self._run_at.get(run.commit, 0) | bit
                continue
            self._swept |= bit
            self._run_at[measured.arm.ref] = self._run_at.get(measured.arm.ref, 0) | bit
            # A file that was edited during the run is listed twice, and then fits no version.
            seen: dict[Subject, str] = {}
            for _, kind, name, digest in measured.sources:
                seen[kind, name] = digest if seen.get((kind, name), digest) == digest else "torn"
            for subject, digest in seen.items():
                holders = self._holders.setdefault(subject, {})
                holders[digest] = holders.get(digest, 0) | bit
                self._users[subject] = self._users.get(subject, 0) | bit

    @property
    def subjects(self) -> list[Subject]:
        return list(self._users)

    def belonging_to(self, version: Version) -> Iterator[Measured]:
        fitting = self._swept if version.sha else self._run_at.get(None, 0)
        for subject, users in self._users.items():
            if fitting & users and (digests := version.digests(*subject)) is not None:
                holders = self._holders[subject]
                fitting &= ~users | sum(holders.get(digest, 0) for digest in digests)
        if version.sha:
            fitting |= self._run_at.get(version.sha, 0)
        while fitting:
            lowest = fitting & -fitting
            yield self._results[lowest.bit_length() - 1]
            fitting ^= lowest
