"""The bill: what a sweep will reuse, what it will pay for, and why."""

from collections.abc import Iterator

from oryxeval.engine.bill import Bill
from oryxeval.render.phrases import first_few, some_cases
from oryxeval.requests.claims import Spent
from oryxeval.verdict.numbers import count, money

_REASONS_SHOWN = 4


def bill_lines(bill: Bill) -> list[str]:
    cases = some_cases(bill["cases"], bill["all_cases"])
    size = [cases, count(len(bill["arms"]), "arm"), count(bill["repeats"], "rep")]
    title = f"{bill['eval']} · {' × '.join(size)}"
    totals = [f"cached {bill['cached']:,}", f"new {bill['new']:,}"]
    if bill["rescored"]:
        totals.append(f"re-scored {bill['rescored']:,}")
    if bill["judge_calls"]:
        totals.append(f"judge calls {bill['judge_calls']:,}")
    if rechecked := sum(arm["rechecked"] for arm in bill["arms"]):
        totals.append(f"re-checked {rechecked:,}")
    calls = bill["cached"] + bill["new"]
    whole = calls == bill["cases"] * len(bill["arms"]) * bill["repeats"]  # unless arms were dropped
    lines = [
        f"{title}{' =' if whole else ','} {count(calls, 'call')}",
        "  " + " · ".join(totals) + (" at most" if bill["early_stop"] and bill["new"] else ""),
    ]
    width = max(len(arm["name"]) for arm in bill["arms"])
    for arm in bill["arms"]:
        name = arm["name"].ljust(width)
        if arm["new"]:
            lines.append(f"    {name}  {arm['new']:,} new: {_listed(arm['reasons'])}")
            lines += [f"      {line}" for line in arm["advice"][:_REASONS_SHOWN]]
        if arm["rescored"]:
            why = _listed(arm["scoring_reasons"])
            lines.append(f"    {name}  re-scoring {count(arm['rescored'], 'stored output')}: {why}")
    if bill["new"] or bill["judge_calls"]:
        cost = bill["cost"]
        unknown = "unknown until a call records its cost; cost_per_call= gives a figure now"
        lines.append(f"  estimated cost: {unknown if cost is None else f'up to {money(cost)}'}")
        if any(arm["replays"] for arm in bill["arms"]):
            lines.append("  only requests that are not stored yet are paid for")
    return lines


def spent_text(spent: Spent) -> str | None:
    """What a sweep paid and what replay saved, if there is anything to say."""
    if not (spent["cost"] or spent["requests"] or spent["replayed"]):
        return None
    requests, unpriced = count(spent["requests"], "request"), spent["unpriced"]
    if not spent["requests"]:
        paid = f"paid {money(spent['cost'])}" if spent["cost"] else "paid for no request"
    elif unpriced and not spent["cost"]:
        paid = f"paid for {requests}, at an unknown price"
    else:
        paid = f"paid {money(spent['cost'])} for {requests}"
        paid += f", {unpriced:,} of them at a price that oryx does not know" if unpriced else ""
    if not spent["replayed"]:
        return paid
    saved = f", which saved {money(spent['saved'])}" if spent["saved"] else ""
    return f"{paid} · replayed {spent['replayed']:,}{saved}"


def dependency_lines(found: dict[str, list[str]]) -> Iterator[str]:
    for name, pieces in found.items():
        yield f"  {name} depends on"
        yield from (f"    {piece}" for piece in pieces)


def _listed(reasons: list[str]) -> str:
    return "; ".join(first_few(reasons, _REASONS_SHOWN))
