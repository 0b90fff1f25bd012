"""Wording that the text, Markdown and HTML forms of a verdict share. Nothing here is escaped."""

from collections.abc import Iterator

from oryxeval.verdict import numbers
from oryxeval.verdict.numbers import count, typically
from oryxeval.verdict.types import ArmScore, Comparison, Reading, Verdict

Grid = tuple[list[str], list[list[str]]]
"""A header and its rows."""

SLICES_SHOWN = 5


def some_cases(cases: int, of: int) -> str:
    return f"{cases:,} of " * (cases < of) + count(of, "case")


def size(verdict: Verdict) -> str:
    cases, arms, repeats = verdict["cases"], len(verdict["arms"]), verdict["repeats"]
    run = some_cases(cases, verdict["partial"]["of"] if "partial" in verdict else cases)
    shape = f"{run} × {count(arms, 'arm')} × {count(repeats, 'rep')}"
    whole = cases * arms * repeats == verdict["rows"]
    return f"{shape}{' =' if whole else ','} {count(verdict['rows'], 'row')}"


def sections(verdict: Verdict) -> Iterator[tuple[Reading, str, bool]]:
    """Each reading in the order to show it, what it is, and whether its gaps are worth showing."""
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
    if "repeats" in reading:
        parts.insert(0, f"{reading['repeats']} of each case's repeats")
    if budget is not None:
        parts.append(f"budget {'≥ ' if higher else ''}{numbers.exact(budget, reading['unit'])}")
    return " · ".join(parts)


def conclusion(verdict: Verdict) -> list[str]:
    advice = verdict["advice"]
    return [*verdict["summary"].split("\n"), *([advice["text"]] if advice else [])]


def arm_table(reading: Reading) -> Grid:
    """Without the columns that no arm fills."""
    unit, arms = reading["unit"], reading["arms"]
    columns = {
        "arm": [score["arm"] for score in arms],
        "value": [numbers.value_of(score, unit) for score in arms],
        "rows": list(map(numbers.tally, arms)),
        "95% CI": ["" if x["low"] is None else numbers.interval(x, unit) for x in arms],
        "budget": list(map(budget_state, arms)),
        "synthetic": [synthetic(score, reading) for score in arms],
    }
    filled = {title: cells for title, cells in columns.items() if title == "arm" or any(cells)}
    return list(filled), list(map(list, zip(*filled.values(), strict=True)))


def gap_table(reading: Reading) -> Grid:
    return ["Δ", "gap", "interval", "reading"], [
        [
            f"{item['arm']} − {item['against']}",
            numbers.gap_of(item, reading["unit"]),
            "" if item["value"] is None else numbers.gap_interval(item, reading["unit"]),
            gap_state(item, reading),
        ]
        for item in reading["comparisons"]
    ]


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


def synthetic(score: ArmScore, reading: Reading) -> str:
    made = score["synthetic"]
    return f"{numbers.value_of(made, reading['unit'])} {numbers.tally(made)}" if made else ""


def judge_lines(reading: Reading) -> Iterator[str]:
    checked = [(score, check) for score in reading["arms"] if (check := score["judge"])]
    for score, check in checked:
        if not check["assumed"]:
            tpr, tnr, agreement = (
                numbers.amount(check[key], "rate") for key in ("tpr", "tnr", "agreement")
            )
            kappa = "n/a" if check["kappa"] is None else f"{check['kappa']:.2f}"
            yield (
                f"judge vs {count(check['labels'], 'human label')} on {score['arm']}:  "
                f"TPR {tpr}  TNR {tnr}  kappa {kappa}  (raw agreement {agreement})"
            )
    for score, check in checked:
        if fixed := check["corrected"]:
            basis = numbers.interval(fixed, "rate")
            yield (
                f"{score['arm']} corrected for judge error: {numbers.value_of(score, 'rate')} → "
                f"{numbers.value_of(fixed, 'rate')} "
                f"{'(assuming the same judge error)' if check['assumed'] else basis}"
            )


def weakest_slices(verdict: Verdict) -> Iterator[list[str]]:
    """Rows of name, value and tally."""
    arm, primary = verdict["sliced_arm"], verdict["primary"]
    if arm is not None and primary:
        for item in verdict["slices"][:SLICES_SHOWN]:
            score = item["arms"][arm]
            value = numbers.value_of(score, primary["unit"])
            yield [f"{item['column']}={item['value']}", value, numbers.tally(score)]


def usage(verdict: Verdict) -> str:
    """The totals over all arms, or nothing."""
    return ", ".join(
        f"{column.replace('_', ' ')} {used(column, sum(by_arm.values()))}"
        for column, by_arm in verdict["usage"].items()
    )


def usage_table(verdict: Verdict) -> Grid:
    totals = verdict["usage"]
    return ["arm", *(column.replace("_", " ") for column in totals)], [
        [arm, *(used(column, by_arm[arm]) for column, by_arm in totals.items())]
        for arm in verdict["arms"]
    ]


def used(column: str, total: float) -> str:
    if not column.endswith("cost"):
        return f"{total:,.0f}"
    return f"${total:,.2f}" if total >= 1 or not total else f"${numbers.amount(total, 'number')}"
