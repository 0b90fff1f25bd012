"""What every report is made of. A report is a list of blocks, which a writer turns into text.

`writers.py` has those for a terminal, Markdown and notebooks, and `junit.py` the one for CI.
Blocks hold plain text, users' and models' included. Each writer escapes it for its own medium.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Section(NamedTuple):
    title: str
    body: Sequence["Block"] = ()
    terminal_title: str | None = None
    """Stands in for the title where there are no headings to set it apart."""
    indented: bool = True
    """Whether a terminal indents the body."""


class Title(Section):
    """A report's first section, one level above the others."""


class Paragraph(NamedTuple):
    text: str


class Notes(NamedTuple):
    lines: Sequence[str]


class Alarms(NamedTuple):
    lines: Sequence[str]
    mark: str = "!!"


class Conclusion(NamedTuple):
    lines: Sequence[str]


class Facts(NamedTuple):
    """Names and their values, which may have several lines."""

    pairs: Sequence[tuple[str, str]]


class Table(NamedTuple):
    """A cell that is a list of sentences takes a line for each in a terminal."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    terminal_cells: Mapping[str, str] | None = None
    """For a terminal, in place of the header: the columns to show, each with a format."""


class Check(NamedTuple):
    """One rule of a policy, for one arm. The fields are those of a gate's `Decision`."""

    rule: str
    arm: str
    state: str
    effect: str
    reasons: list[str]

    @property
    def standing(self) -> str:
        if self.state in ("PASS", "SKIPPED") or self.effect == "blocks":
            return self.state
        return f"{self.state} ({'warning' if self.effect == 'warns' else 'not blocking'})"


class Checklist(NamedTuple):
    """An eval's rules: tests in JUnit, and a table everywhere else."""

    eval: str
    items: Sequence[Check]
    missing: str = ""
    """Says that results are missing, if they are. JUnit counts that as one more test."""

    @property
    def has_several_arms(self) -> bool:
        return len({item.arm for item in self.items}) > 1

    @property
    def table(self) -> Table:
        rows = [(item.rule, item.arm, item.standing, item.reasons) for item in self.items]
        cells = dict.fromkeys(["state", "rule", *["arm"] * self.has_several_arms, "why"], "{}")
        return Table(("rule", "arm", "state", "why"), rows, cells)


class Code(NamedTuple):
    text: str
    language: str = "text"


class Folded(NamedTuple):
    """Blocks that a terminal sums up in a few lines, or in none."""

    summary: Sequence[str]
    body: Sequence["Block"]


Block = (
    Section | Paragraph | Notes | Alarms | Conclusion | Facts | Table | Checklist | Code | Folded
)
