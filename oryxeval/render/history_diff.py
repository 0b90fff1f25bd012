"""`oryx diff`, as a document."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from oryxeval.history.case_changes import CASES_SHOWN, case_changes
from oryxeval.history.types import ArmDiff, Diff, Side, unpaired
from oryxeval.render import phrases
from oryxeval.render.document import Alarms, Block, Code, Facts, Paragraph, Section, Table, Title
from oryxeval.render.history import heading
from oryxeval.verdict import numbers
from oryxeval.verdict.numbers import by_labels, count, some
from oryxeval.verdict.types import ArmScore, Reading, Unit

_CHANGES_SHOWN = 6


def diff_document(diff: Diff) -> Iterator[Block]:
    yield Title(title(diff))
    header = ("metric", diff["before"]["label"], diff["after"]["label"], "Δ", "")
    for _, group in groupby(diff["arms"], lambda entry: entry["eval"]):
        entries = list(group)
        for entry in entries:
            body: list[Block] = [Alarms(entry["alarms"], "ALARM "), Table(header, _rows(entry))]
            body += [Facts(list(facts(entry))), *map(Paragraph, notes(entry))]
            yield Section(headline(entry), body)
            if entry["patch"]:
                yield Code(entry["patch"], "diff")
        for label, verdict in verdicts(diff, entries):
            yield Section(label, list(map(Paragraph, verdict.split("\n"))))


def title(diff: Diff) -> str:
    return f"{side_name(diff['before'])} → {side_name(diff['after'])}"


def side_name(side: Side) -> str:
    """With its commit, since `HEAD` will mean another one by the time that a report is read."""
    label, commit = side["label"], side["commit"]
    if not commit:
        return label
    return commit[:7] if commit.startswith(label) else f"{label} ({commit[:7]})"


def headline(entry: ArmDiff) -> str:
    thing = "arm" if entry["arm"] else "eval"
    finding = {
        "identical": "no change on today's cases and scorers"
        if _has_other_rules(entry)
        else "no change",
        "missing": "results are missing",
        "needs re-scoring": "needs re-scoring",
        "measured differently": "not measured alike",
        "added": f"a new {thing}, with nothing to compare",
        "removed": f"this {thing} is gone",
    }.get(entry["status"]) or _finding(entry)
    return f"{heading(entry['eval'], entry['arm'])}: {finding}"


def _finding(entry: ArmDiff) -> str:
    gaps = [gap for reading in entry["metrics"][:1] for gap in reading["comparisons"]]
    part = _part_run(entry)
    state = gaps[0]["state"] if gaps else "no verdict" if part else "no paired difference"
    finding: str = state
    if state in ("better", "worse"):
        finding += f"{numbers.typically(entry['metrics'][0])}, outside noise"
    if errors := entry["new_errors"]:
        finding = f"new errors in {count(len(errors), 'case')}; on the rest, {finding}"
    if broken := entry["newly_broken"]:
        finding += f"; newly breaks the guardrail {some(broken)}"
    return "REGRESSION: " * entry["regression"] + part + finding


def _part_run(entry: ArmDiff) -> str:
    if not (cases := entry["cases"]) or not cases["not_run"]:
        return ""
    return f"on only {cases['paired']:,} of {count(cases['paired'] + unpaired(cases), 'case')}, "


def _rows(entry: ArmDiff) -> list[Sequence[str]]:
    def row(reading: Reading, kind: str = "") -> Sequence[str]:
        unit, gap = reading["unit"], next(iter(reading["comparisons"]), None)
        levels = (_level(arm, unit) for arm in reading["arms"])
        if entry["status"] == "identical":
            gap = None
        states = [phrases.gap_state(gap, reading)] if gap else []
        if (budget := reading["budget"]) is not None:
            limit = f"{'≥' if reading['higher_is_better'] else '≤'} {numbers.exact(budget, unit)}"
            held = dict.fromkeys(arm["budget"] or "" for arm in reading["arms"])
            states.append(f"budget {limit}: {' → '.join(held)}")
        change = numbers.gap_with_interval(gap, unit) if gap and gap["value"] is not None else ""
        return (reading["label"] + kind, *levels, change, "; ".join(states))

    def rows(readings: Sequence[Reading], kind: str = "") -> Iterator[Sequence[str]]:
        for reading in readings:
            if coverage := reading["coverage"]:
                yield row(coverage, " (coverage)")
            yield row(reading, kind)

    return [*rows(entry["metrics"]), *rows(entry["guardrails"], " (guardrail)")]


def _level(score: ArmScore, unit: Unit) -> str:
    best, measured = by_labels(score), numbers.value_of(score, unit)
    if best is score:
        return f"{measured} {numbers.tally(score)}"
    return f"{numbers.value_of(best, unit)} corrected (judge {measured})"


def facts(entry: ArmDiff) -> Iterator[tuple[str, str]]:
    if entry["status"] == "identical" and not _has_other_rules(entry):
        return
    for name, flips in (("got worse", entry["worse"]), ("got better", entry["better"])):
        if flips:
            names = some([flip["case"] for flip in flips], CASES_SHOWN)
            yield name, f"{count(len(flips), 'case')}: {names}"
    if entry["lost"]:
        yield from case_changes(entry["lost"])
    changes = entry["changes"]
    for name, listed in (changes or {}).items():
        if listed and name != "cases":
            yield name, some(listed, _CHANGES_SHOWN)  # type: ignore[arg-type]
    if changes and (cases := entry["cases"]):
        counts = [f"{n:,} {name.replace('_', ' ')}" for name, n in cases.items() if n]
        files = f" ({some(changes['cases'])})" if changes["cases"] else ""
        yield "cases", ", ".join(counts) + files


def _has_other_rules(entry: ArmDiff) -> bool:
    """Whether the earlier side had other cases or scorers than those that were compared."""
    lost, changes = entry["lost"], entry["changes"]
    return bool((lost and any(lost.values())) or (changes and changes["scorers"]))


def notes(entry: ArmDiff) -> Iterator[str]:
    yield from entry["notes"]
    if entry["status"] != "compared" or not (cases := entry["cases"]):
        return
    if any(by_labels(arm) is not arm for r in entry["metrics"][:1] for arm in r["arms"]):
        yield "A case goes by its human label where it has one, and otherwise by the judge."
    if unpaired(cases):
        yield "Only paired cases count above. `--run` measures both sides on all of today's."
    for reading in entry["metrics"][:1]:
        if errors := sum(arm["errors"] for arm in reading["arms"]):
            yield f"Left out of every rate: {count(errors, 'errored row')}."


def verdicts(diff: Diff, entries: Sequence[ArmDiff]) -> Iterator[tuple[str, str]]:
    """What each side's own run concluded, once for each run."""
    runs: dict[str, tuple[dict[str, None], str]] = {}
    for key in ("before", "after"):
        for origin in filter(None, (entry[key] for entry in entries)):
            if verdict := origin["verdict"]:
                runs.setdefault(origin["run"], ({}, verdict))[0][diff[key]["label"]] = None
    for run, (labels, verdict) in runs.items():
        yield f"Verdict of {' and '.join(labels)} (run {run[:8]}):", verdict
