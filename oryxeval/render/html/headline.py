"""The few words at the top of the page. They never claim more than the verdict's summary does."""

from collections.abc import Mapping
from typing import NamedTuple

from oryxeval.history.types import ArmDiff, Diff
from oryxeval.render import history_diff
from oryxeval.render.history import heading
from oryxeval.render.html.arms import ArmStyle
from oryxeval.verdict import numbers
from oryxeval.verdict.numbers import best_estimate
from oryxeval.verdict.summary import Finding, Summary, score_of
from oryxeval.verdict.types import Reading, Verdict


class Headline(NamedTuple):
    tone: str
    standing: str
    title: str


def run_headline(verdict: Verdict, styles: Mapping[str, ArmStyle]) -> Headline:
    headline = _of_cases_run(verdict, styles)
    if not (partial := verdict.get("partial")):
        return headline
    if partial["picked"]:
        headline = headline._replace(title="Cases that were picked out get no verdict")
    cases = numbers.count(partial["of"], "case")
    return _of_a_part(headline, f"Only {verdict['cases']:,} of {cases}")


def _of_cases_run(verdict: Verdict, styles: Mapping[str, ArmStyle]) -> Headline:
    primary, winner = verdict["primary"], verdict["winner"]
    if primary is None or verdict["outcome"] == "not measured":
        return Headline("wary", "Not measured", "There is no result to compare")
    if verdict["outcome"] == "single arm":
        return _single(verdict, primary)
    if verdict["outcome"] == "baseline":
        return _against_baseline(verdict, primary, styles)
    if winner is None:
        return Headline("plain", "Not settled", f"No clear winner on {primary['label']}")
    winner = styles[winner].label
    if verdict["clean"]:
        return Headline(
            "good", "Clean win", f"{winner} wins on {primary['label']}{numbers.typically(primary)}"
        )
    return Headline(
        "wary", "Not a clean win", f"{winner} leads on {primary['label']}, with a catch"
    )


def diff_headline(diff: Diff) -> Headline:
    headline = _of_cases_paired(diff)
    origins = (origin for entry in diff["arms"] for origin in (entry["before"], entry["after"]))
    if any(origin and origin["left_out_by"] for origin in origins):
        return _of_a_part(headline, "Only some of the cases")
    return headline


def _of_a_part(headline: Headline, standing: str) -> Headline:
    """The headline for only some of the cases, which can show a fault but never a win."""
    return Headline("bad" if headline.tone == "bad" else "wary", standing, headline.title)


def _of_cases_paired(diff: Diff) -> Headline:
    before, after = map(history_diff.side_name, (diff["before"], diff["after"]))
    entries = [entry for entry in diff["arms"] if entry["status"] != "identical"]
    settled = [(entry, found) for entry in entries if (found := _conclusion(entry))]
    states = [entry["metrics"][0]["comparisons"][0]["state"] for entry, _ in settled]
    typically = max((numbers.typically(entry["metrics"][0]) for entry, _ in settled), default="")
    if diff["regression"]:
        if "worse" not in states:
            return Headline("bad", "Regression", f"{after} breaks a guardrail")
        extent = "partly worse" if "better" in states else "worse"
        return Headline("bad", "Regression", f"{after} is {extent} than {before}{typically}")
    if errors := {case for entry in entries for case in entry["new_errors"]}:
        tone = "bad" if any(entry["errors_rose"] for entry in entries) else "wary"
        cases = numbers.count(len(errors), "case")
        return Headline(tone, "New errors", f"{after} has errors in {cases} that ran in {before}")
    if not entries:
        return Headline("plain", "Identical", f"{after} has the same results as {before}")
    if len(settled) < sum(entry["status"] not in ("added", "removed") for entry in entries):
        extent = "only partly compares" if settled else "cannot be compared"
        return Headline("wary", "Incomplete", f"{after} {extent} with {before}")
    if "better" not in states:
        return Headline("plain", "Not settled", f"No clear gap between {before} and {after}")
    if not any(entry["alarms"] for entry in entries) and all(
        found.clean for (_, found), state in zip(settled, states, strict=True) if state == "better"
    ):
        return Headline("good", "Improvement", f"{after} is better than {before}{typically}")
    return Headline("wary", "Not a clean win", f"{after} is ahead of {before}, with a catch")


def entry_summary(entry: ArmDiff) -> str:
    found = _conclusion(entry)
    if found is None:
        return f"{history_diff.headline(entry)}."
    return f"{heading(entry['eval'], entry['arm'])}: {' '.join(found.lines)}"


def _conclusion(entry: ArmDiff) -> Finding | None:
    """What a verdict would say of the two sides, where they have a paired difference."""
    primary = next(iter(entry["metrics"]), None)
    if entry["status"] != "compared" or not primary or not primary["comparisons"]:
        return None
    gap = primary["comparisons"][0]
    size = numbers.count(gap["cases"], "case")
    return Summary(primary, entry["guardrails"], size).conclude(gap["arm"], has_baseline=True)


def _single(verdict: Verdict, primary: Reading) -> Headline:
    score = score_of(primary, verdict["leader"] or "")
    title = f"{primary['label']} is {numbers.value_of(best_estimate(score), primary['unit'])}"
    if _over_budget(verdict, primary):
        return Headline("bad", "Over budget", title)
    return Headline("plain" if verdict["clean"] else "wary", "One arm measured", title)


def _against_baseline(
    verdict: Verdict, primary: Reading, styles: Mapping[str, ArmStyle]
) -> Headline:
    items = primary["comparisons"]
    moved = {
        state: [item for item in items if item["state"] == state] for state in ("better", "worse")
    }
    rivals = {item["against"] for item in items}
    rival = styles[rivals.pop()].label if len(rivals) == 1 else "the baseline"
    claims = [
        f"{styles[own[0]['arm']].label} is {state}"
        if len(own) == 1
        else f"{len(own)} arms are {state}"
        for state, own in moved.items()
        if own
    ]
    title = f"No clear gap to {rival}"
    if claims:
        title = f"{' and '.join(claims)} than {rival}{numbers.typically(primary)}"
    if moved["worse"]:
        return Headline(*(("wary", "Mixed") if moved["better"] else ("bad", "Regression")), title)
    if moved["better"] and not verdict["clean"]:
        return Headline("wary", "Not a clean win", title)
    if _over_budget(verdict, primary):
        return Headline("wary" if claims else "bad", "Over budget", title)
    return Headline(*(("good", "Improvement") if claims else ("plain", "Not settled")), title)


def _over_budget(verdict: Verdict, primary: Reading) -> bool:
    """Whether an arm under test breaks a budget. A baseline's breach is not the change's fault."""
    baselines = {item["against"] for item in primary["comparisons"] if verdict["baseline"]}
    return any(
        score["budget"] == "over" and score["arm"] not in baselines
        for reading in (primary, *verdict["guardrails"])
        for score in reading["arms"]
    )
