"""What an eval returns."""

import copy
import io
import itertools
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from oryxeval.engine.stored import StoredRun
from oryxeval.escape import block
from oryxeval.gating.outages import outages
from oryxeval.render.document import Block
from oryxeval.render.streams import printable
from oryxeval.render.verdicts import verdict_document
from oryxeval.render.writers import as_html, as_markdown, as_text
from oryxeval.spreadsheet import write_csv
from oryxeval.verdict.metric import Metric, Spec
from oryxeval.verdict.numbers import best_estimate
from oryxeval.verdict.types import Verdict
from oryxstore.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

    from oryxeval.verdict.columns import Table
    from oryxeval.verdict.estimates import MetricResult
    from oryxeval.verdict.gate import Gate


class Best(NamedTuple):
    arm: str | None
    """The arm in front. None if nothing was measured."""
    value: float | None
    interval: tuple[float, float] | None
    clean: bool
    """True only if the verdict finds its lead outside noise, with every guardrail proven."""


class EvalResult:
    """A per-case table and its verdict.

    To judge a table of your own, give it a row for each call, with the columns `arm`,
    `case_name` and those that the metric reads.
    """

    gate: "Gate | None" = None
    outages: list[str]
    """A sentence for each arm or scorer that failed every time, as with an expired key."""
    _stored: StoredRun | None = None
    _printed = False
    _preview_chars = 0

    def __init__(
        self,
        df: "Table",
        metric: Metric | str | Iterable[Metric | str] | None = None,
        guardrail: Metric | Iterable[Metric] | None = None,
        slices: str | Iterable[str] = (),
        baseline: object = None,
        name: str = "eval",
    ) -> None:
        from oryxeval.verdict.judge import judge

        self.outages = []
        self._given = df
        self._home = Path.cwd()
        self._spec = Spec.of(name, metric, guardrail, slices, baseline)
        self._verdict = judge(df, self._spec)

    @classmethod
    def of(
        cls, stored: StoredRun, home: Path, preview_chars: int = 200, printed: bool = False
    ) -> "EvalResult":
        """The result of a run. Reports go under `home`. `printed` says its verdict was shown."""
        result = cls.__new__(cls)
        result.outages = list(outages(stored))
        result._stored = stored
        result._home = home
        result._spec = stored.spec
        result._verdict = stored.verdict
        result._preview_chars = preview_chars
        result._printed = printed
        return result

    @property
    def name(self) -> str:
        return self._verdict["name"]

    @property
    def run_id(self) -> str | None:
        return self._stored.run.id if self._stored else None

    @property
    def _table(self) -> "Table":
        return self._stored.table if self._stored else self._given

    @cached_property
    def df(self) -> "DataFrame":
        """The per-case table: a row for each arm, case and repeat."""
        from oryxeval.verdict.columns import Columns

        if not self._stored:
            return Columns(self._given).frame()
        return Columns(_with_previews(self._stored.table, self._preview_chars)).frame()

    @cached_property
    def metrics(self) -> "list[MetricResult]":
        """Each metric on each arm, with an interval that covers its missing rows."""
        from oryxeval.verdict.estimates import metric_results

        labelled = tuple(self._stored.table.labelled) if self._stored else ()
        return metric_results(self._table, replace(self._spec, labelled=labelled))

    def verdict(self) -> None:
        """Print the verdict. `str(result)` is the same text."""
        if not self._printed:
            print(printable(str(self)))

    def to_dict(self) -> Verdict:
        """The verdict as JSON data."""
        return copy.deepcopy(self._verdict)

    def best(self) -> Best:
        """The leading arm. Ship on `clean`, since an arm can lead by chance."""
        from oryxeval.verdict.summary import score_of

        primary, leader = self._verdict["primary"], self._verdict["leader"]
        if primary is None or leader is None:
            return Best(None, None, None, False)
        score = best_estimate(score_of(primary, leader))
        low, high = score["low"], score["high"]
        interval = None if low is None or high is None else (low, high)
        return Best(leader, score["value"], interval, self._verdict["clean"])

    def assert_passes(self) -> None:
        """Fail a test, with the verdict as the message, unless the gate passed.

        Without a policy, every budget must be proven and no arm may be worse than its baseline.
        """
        __tracebackhide__ = True  # pytest then points at the caller
        from oryxeval.render.gates import gate_section
        from oryxeval.verdict.summary import shortfalls

        if "partial" in self._verdict:
            problem = "Only some of the cases were run."
        elif self.gate is None:
            problem = "\n".join(self.outages or shortfalls(self._verdict))
        else:
            checked = any(item.state != "SKIPPED" for item in self.gate.decisions)
            problem = "" if self.gate.passed and checked else as_text([gate_section(self.gate)])
        if problem:
            raise AssertionError(f"{block(problem)}\n\n{self}")

    def report(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the verdict as Markdown, by default to results/<date>-<name>.md."""
        return self._save(f"{as_markdown(document_of(self))}\n", path, "")

    def side_by_side(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        all: bool = False,
        template: str | os.PathLike[str] | None = None,
    ) -> Path:
        """Write every arm's output for the cases where they disagree or a call failed.

        Args:
            path: By default results/<date>-<name>-side-by-side.md.
            all: Include every case.
            template: A Jinja template, or the path of one.
        """
        from oryxeval.render.side_by_side import TEMPLATE, side_by_side

        outputs = None
        if self._stored:
            values = (row.output.value for arm in self._stored.rows.values() for row in arm)
            outputs = [value and json.loads(value) for value in values]
        layout = TEMPLATE if template is None else _template_text(template)
        text = side_by_side(self._table, self._spec, outputs, all, layout)
        return self._save(text, path, "-side-by-side")

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the per-case table for a spreadsheet, by default to results/<date>-<name>.csv."""
        cells = self.df.astype(object).where(self.df.notna(), None)
        text = io.StringIO()
        write_csv({str(name): list(column) for name, column in cells.items()}, text)
        return self._save("\N{BYTE ORDER MARK}" + text.getvalue(), path, "", ".csv")

    def _save(
        self, text: str, path: str | os.PathLike[str] | None, kind: str, suffix: str = ".md"
    ) -> Path:
        content = text.encode(errors="backslashreplace")
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)
            return Path(path)
        name = re.sub(r"[^\w.-]+", "-", self.name).strip("-.")[:50] or "eval"
        stem = f"{date.today()}-{name}{kind}"
        return _write_beside(self._home / "results", stem, suffix, content)

    def __str__(self) -> str:
        return as_text(verdict_document(self._verdict, self.run_id))

    def __repr__(self) -> str:
        return f"<EvalResult {self.name!r}: {self._verdict['summary']!r}>"

    def _repr_html_(self) -> str:
        return as_html(document_of(self))


def document_of(result: EvalResult) -> list[Block]:
    """The verdict, and the gate if there is one."""
    blocks = verdict_document(result._verdict, result.run_id)
    if result.gate:
        from oryxeval.render.gates import gate_section  # it loads the statistics

        blocks.append(gate_section(result.gate))
    return blocks


def _with_previews(table: dict[str, list[Any]], limit: int) -> dict[str, list[Any]]:
    columns = {}
    for name, cells in table.items():
        columns[name] = cells
        long = [isinstance(cell, str) and len(cell) > limit for cell in cells]
        if limit and any(long) and f"{name}_preview" not in table:
            columns[f"{name}_preview"] = [
                f"{cell[: limit - 1]}…" if cut else cell
                for cell, cut in zip(cells, long, strict=True)
            ]
    return columns


def _template_text(template: str | os.PathLike[str]) -> str:
    if isinstance(template, str) and re.search(r"\{[{%#]|\n", template):
        return template
    try:
        return Path(template).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"template= is neither Jinja text nor a readable file: {error}") from None


def _write_beside(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    """Write a file under the first name that is free or already holds this content."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        path = folder / (f"{stem}{suffix}" if number == 1 else f"{stem}-{number}{suffix}")
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(content)
        if path.read_bytes() == content:
            break
    return path
