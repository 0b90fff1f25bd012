"""What a verdict may say when only some of the cases were run."""

from oryxeval.verdict.numbers import count
from oryxeval.verdict.types import Alarm, ArmScore, Partial, Reading, Verdict

_WHY_NO_VERDICT = {
    "failed": "Cases picked because they failed can only improve",
    "named": "Cases picked by name do not stand for the eval",
}


def of_a_part(verdict: Verdict, partial: Partial) -> Verdict:
    """A verdict, limited to what some of the cases can show.

    It is never clean and never saturated. Cases that were picked out get no verdict at all.
    """
    cases = f"{verdict['cases']:,} of {count(partial['of'], 'case')}"
    limited: Verdict = {
        **verdict,
        "partial": partial,
        "clean": False,
        "alarms": [alarm for alarm in verdict["alarms"] if not _is_about_perfect_scores(alarm)],
        "summary": f"{verdict['summary']}\nThis is only {cases} ({partial['flags']}).",
    }
    if not partial["picked"]:
        if advice := verdict["advice"]:
            rest = count(partial["of"] - verdict["cases"], "case")
            text = f"Run the other {rest} before adding any: what has run is not paid for again."
            limited["advice"] = {**advice, "text": text}
        return limited
    return {
        **limited,
        "alarms": [alarm for alarm in verdict["alarms"] if alarm["kind"] == "versions"],
        "primary": verdict["primary"] and _counts_only(verdict["primary"]),
        "guardrails": list(map(_counts_only, verdict["guardrails"])),
        "others": list(map(_counts_only, verdict["others"])),
        "outcome": "not measured",
        "leader": None,
        "winner": None,
        "summary": f"None, on {cases}. {_WHY_NO_VERDICT[partial['picked']]}.",
        "advice": None,
        "variance": None,
        "sliced_arm": None,
        "slices": [],
    }


def _is_about_perfect_scores(alarm: Alarm) -> bool:
    return alarm["kind"] == "saturated" or (
        alarm["kind"] == "dead" and "the check cannot fail" in alarm["text"]
    )


def _counts_only(reading: Reading) -> Reading:
    arms: list[ArmScore] = [
        {**arm, "low": None, "high": None, "budget": None, "surely_over": False, "judge": None}
        for arm in reading["arms"]
    ]
    coverage = reading["coverage"] and _counts_only(reading["coverage"])
    return {**reading, "arms": arms, "comparisons": [], "coverage": coverage, "notes": []}
