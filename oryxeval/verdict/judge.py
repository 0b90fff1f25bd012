"""A per-case table in, a verdict out."""

from collections import Counter
from collections.abc import Iterator

from oryxeval.verdict import details
from oryxeval.verdict.alarms import alarms
from oryxeval.verdict.columns import Table
from oryxeval.verdict.compare import Contest
from oryxeval.verdict.failing import failures
from oryxeval.verdict.metric import Metric, Spec
from oryxeval.verdict.numbers import count
from oryxeval.verdict.preference import NO_BASELINE
from oryxeval.verdict.reading import read, why_not_measured
from oryxeval.verdict.rows import Rows
from oryxeval.verdict.summary import Finding, Summary, closest
from oryxeval.verdict.types import ArmScore, EarlyStopping, Reading, Variance, Verdict

_MESSAGE_CHARS = 160
_MANY_UNMEASURED = 0.1


def judge(table: Table, spec: Spec) -> Verdict:
    """Measure each metric on each arm, compare the arms, and say what may be concluded."""
    rows = Rows(table, spec)
    spec.check(rows.columns.names)
    contests = [Contest(rows, metric) for metric in headline_metrics(rows)]
    contest = contests[0] if contests else None
    leader = contest.standing[0] if contest else None
    primary = read(contest, leader, deciding=True) if contest else None
    guardrails = [read(Contest(rows, metric), leader) for metric in spec.guardrails]
    conclusion = _conclude(contest, primary, guardrails)
    errors = map(len, rows.by_arm(rows.errored))
    verdict = Verdict(
        name=spec.name,
        arms=rows.arms,
        baseline=None if rows.baseline is None else rows.arms[rows.baseline],
        cases=rows.cases,
        repeats=rows.repeats,
        rows=int(rows.run.sum()),
        holdout_cases=spec.held_out + rows.count_cases(rows.held_out),
        synthetic_cases=rows.count_cases(rows.synthetic),
        errors=dict(zip(rows.arms, errors, strict=True)),
        alarms=alarms(contest, [primary, *guardrails] if primary else guardrails, rows),
        primary=primary,
        guardrails=guardrails,
        others=[read(other, leader) for other in contests[1:]],
        notes=[],
        outcome=conclusion.outcome,
        leader=None if leader is None else rows.arms[leader],
        winner=rows.arms[leader or 0] if conclusion.outcome == "win" else None,
        clean=conclusion.clean,
        summary="\n".join(line.replace("\n", " ") for line in conclusion.lines)
        + (_many_unmeasured(primary) if primary and leader is not None else ""),
        advice=None,
        variance=None,
        sliced_arm=None,
        slices=[],
        usage=details.usage(rows),
        analyses=list(details.analyses(rows)),
        stopping=_stopping(rows),
        failures=failures(rows),
    )
    verdict["notes"] = list(_notes(verdict, rows))
    if contest and leader is not None:
        _add_advice(verdict, contest, leader)
        best = next((arm for arm in contest.ranking if arm in rows.candidates), leader)
        sliced = best if rows.pairs else leader
        verdict["slices"] = details.slices(contest, sliced)
        verdict["sliced_arm"] = rows.arms[sliced] if verdict["slices"] else None
    return verdict


def rejudge(table: Table, spec: Spec, recorded: Verdict) -> Verdict:
    """A stored run's verdict in the light of today's human labels."""
    if spec.complete:
        return judge(table, spec)
    rows = Rows(table, spec)
    metrics = [spec.metric, *spec.guardrails, *spec.others]
    readings = [recorded["primary"], *recorded["guardrails"], *recorded["others"]]
    if all(
        _checks(Contest(rows, metric).arms) == _checks(reading["arms"])
        for metric, reading in zip(metrics, readings, strict=False)
        if metric and metric.human and reading
    ):
        return recorded
    summary = (
        "Withheld: human labels have changed since these figures were made. A metric is a Python "
        "function, so run the eval again to apply them: stored calls are not paid for again."
    )
    return {
        **recorded,
        "outcome": "not measured",
        "winner": None,
        "clean": False,
        "summary": summary,
        "advice": None,
    }


def _checks(arms: list[ArmScore]) -> list[object]:
    """The figures that change when an arm's human labels do."""
    checks = (arm["judge"] for arm in arms)
    return [check and (check["labels"], check["tpr"], check["tnr"]) for check in checks]


def headline_metrics(rows: Rows) -> list[Metric]:
    """The metrics that were named or, without any, each score that can be averaged."""
    if rows.spec.metric:
        return [rows.spec.metric, *rows.spec.others]
    guarded = {metric.column for metric in rows.spec.guardrails}
    return [Metric(name, name) for name in rows.scores if name not in guarded]


def _conclude(
    contest: Contest | None, primary: Reading | None, guardrails: list[Reading]
) -> Finding:
    if not contest or not primary:
        cure = "Name a column with metric=, or add an evaluator."
        return Finding("not measured", [f"NOT MEASURED: there is no metric. {cure}"])
    rows, leader = contest.rows, contest.standing[0]
    if leader is None:
        return Finding("not measured", [f"NOT MEASURED: {why_not_measured(contest)}"])
    if contest.measure.lacks_baseline:
        return Finding("single arm", [f"{primary['label']} {NO_BASELINE}"])
    compared = primary["comparisons"] or primary["arms"]
    size = (
        f"{count(max(item['cases'] for item in compared), 'case')} × {count(rows.repeats, 'rep')}"
    )
    return Summary(primary, guardrails, size).conclude(rows.arms[leader], bool(rows.pairs))


def _many_unmeasured(primary: Reading) -> str:
    """Say so if many rows went unmeasured: people often read the conclusion alone."""
    missing = sum(arm["errors"] + arm["unmeasured"] for arm in primary["arms"])
    total = missing + sum(arm["n"] for arm in primary["arms"])
    if not missing or missing < _MANY_UNMEASURED * total:
        return ""
    return f" This leaves out {missing:,} of {count(total, 'row')}, which went unmeasured."


def _add_advice(verdict: Verdict, contest: Contest, leader: int) -> None:
    """Note the variance of the closest gap and, if it is inside noise, what would settle it."""
    measured = [item for item in contest.standing[1] if item["value"] is not None]
    unsettled = [item for item in measured if item["state"] == "inside noise"]
    nearest = closest(unsettled or measured) if measured else None
    spread = contest.measure.spread(*contest.rows.sides(nearest) if nearest else (leader, leader))
    verdict["variance"] = Variance(
        between=spread.between, within=spread.within, binary=spread.binary
    )
    # A gap corrected by human labels needs more labels, not more cases.
    if nearest and unsettled and not nearest["uncorrected"]:
        verdict["advice"] = details.advice(contest, spread, nearest["cases"])


def _stopping(rows: Rows) -> EarlyStopping | None:
    planned = rows.spec.planned_cases
    if planned is None:
        return None
    saved = sum(max(0, planned - cases) for cases in rows.cases_run) * rows.repeats
    stopping = EarlyStopping(planned_cases=planned, stopped=rows.stopped_early, calls_saved=saved)
    if rows.dropped:
        stopping["dropped"] = {rows.arms[arm]: rows.cases_run[arm] for arm in rows.dropped}
    return stopping


def _commonest(rows: Rows, column: str) -> Iterator[str]:
    messages = Counter(x for x in rows.columns.cells(column) if x and isinstance(x, str))
    for message, times in messages.most_common(1):
        shown = " ".join(message[:_MESSAGE_CHARS].split()) + "…" * (len(message) > _MESSAGE_CHARS)
        yield f"Commonest {column} ({count(times, 'row')}): {shown}"


def _notes(verdict: Verdict, rows: Rows) -> Iterator[str]:
    if errors := sum(verdict["errors"].values()):
        by_arm = ", ".join(f"{arm} {n:,}" for arm, n in verdict["errors"].items() if n)
        split = f" ({by_arm})" if len(rows.arms) > 1 else ""
        yield f"Left out of every rate: {count(errors, 'errored row')}{split}."
        yield from _commonest(rows, "error")
    if failures := int(rows.scorer_failed.sum()):
        yield f"A scorer failed on {count(failures, 'row')}: see the score_error column."
        yield from _commonest(rows, "score_error")
    if held_out := verdict["holdout_cases"]:
        yield f"Withheld from every arm: {count(held_out, 'holdout case')}."
    if synthetic := verdict["synthetic_cases"]:
        yield f"Reported beside the headline, not in it: {count(synthetic, 'synthetic case')}."
    if stopping := verdict["stopping"]:
        yield from _on_stopping(stopping, rows)


def _on_stopping(stopping: EarlyStopping, rows: Rows) -> Iterator[str]:
    planned, saved = stopping["planned_cases"], stopping["calls_saved"]
    if not saved:
        yield "Early stopping saved no calls: the result was not settled before the last case."
        return
    if dropped := stopping.get("dropped"):
        arms = ", ".join(f"{arm} after {count(cases, 'case')}" for arm, cases in dropped.items())
        yield f"Dropped once surely behind: {arms}."
    at = f"Stopped early at {rows.cases:,} of" if stopping["stopped"] else "The others ran all"
    share = saved / (planned * len(rows.arms) * rows.repeats)
    yield (
        f"{at} {count(planned, 'case')}: {count(saved, 'call')} saved ({share:.0%}). "
        "The intervals allow for it, but a gap tends to read a little high."
    )
