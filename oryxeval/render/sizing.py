"""The answer of `oryx plan`, as a document."""

from collections.abc import Iterator

from oryxeval.render.document import Block, Notes, Section, Table, Title
from oryxeval.verdict.numbers import amount, apart, count, exact, money
from oryxeval.verdict.sizing import BudgetSize, Sizing
from oryxeval.verdict.types import Unit


def sizing_document(size: Sizing) -> list[Block]:
    source = f"{size['eval']}, run {size['run'][:8]}" if size["run"] else "No stored run"
    basis = (
        "measured variance"
        if size["assumed_rate"] is None
        else f"assuming a pass rate near {size['assumed_rate']:.0%}"
    )
    shape = f"{count(size['arms'], 'arm')} × {count(size['repeats'], 'rep')}"
    gaps: list[Block] = [_gap_table(size), Notes(list(_notes(size)))]
    return [
        Title(f"{source} · {basis}"),
        Section(f"TO FIND A GAP four times in five, with {shape}", gaps),
        Section("TO SHOW THAT A GUARDRAIL HOLDS", [Notes(list(map(_budget, size["budgets"])))]),
    ]


def _gap(value: float, unit: Unit) -> str:
    return f"{value * 100:.3g}" + ("pp" if unit == "rate" else "% of the range")


def _gap_table(size: Sizing) -> Table:
    gaps = size["gaps"]
    columns = {
        "gap": [_gap(row["gap"], size["unit"]) for row in gaps],
        "cases": [f"{row['cases']:,}" for row in gaps],
    }
    if _partial(size):
        columns["in the file"] = [f"{row['cases_in_file']:,}" for row in gaps]
    columns["calls"] = [f"{row['calls']:,}" for row in gaps]
    if size["cost_per_call"] is not None:
        columns["cost"] = [money(row["cost"] or 0) for row in gaps]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _partial(size: Sizing) -> bool:
    return any(row["cases_in_file"] > row["cases"] for row in size["gaps"])


def _notes(size: Sizing) -> Iterator[str]:
    if size["present_cases"]:
        smallest = size["resolves"]
        finds = f"a gap of {_gap(smallest, size['unit'])}" if smallest else "no gap"
        some = ", a part of the file" if _partial(size) else ""
        measured = count(size["present_cases"], "case")
        yield f"Today {size['metric']} is measured on {measured}{some}, which can find {finds}."
    if size["repeats"] > 1 and not size["repeats_measured"]:
        yield "The run had no repeats to show what they gain, so they count for nothing here."
    if size["cost_per_call"] is None:
        yield "No cost is recorded. Give --cost-per-call for an estimate."


def _budget(size: BudgetSize) -> str:
    name = f"{size['guardrail']}, " if size["guardrail"] else ""
    lead = f"{name}at most {exact(size['budget'], 'rate')} failing"
    if size["cases"] is None:
        return f"{lead}: no number of cases can show that"
    clean = f"{lead}: {count(size['cases'], 'case')} if none fails"
    if not size["rate"]:
        return clean
    if size["cases_at_rate"] is None:
        return f"{clean}; at today's {amount(size['rate'], 'rate')}, no number is enough"
    rate = apart(size["rate"], size["budget"], "rate") if size["guardrail"] else None
    failing = f"today's {rate}" if rate else exact(size["rate"], "rate")
    return f"{clean}, {size['cases_at_rate']:,} if {failing} do"
