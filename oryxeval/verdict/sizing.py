"""How many cases a question needs, and what they will cost."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from oryxeval.stats.intervals import ALPHA
from oryxeval.stats.planning import Spread, cases_for_budget, cases_for_gap, smallest_gap
from oryxeval.verdict.types import Reading, Unit, Verdict
from oryxstore.records import Run

GAPS = (0.05, 0.10, 0.20)
BUDGET = 0.05
RATE = 0.7


class GapSize(TypedDict):
    gap: float
    cases: int
    """Cases that the metric is measured on."""
    cases_in_file: int
    """More than `cases` when the metric applies to only some of a file's cases."""
    calls: int
    cost: float | None


class BudgetSize(TypedDict):
    guardrail: str | None
    budget: float
    """The share of cases that may fail."""
    cases: int | None
    """Cases that prove the budget if none of them fails. None if no number does."""
    rate: float
    cases_at_rate: int | None


class Sizing(TypedDict):
    eval: str | None
    run: str | None
    metric: str | None
    unit: Unit
    assumed_rate: float | None
    """None when the variance was measured."""
    repeats_measured: bool
    arms: int
    repeats: int
    cost_per_call: float | None
    present_cases: int
    resolves: float | None
    """The smallest gap that the present cases find."""
    gaps: list[GapSize]
    budgets: list[BudgetSize]


def size_up(
    run: Run | None = None,
    gaps: Sequence[float] = (),
    budgets: Sequence[float] = (),
    *,
    rate: float | None = None,
    arms: int | None = None,
    repeats: int | None = None,
    cost_per_call: float | None = None,
) -> Sizing:
    """The cases needed for each gap and budget. What is not given is from the run, or assumed."""
    verdict: Verdict | None = run.verdict if run else None  # type: ignore[assignment]
    primary = verdict["primary"] if verdict else None
    arms = arms or max(2, len(verdict["arms"]) if verdict else 2)
    repeats = repeats or (verdict["repeats"] if verdict else 1)
    if cost_per_call is None and verdict:
        cost_per_call = _cost_per_call(verdict)
    if verdict and verdict["variance"] and rate is None:
        spread = Spread(**verdict["variance"])
    else:
        rate = rate or _usual_rate(primary)
        spread = Spread.assumed(rate)
    # Comparisons with a baseline share the error rate.
    alpha = ALPHA / (arms - 1) if verdict and verdict["baseline"] else ALPHA
    present = min((arm["cases"] for arm in primary["arms"]), default=0) if primary else 0
    share = present / verdict["cases"] if verdict and present else 1.0

    def for_gap(gap: float) -> GapSize:
        cases = cases_for_gap(gap, spread, repeats, alpha)
        in_file = round(cases / share)
        calls = in_file * arms * repeats
        cost = None if cost_per_call is None else calls * cost_per_call
        return GapSize(gap=gap, cases=cases, cases_in_file=in_file, calls=calls, cost=cost)

    rails = list(_guardrails(verdict)) if verdict and not budgets else []
    return Sizing(
        eval=run.eval if run else None,
        run=run.id if run else None,
        metric=primary["label"] if primary else None,
        unit=primary["unit"] if primary else "rate",
        assumed_rate=rate,
        repeats_measured=spread.within is not None,
        arms=arms,
        repeats=repeats,
        cost_per_call=cost_per_call,
        present_cases=present,
        resolves=smallest_gap(spread, present, repeats, alpha) if present else None,
        gaps=[for_gap(gap) for gap in gaps or GAPS],
        budgets=rails or [_for_budget(None, budget, budget / 2) for budget in budgets or [BUDGET]],
    )


def _cost_per_call(verdict: Verdict) -> float | None:
    """The mean recorded cost of a call and its judges."""
    usage = verdict["usage"]
    totals = [total for name in ("cost", "judge_cost") for total in usage.get(name, {}).values()]
    answered = verdict["rows"] - sum(verdict["errors"].values())
    return sum(totals) / answered if totals and answered else None


def _usual_rate(primary: Reading | None) -> float:
    arms = primary["arms"] if primary and primary["unit"] == "rate" else []
    rates = [arm["value"] for arm in arms if arm["value"] is not None]
    # A pilot that is all passes or all failures would promise that there is no noise at all.
    return min(0.9, max(0.1, sum(rates) / len(rates))) if rates else RATE


def _guardrails(verdict: Verdict) -> Iterator[BudgetSize]:
    """Each guardrail on a rate as a budget for failures, at the rate of the arm in front."""
    for rail in verdict["guardrails"]:
        rates = {arm["arm"]: arm["value"] for arm in rail["arms"] if arm["value"] is not None}
        if rail["unit"] != "rate" or rail["budget"] is None or not rates:
            continue
        budget = rail["budget"]
        if rail["higher_is_better"]:
            budget, rates = 1 - budget, {arm: 1 - value for arm, value in rates.items()}
        yield _for_budget(
            rail["label"], budget, rates.get(verdict["leader"] or "", max(rates.values()))
        )


def _for_budget(label: str | None, budget: float, rate: float) -> BudgetSize:
    return BudgetSize(
        guardrail=label,
        budget=budget,
        cases=cases_for_budget(budget),
        rate=rate,
        cases_at_rate=cases_for_budget(budget, rate),
    )
