"""What every report is made of. A report is a list of blocks, which `writers.py` turns into text.

Blocks hold plain text, users' and models' included. Each writer escapes it for its own medium.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass
class Section:
    title: str
    body: Sequence["Block"] = ()
    terminal_title: str | None = None
    """Stands in for the title where there are no headings to set it apart."""
    indented: bool = True
    """Whether a terminal indents the body."""


class Title(Section):
    """A report's first section, one level above the others."""


@dataclass
class Paragraph:
    text: str


@dataclass
class Notes:
    lines: Sequence[str]


@dataclass
class Alarms:
    lines: Sequence[str]
    mark: str = "!!"


@dataclass
class Conclusion:
    lines: Sequence[str]


@dataclass
class Facts:
    """Names and their values, which may have several lines."""

    pairs: Sequence[tuple[str, str]]


@dataclass
class Table:
    """A cell that is a list of sentences takes a line for each in a terminal."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    terminal_cells: Mapping[str, str] | None = None
    """For a terminal, in place of the header: the columns to show, each with a format."""


@dataclass
class Code:
    text: str
    language: str = "text"


@dataclass
class Folded:
    """Blocks that a terminal sums up in a few lines, or in none."""

    summary: Sequence[str]
    body: Sequence["Block"]


Block = Section | Paragraph | Notes | Alarms | Conclusion | Facts | Table | Code | Folded
