"""What every report is made of. A report is a list of blocks, which a writer turns into text.

`writers.py` has those for a terminal, Markdown and notebooks, and `junit.py` the one for CI.
Blocks hold plain text, users' and models' included. Each writer escapes it for its own medium.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from oryxeval.verdict.gate import Gate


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


class Checklist(NamedTuple):
    """A gate's rules: tests in JUnit, and this table everywhere else."""

    gate: "Gate"
    table: Table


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
