"""One arm's entry in a diff."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from oryxeval.engine.stored import left_out_by
from oryxeval.history.changes import changes_between
from oryxeval.history.imported import scored_apart
from oryxeval.history.pairing import AFTER, BEFORE, Pair
from oryxeval.history.results import Measured
from oryxeval.history.sides import NamedRun, Side
from oryxeval.history.types import ArmDiff, LostCases, Pairing, Status
from oryxeval.requests.versions import mixed_versions
from oryxeval.verdict.metric import Metric, Spec
from oryxeval.verdict.numbers import count, some
from oryxeval.verdict.reading import UNEVEN_REPEATS
from oryxeval.verdict.types import ArmScore, Reading, Verdict

Sides = tuple[Side, Side]


def new_entry(eval: str, arm: str | None, status: Status, notes: Sequence[str] = ()) -> ArmDiff:
    """An entry with no figures yet."""
    return ArmDiff(
        eval=eval,
        arm=arm,
        status=status,
        before=None,
        after=None,
        metrics=[],
        guardrails=[],
        newly_broken=[],
        alarms=[],
        new_errors=[],
        errors_rose=False,
        lost=None,
        regression=False,
        cases=None,
        better=[],
        worse=[],
        changes=None,
        notes=list(notes),
        patch=None,
    )


def unchanged(eval: str, sides: Sides, measured: Measured, verdict: Verdict) -> ArmDiff:
    """The entry for a result that fits both sides. It comes from the verdict, and reads no row."""

    def on_both_sides(reading: Reading) -> Reading:
        (score,) = (arm for arm in reading["arms"] if arm["arm"] == measured.arm.name)
        coverage = reading["coverage"] and on_both_sides(reading["coverage"])
        return {**_side_by_side(reading, score, score), "coverage": coverage}

    entry = new_entry(eval, measured.name, "identical", list(_departures(sides, [measured] * 2)))
    entry["metrics"] = [on_both_sides(r) for r in (verdict["primary"], *verdict["others"]) if r]
    entry["guardrails"] = list(map(on_both_sides, verdict["guardrails"]))
    entry["changes"] = changes_between(measured, measured, [])
    entry["lost"] = LostCases(removed=[], edited=[], held_out=[])
    entry["cases"] = Pairing(
        paired=verdict["cases"],
        added=0,
        removed=0,
        edited=0,
        held_out=0,
        scored_differently=0,
        not_run=0,
    )
    return entry


def compared(eval: str, sides: Sides, pair: Pair, unlike: list[str], claims: int) -> ArmDiff:
    """The entry for two different results, with their paired differences.

    `unlike` is what differs outside git. `claims` comparisons share the error rate.
    """
    before, after = pair.before, pair.after
    same = before.arm.sheet == after.arm.sheet
    entry = new_entry(eval, after.name, "identical" if same else "compared")
    entry["cases"] = pair.counts
    earlier = None if isinstance(sides[0], NamedRun) else sides[0]
    entry["changes"] = changes_between(before, after, unlike, earlier)
    entry["notes"] = list(_departures(sides, (before, after)))
    errors, entry["errors_rose"] = pair.new_errors()
    if errors:
        entry["new_errors"], entry["alarms"] = list(errors), [_errors_alarm(errors)]
    entry["alarms"] += mixed_versions(chain(*pair.sides()))
    if not pair.counts["paired"]:
        entry["status"] = "needs re-scoring"
        entry["notes"].append(
            "The two sides were scored by different scorers, so their numbers do not compare."
            if pair.counts["scored_differently"]
            else "No case has the same inputs, expected value and metadata on both sides."
        )
        return entry
    if unlike and not any(isinstance(side, NamedRun) for side in sides):
        entry["status"] = "measured differently"
        entry["notes"].append(
            f"The runs differ in {some(unlike)}, which no commit holds. To compare them as "
            f"they are: `oryx diff {before.run.id[:8]} {after.run.id[:8]}`."
        )
        return entry

    def readings(metrics: Sequence[Metric]) -> list[Reading]:
        found = (
            pair.reading(metric, claims)
            if _is_at_hand(metric)
            else _recorded(metric, before, after)
            for metric in metrics
        )
        return list(filter(None, found))

    metrics = pair.metrics
    entry["metrics"], entry["guardrails"] = readings(metrics), readings(pair.spec.guardrails)
    paired = {r["label"] for r in (*entry["metrics"], *entry["guardrails"]) if r["comparisons"]}
    functions = (m.label for m in (*metrics, *pair.spec.guardrails) if not _is_at_hand(m))
    if lost := [label for label in functions if label not in paired]:
        entry["notes"].append(
            f"The store cannot compute a Python function ({', '.join(lost)}): each run's "
            "recorded value is shown, and `--run` gives the paired difference."
        )
    if metrics and _is_at_hand(metrics[0]):
        entry["better"], entry["worse"] = pair.flips(metrics[0])
    entry["newly_broken"] = [
        reading["label"]
        for reading in entry["guardrails"]
        if reading["comparisons"]
        and [arm["budget"] == "over" for arm in reading["arms"]] == [False, True]
    ]
    if not (before.is_typical and after.is_typical):
        for key in ("metrics", "guardrails"):
            entry[key] = list(map(_without_gaps, entry[key]))
        entry["notes"].append(
            "The cases that were run are no random sample, so they cannot show which side is "
            "better. `--sample N` draws one."
        )
    if any(UNEVEN_REPEATS in r["notes"] for r in (*entry["metrics"], *entry["guardrails"])):
        entry["notes"].append(UNEVEN_REPEATS)
    gaps = [gap for reading in entry["metrics"][:1] for gap in reading["comparisons"]]
    entry["regression"] = bool(entry["newly_broken"]) or any(g["state"] == "worse" for g in gaps)
    return entry


def note_imports(entry: ArmDiff, sides: Sides, pair: Pair) -> None:
    """Say how an imported side was paired. No changes are listed, as an import names no files."""
    entry["changes"], notes = None, entry["notes"]
    for side, measured in zip(sides, (pair.before, pair.after), strict=True):
        if measured.is_imported:
            notes.append(f"{side.label} is imported from {measured.run.imported}.")
    if pair.unshared:
        notes.append(
            f"Only one side has a score named {some(pair.unshared)}. If the other has it under "
            "another name, import that again with --rename OLD=NEW."
        )
    if not (pair.is_across_tools and pair.counts["paired"]):
        return
    notes.append("Cases are paired by their inputs and scores by their names, whatever gave them.")
    score = entry["metrics"][0]["column"] if entry["metrics"] else None
    if score and (cases := scored_apart(*pair.sides(), score)):
        entry["alarms"].append(
            f"The two tools gave the same output a different {score!r} in "
            f"{count(len(cases), 'case')} ({some(cases)}), so the gap may come from their scorers."
        )


def _is_at_hand(metric: Metric) -> bool:
    return Spec("", metric).complete


def _recorded(metric: Metric, before: Measured, after: Measured) -> Reading | None:
    old, new = (side.recorded(metric.label) for side in (before, after))
    if not (old and new):
        return None
    reading = _side_by_side(new[0], old[1], new[1])
    if before.run.id == after.run.id:  # as after `--run`, whose verdict paired the two
        reading["comparisons"] = [
            {**gap, "arm": AFTER, "against": BEFORE}
            for gap in new[0]["comparisons"]
            if (gap["arm"], gap["against"]) == (after.arm.name, before.arm.name)
        ]
    return reading


def _without_gaps(reading: Reading) -> Reading:
    coverage = reading["coverage"] and _without_gaps(reading["coverage"])
    return {**reading, "comparisons": [], "coverage": coverage, "notes": []}


def _side_by_side(reading: Reading, old: ArmScore, new: ArmScore) -> Reading:
    arms: list[ArmScore] = [{**old, "arm": BEFORE}, {**new, "arm": AFTER}]
    return {**reading, "arms": arms, "comparisons": [], "coverage": None, "notes": []}


def _departures(sides: Sequence[Side], results: Sequence[Measured]) -> Iterator[str]:
    for side, measured in zip(sides, results, strict=True):
        if flags := left_out_by(measured.run):
            yield f"{side.label} was run with {flags}."
        elif not measured.is_whole:
            yield f"{side.label} stopped early."
        if measured.run.notes.get("adopted"):
            yield f"{side.label} rests on outputs adopted from earlier code."
        if measured.is_borrowed:
            yield f"{side.label} has no such eval, so today's eval file ran over its tree."
    before, after = results
    is_named = any(isinstance(side, NamedRun) for side in sides)
    if before.eval != after.eval and not (is_named or before.is_imported or after.is_imported):
        yield f"At {sides[0].label} this eval is {before.eval}."


def _errors_alarm(errors: Mapping[str, str]) -> str:
    ((commonest, _),) = Counter(errors.values()).most_common(1)
    message = textwrap.shorten(commonest, 160, placeholder="…")
    return (
        f"New errors in {count(len(errors), 'case')} ({some(list(errors))}), which every rate "
        f"leaves out. The commonest: {message}"
    )
