"""One self-contained page.

Verdicts and plots are plain HTML, so they read without a script. Cases travel as JSON and are
drawn a page at a time. A content security policy lets only our own script run, and nothing load.
"""

import math
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, cast

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oryxeval import escape
from oryxeval.history.types import ArmDiff, Diff, Series
from oryxeval.render import history_diff, phrases
from oryxeval.render.history import heading
from oryxeval.render.html.axes import Axis, gap_axis, value_axis
from oryxeval.render.html.cases import Browser
from oryxeval.render.html.headline import diff_headline, entry_summary, run_headline
from oryxeval.render.html.timeline import timeline
from oryxeval.render.runs import provenance
from oryxeval.verdict import numbers
from oryxeval.verdict.types import Estimate, Reading, Slice, Unit, Verdict
from oryxstore.records import Run

_HUES = 8


def run_html(
    run: Run, commit: str | None, verdict: Verdict, browser: Browser, series: Sequence[Series]
) -> str:
    return _render(
        "run.html",
        browser,
        series,
        _hues([*verdict["arms"], *(line["arm"] for line in series)]),
        name=run.eval,
        headline=run_headline(verdict),
        sliced=bool(verdict["slices"]),
        verdict=verdict,
        provenance=provenance(run, commit),
    )


def diff_html(
    diff: Diff, slices: Mapping[str, list[Slice]], browser: Browser, series: Sequence[Series]
) -> str:
    """`slices` are by arm. The browser's arms alternate: before, after."""
    hues = _hues(["before", "after", *(line["arm"] for line in series)])
    hues |= {arm: f"arm-{at % 2}" for at, arm in enumerate(browser.arms)}
    return _render(
        "diff.html",
        browser,
        series,
        hues,
        name=diff["arms"][0]["eval"],
        headline=diff_headline(diff),
        sliced=any(slices.values()),
        diff=diff,
        slices_by_arm=slices,
        wording=history_diff,
        entry_summary=entry_summary,
        heading=heading,
        entry_sections=_entry_sections,
    )


def _render(
    template: str, browser: Browser, series: Sequence[Series], hues: dict[str, str], **context: Any
) -> str:
    script = _asset("page.js")
    data = {
        "arms": [(escape.terminal(arm), hues[arm]) for arm in browser.arms],
        "cases": browser.cases,
    }
    return (
        _environment()
        .get_template(template)
        .render(
            context,
            browser=browser,
            history=timeline(series),
            hues=hues,
            data=data,
            style=Markup(_asset("page.css")),
            script=Markup(script),
            script_digest=b64encode(sha256(script.encode()).digest()).decode(),
        )
    )


def _hues(arms: Iterable[str]) -> dict[str, str]:
    return {arm: f"arm-{at % _HUES}" for at, arm in enumerate(dict.fromkeys(arms))}


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape.block(value),
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(
        numbers=numbers,
        phrases=phrases,
        gap_axis=gap_axis,
        reading_axis=_reading_axis,
        slice_axis=_slice_axis,
    )
    return environment


def _entry_sections(entry: ArmDiff) -> Iterator[tuple[Reading, str, bool]]:
    primary, others = next(iter(entry["metrics"]), None), entry["metrics"][1:]
    roles = {"primary": primary, "guardrails": entry["guardrails"], "others": others}
    return phrases.sections(cast(Verdict, {**roles, "baseline": "before"}))


def _reading_axis(reading: Reading) -> Axis:
    shown: list[Estimate | None] = []
    for score in reading["arms"]:
        shown += [score, score["synthetic"], score["judge"] and score["judge"]["corrected"]]
    return value_axis(filter(None, shown), reading["unit"], _budget_and_beyond(reading))


def _budget_and_beyond(reading: Reading) -> list[float]:
    """A little of the far side, so that the plot shows which side breaks the budget."""
    budget, rate = reading["budget"], reading["unit"] == "rate"
    if budget is None:
        return []
    if reading["higher_is_better"]:
        return [budget, budget - abs(budget) / 50]
    return [budget, min(budget + abs(budget) / 50, 1 if rate else math.inf)]


def _slice_axis(slices: Iterable[Slice], unit: Unit) -> Axis:
    return value_axis((score for item in slices for score in item["arms"].values()), unit)
