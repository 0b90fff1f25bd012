"""How a verdict writes its numbers, in every medium."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

from oryxeval.verdict.types import ArmScore, Level, Reading, StoredEstimate, Unit

MINUS = "−"


def best_estimate(score: ArmScore) -> StoredEstimate:
    """The value corrected by labels on the arm's own outputs, where there is one."""
    judge = score["judge"]
    return judge["corrected"] if judge and judge["corrected"] and judge["on_outputs"] else score


def by_labels(score: ArmScore) -> StoredEstimate:
    """`best_estimate`, or the labels' own rate where the judge shows no signal. For display."""
    judge = score["judge"]
    return (judge and judge.get("labels_alone")) or best_estimate(score)


def amount(value: float | None, unit: Unit, digits: int = 0) -> str:
    """86% or 1.25. Only a true 0% or 100% is written as one."""
    if value is None:
        return "n/a"
    if unit == "number":
        return _figure(value, 3 + digits).replace("-", MINUS)
    return _points(value, digits).replace("-", MINUS) + "%"


def gap(value: float | None, unit: Unit, digits: int = 0) -> str:
    """+32pp or −0.25."""
    if value is None:
        return "n/a"
    if 0 < abs(value) <= 1e-12:  # the end of an interval that stops just short of zero
        return ("<" if value < 0 else ">") + gap_size(0, unit)
    return (MINUS if value < 0 else "+") + gap_size(abs(value), unit, digits)


def gap_size(value: float, unit: Unit, digits: int = 0) -> str:
    return _figure(value, 3 + digits) if unit == "number" else _points(value, digits) + "pp"


def interval(
    estimate: StoredEstimate, unit: Unit, write: Callable[[float, Unit, int], str] = amount
) -> str:
    low, high = estimate["low"], estimate["high"]
    if low is None or high is None:
        return "[no interval]"
    digits = _digits(estimate, unit)
    return f"[{write(low, unit, digits)}, {write(high, unit, digits)}]"


def gap_interval(estimate: StoredEstimate, unit: Unit) -> str:
    return interval(estimate, unit, gap)


def value_of(estimate: StoredEstimate, unit: Unit) -> str:
    """The value, as finely as its interval warrants."""
    return amount(estimate["value"], unit, _digits(estimate, unit))


def gap_of(estimate: StoredEstimate, unit: Unit) -> str:
    return gap(estimate["value"], unit, _digits(estimate, unit))


def value_with_interval(estimate: StoredEstimate, unit: Unit) -> str:
    return f"{value_of(estimate, unit)} {interval(estimate, unit)}"


def gap_with_interval(estimate: StoredEstimate, unit: Unit) -> str:
    return f"{gap_of(estimate, unit)} {gap_interval(estimate, unit)}"


def tally(score: Level) -> str:
    """(57/66) for a rate or a pooled ratio, a preference's outcomes, or else (n=66)."""
    if "outcomes" in score:
        wins, ties, losses = (score["outcomes"][x] for x in ("wins", "ties", "losses"))
        lost = f"{losses:,} {'loss' if losses == 1 else 'losses'}"
        judged = f"({count(wins, 'win')}, {count(ties, 'tie')}, {lost})"
        return judged if wins + ties + losses else "(the baseline)"
    if "ratio" in score:
        return "({}/{})".format(*map(_total, score["ratio"]))
    return f"(n={score['n']})" if score["passes"] is None else f"({score['passes']}/{score['n']})"


def typically(reading: Reading) -> str:
    """Words that limit a claim about values with no known range, where a rare one can undo it."""
    return " in typical cases" if reading["approximate"] else ""


def apart(value: float, limit: float, unit: Unit) -> str:
    """The value with enough digits to tell it from a limit."""
    for digits in range(6):
        if amount(value, unit, digits) != amount(limit, unit, digits):
            return amount(value, unit, digits)
    return amount(value, unit)


def exact(value: float, unit: Unit) -> str:
    """A budget or threshold, as it was given."""
    text = f"{value * 100:.10g}%" if unit == "rate" else f"{value:,.10g}"
    return text.replace("-", MINUS)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _total(value: float) -> str:
    return str(round(value)) if math.isclose(value, round(value)) else amount(value, "number")


def _digits(estimate: StoredEstimate, unit: Unit) -> int:
    low, high = estimate["low"], estimate["high"]
    if low is None or high is None:
        return 0
    return int(0 < high - low < (0.04 if unit == "rate" else 0.04 * abs(high)))


def _points(value: float, digits: int) -> str:
    digits = 0 if value in (0, 1) else digits
    while True:
        text = f"{value * 100:.{digits}f}"
        if float(text) not in (0, 100) or float(text) == value * 100 or digits >= 4:
            return text
        digits += 1


def _figure(value: float, significant: int) -> str:
    if value == 0 or not 1e-7 < abs(value) < 1e15:
        return f"{value:.{significant}g}"
    decimals = max(0, significant - 1 - math.floor(math.log10(abs(value))))
    return f"{value:,.{decimals}f}"


def money(dollars: float) -> str:
    """Cents, or two significant digits of a smaller sum."""
    if dollars >= 0.1 or dollars == 0:
        return f"${dollars:,.2f}"
    return f"${Decimal(f'{dollars:.2g}'):f}"


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
