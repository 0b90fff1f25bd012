"""Wording that reports and the page share. Nothing here is escaped."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from oryxeval.verdict import numbers
from oryxeval.verdict.numbers import count, typically
from oryxeval.verdict.types import ArmScore, Comparison, Reading, Verdict


def some_cases(cases: int, of: int) -> str:
    return f"{cases:,} of " * (cases < of) + count(of, "case")


def size(verdict: Verdict) -> str:
    cases, arms, repeats = verdict["cases"], len(verdict["arms"]), verdict["repeats"]
    run = some_cases(cases, verdict["partial"]["of"] if "partial" in verdict else cases)
    shape = f"{run} × {count(arms, 'arm')} × {count(repeats, 'rep')}"
    whole = cases * arms * repeats == verdict["rows"]
    return f"{shape}{' =' if whole else ','} {count(verdict['rows'], 'row')}"


def sections(verdict: Verdict) -> Iterator[tuple[Reading, str, bool]]:
    """Each metric in the order to show it, its subtitle, and whether to show its gaps."""
    roles = [
        *((reading, "") for reading in filter(None, [verdict["primary"]])),
        *((reading, "guardrail") for reading in verdict["guardrails"]),
        *((reading, "") for reading in verdict["others"]),
    ]
    for reading, role in roles:
        if coverage := reading["coverage"]:
            yield coverage, _kind(coverage, f"coverage: read {reading['label']} with it"), True
        yield reading, _kind(reading, role), not role or verdict["baseline"] is not None


def _kind(reading: Reading, role: str) -> str:
    higher, budget = reading["higher_is_better"], reading["budget"]
    parts = [role or f"{'higher' if higher else 'lower'} is better"]
    if "preference" in reading and not role:
        parts = ["share of wins over the baseline, a tie counting half"]
    if "repeats" in reading:
        parts.insert(0, f"{reading['repeats']} of each case's repeats")
    if budget is not None:
        parts.append(f"budget {'≥ ' if higher else ''}{numbers.exact(budget, reading['unit'])}")
    return " · ".join(parts)


def conclusion(verdict: Verdict) -> list[str]:
    advice = verdict["advice"]
    return [*verdict["summary"].split("\n"), *([advice["text"]] if advice else [])]


def is_measured(reading: Reading) -> bool:
    return any(score["n"] or score["synthetic"] for score in reading["arms"])


def has_interval(score: ArmScore) -> bool:
    is_baseline_of_preference = "outcomes" in score and not any(score["outcomes"].values())
    return score["low"] is not None and not is_baseline_of_preference


def budget_state(score: ArmScore) -> str:
    state = score["budget"]
    return f"{state} budget" if state in ("within", "over") else state or ""


def gap_state(item: Comparison, reading: Reading) -> str:
    if item["state"] == "unproven":
        return "unproven: missing rows could account for it"
    state: str = item["state"]
    if state in ("better", "worse"):
        state = f"outside noise, {state}{typically(reading)}"
    if judged := item["uncorrected"]:
        state += f" (by human labels; the judge says {numbers.gap_of(judged, reading['unit'])})"
    return state


def notes(reading: Reading) -> list[str]:
    return [*_judge_lines(reading), *reading["notes"]]


def _judge_lines(reading: Reading) -> Iterator[str]:
    checked = [(score, check) for score in reading["arms"] if (check := score["judge"])]
    for score, check in checked:
        if not check["assumed"]:
            tpr, tnr, agreement = (
                numbers.amount(check[key], "rate") for key in ("tpr", "tnr", "agreement")
            )
            kappa = "n/a" if check["kappa"] is None else f"{check['kappa']:.2f}"
            figures = f"TPR {tpr}  TNR {tnr}  kappa {kappa}  (raw agreement {agreement})"
            if "preference" in reading:
                figures = f"agreement {agreement}  kappa {kappa}"
            yield f"judge vs {count(check['labels'], 'human label')} on {score['arm']}:  {figures}"
    for score, check in checked:
        if fixed := check["corrected"]:
            basis = numbers.interval(fixed, "rate")
            yield (
                f"{score['arm']} corrected for judge error: {numbers.value_of(score, 'rate')} → "
                f"{numbers.value_of(fixed, 'rate')} "
                f"{'(assuming the same judge error)' if check['assumed'] else basis}"
            )


def usage(verdict: Verdict) -> str:
    """The tokens and cost of all arms together. Empty if none were recorded."""
    return ", ".join(
        f"{column.replace('_', ' ')} {used(column, sum(by_arm.values()))}"
        for column, by_arm in verdict["usage"].items()
    )


def call_usage(models: Iterable[str | None], figures: Mapping[str, float], seconds: float) -> str:
    """The models, tokens, cost and time of one call or one reply."""
    amounts = [
        f"{name.replace('_', ' ')} "
        + (used(name, value) if name.endswith("cost") else numbers.exact(value, "number"))
        for name, value in figures.items()
        if value
    ]
    time = [f"{seconds:.2f} s"] if math.isfinite(seconds) else []  # an imported call may have none
    return " · ".join([*filter(None, dict.fromkeys(models)), *amounts, *time])


def used(column: str, total: float) -> str:
    if not column.endswith("cost"):
        return f"{total:,.0f}"
    return f"${total:,.2f}" if total >= 1 or not total else f"${numbers.amount(total, 'number')}"


def first_few(items: Sequence[str], most: int, margin: str = "") -> list[str]:
    """At `most` so many items, then one that says how many more there are."""
    more = len(items) - most
    return [*items[:most], f"{margin}and {more:,} more"] if more > 0 else list(items)


def clipped(text: str, most: int) -> str:
    """The text on one line, cut to `most` characters."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"
