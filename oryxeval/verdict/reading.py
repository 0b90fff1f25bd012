"""One metric's part of a verdict, with notes on whatever its figures leave out."""

from collections.abc import Iterator

from oryxeval.stats.judges import ENOUGH_LABELS
from oryxeval.stats.planning import cases_for_budget
from oryxeval.verdict.compare import Contest, all_better
from oryxeval.verdict.labels import PairLabels
from oryxeval.verdict.measure import stored
from oryxeval.verdict.metric import near_matches
from oryxeval.verdict.numbers import count, interval
from oryxeval.verdict.preference import PreferenceMeasure, on_habits
from oryxeval.verdict.types import Comparison, Reading

_VISIBLE = 0.005
"""A share of the range that shows in the printed figures."""
UNEVEN_REPEATS = (
    "The two sides have different numbers of repeats, which alone moves a majority or a median. "
    "The gap takes the smaller number on both, so it is not the difference of their values."
)


def read(contest: Contest, leader: int | None, deciding: bool = False) -> Reading:
    """One metric's figures and notes. Unless it is `deciding`, it compares around `leader`."""
    metric, measure, scale = contest.metric, contest.measure, contest.measure.scale
    if deciding:
        comparisons = contest.standing[1]
    elif leader is None or not contest.ranking:
        comparisons = []
    else:
        comparisons = contest.around(leader, contest.possible_claims)
    habits = measure.habits() if isinstance(measure, PreferenceMeasure) else {}
    reading = Reading(
        label=metric.label,
        column=metric.column_name,
        where=metric.where,
        unit=scale.unit,
        higher_is_better=metric.higher_is_better,
        budget=metric.budget,
        range=list(scale.bounds),
        approximate=scale.approximate,
        arms=contest.arms,
        comparisons=comparisons,
        coverage=read(Contest(contest.rows, metric.coverage), leader) if metric.coverage else None,
        notes=[
            *_left_out(contest),
            *on_repeats(contest, comparisons),
            *_on_intervals(contest, deciding),
            *(_on_gaps(contest, comparisons) if deciding else ()),
            *(note for arm in habits for note in on_habits(arm, habits[arm])),
            *_on_labels(contest, comparisons),
        ],
    )
    if metric.repeats:
        reading["repeats"] = str(metric.repeats)
    if isinstance(measure, PreferenceMeasure):
        reading["preference"] = habits
    return reading


def _left_out(contest: Contest) -> Iterator[str]:
    arms = contest.arms
    measured, unmeasured, filtered = (
        sum(arm[key] for arm in arms) for key in ("n", "unmeasured", "filtered")
    )
    if not contest.ranking:
        yield f"NOT MEASURED: {why_not_measured(contest)}"
        return
    if unmeasured:
        yield (
            f"{unmeasured:,} of {count(measured + unmeasured, 'eligible row')} went unmeasured: "
            "left out, not counted as failed."
        )
        if (way := contest.metric.combined_by) and way.k > 1:
            yield f"For {way}, a case with fewer than {way.k} measured repeats is unmeasured."
    if filtered:
        yield f"where={contest.metric.where} leaves out {count(filtered, 'row')}."


def on_repeats(contest: Contest, comparisons: list[Comparison]) -> Iterator[str]:
    if any(contest.measure.has_uneven_repeats(*contest.rows.sides(x)) for x in comparisons):
        yield UNEVEN_REPEATS


def why_not_measured(contest: Contest) -> str:
    rows, metric = contest.rows, contest.metric
    if not rows.run.any():
        return "no case was run."
    if not rows.headline.any():
        return "every case is synthetic, and those stay out of the headline. Add real cases."
    if rows.errored[rows.headline].all():
        return "every call failed."
    if not any(arm["n"] + arm["unmeasured"] for arm in contest.arms):
        return f"no row satisfies where={metric.where}."
    if any(arm["n"] for arm in contest.arms):
        return f"the function for {metric.label} gives no number on these rows."
    if (way := metric.combined_by) and way.k > 1:
        return f"no case has the {way.k} measured repeats that {way} needs."
    return f"no row has a value for {metric.label}. See whether its scorer ran."


def _on_intervals(contest: Contest, deciding: bool) -> Iterator[str]:
    metric, scale = contest.metric, contest.measure.scale
    arms = [arm for arm in contest.arms if arm["value"] is not None]
    if arms and scale.approximate:
        low, high = scale.bounds
        yield (
            f"Intervals are approximate: they assume values from {low:.3g} to {high:.3g}. "
            "A rare value beyond that could move the mean anywhere. "
            "State the true limits, such as a timeout, with range=."
        )
    if deciding and (uniform := [arm for arm in arms if arm["passes"] in (0, arm["n"])]):
        yield (
            f"{uniform[0]['arm']} left nothing to vary: its interval is what "
            f"{count(uniform[0]['cases'], 'case')} cannot rule out."
        )
    if len(contest.arms) == 1 and arms and len(contest.measure.failed[0]):
        widest = interval(stored(contest.widest_level(0)), scale.unit)
        yield f"Allowing for whatever the missing rows would have scored, the interval is {widest}."
    unproven = [arm for arm in arms if arm["budget"] == "unproven"]
    if unproven and scale.binary and metric.budget is not None:
        start = 1 if metric.higher_is_better else 0
        rate, name, cases = min(
            (abs(start - (x["value"] or 0)), x["arm"], x["cases"]) for x in unproven
        )
        needed = cases_for_budget(abs(start - metric.budget), rate, contest.confidence.alpha)
        if needed and needed > cases:
            yield f"At its present rate, {name} needs about {needed:,} cases to prove this budget."
    if any(len(contest.measure.failed[contest.rows.position(arm["arm"])]) for arm in unproven):
        yield "A budget is proven only if it would hold had every failed call or scorer broken it."


def _on_gaps(contest: Contest, comparisons: list[Comparison]) -> Iterator[str]:
    for item in comparisons:
        pair = f"{item['arm']} vs {item['against']}"
        sides = contest.rows.sides(item)
        ours, theirs = (contest.arms[side] for side in sides)
        paired = (item["uncorrected"] or item)["value"]
        apparent = (ours["value"] or 0) - (theirs["value"] or 0)
        if (
            paired is not None
            and set(sides).isdisjoint(contest.rows.dropped)
            and (
                item["cases"] < max(ours["cases"], theirs["cases"])
                or abs(paired - apparent) > _VISIBLE * contest.measure.scale.span
            )
        ):
            yield f"{pair} is taken case by case, on the {item['cases']:,} measured in both."
        if item["survives_worst_case"]:
            yield f"{pair} holds whatever the missing rows would have scored."
    if any(item["state"] == "unproven" for item in comparisons):
        yield (
            "A gap counts only if it would hold had every missing row gone against it. "
            "Run again to retry what failed, or leave out rows that do not apply with where=."
        )
    widened = contest.rows.pairs or not all_better(comparisons)
    if comparisons and widened and contest.possible_claims > 1:
        yield f"Each Δ interval is widened to allow for {contest.possible_claims} comparisons."


def _on_labels(contest: Contest, comparisons: list[Comparison]) -> Iterator[str]:
    labels, column, rows = contest.labels, contest.metric.human, contest.rows
    if not column or contest.measure.lacks_baseline:
        return
    if not labels:
        hint = "" if column in rows.columns else near_matches(column, rows.columns.names)
        yield f"The judge is unchecked: there are no human labels in {column!r} yet.{hint}"
        return
    yield from labels.agreement_notes()
    fewest = min(alignment.n for alignment in labels.alignments if alignment.n)
    on_pairs = isinstance(labels, PairLabels)
    if fewest < ENOUGH_LABELS:
        yield (
            f"Only {count(fewest, 'human label')}: too few to trust these figures. "
            f"Label about 100 {'pairs' if on_pairs else 'outputs'} of each arm."
        )
    if labels.described is not None and (len(rows.arms) > 1 or rows.repeats > 1):
        yield (
            f"The labels in {column!r} belong to cases, not outputs, so they are taken to "
            f"describe the first repeat of {rows.arms[labels.described]}."
        )
    if isinstance(labels, PairLabels):
        yield from labels.length_notes()
    if any(x.agreement == 1 and not x.informative for x in labels.alignments):
        answers = "wins and losses" if on_pairs else "passes and failures"
        yield f"The judge matches every label, but a correction needs both {answers}."
    if any(item["uncorrected"] and item["state"] == "inside noise" for item in comparisons):
        sample = "labelled pairs" if on_pairs else "cases labelled in both arms"
        yield f"Δ rests on the {sample}: more labels will narrow it."
    if any(item["uncorrected"] is None for item in comparisons):
        sample = "pairs" if on_pairs else "the same cases' outputs"
        yield f"Δ is the judge's own. To correct it, label {sample} in every arm."
