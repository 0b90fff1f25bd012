"""A document as text for a terminal, as Markdown, or as HTML that a notebook styles itself."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from oryxeval import escape
from oryxeval.render.document import (
    Alarms,
    Block,
    Checklist,
    Code,
    Conclusion,
    Facts,
    Folded,
    Notes,
    Paragraph,
    Section,
    Table,
    Title,
)
from oryxeval.render.tables import markdown_table, text_table, width

_SENTENCES_WIDTH = 100
_NARROWEST = 30


def as_text(blocks: Iterable[Block], columns: int | None = None) -> str:
    """For a terminal. Given its width in `columns`, long values wrap beside their names."""
    return "\n\n".join(filter(None, ("\n".join(_text(block, "", columns)) for block in blocks)))


def as_markdown(blocks: Sequence[Block], level: int = 2) -> str:
    """With the conclusion moved above the sections, whose headings are of this `level`."""
    sections = (at for at, block in enumerate(blocks) if type(block) is Section)
    at = next(sections, len(blocks))
    ordered = [*blocks[:at], *sorted(blocks[at:], key=lambda x: not isinstance(x, Conclusion))]
    return "\n\n".join(filter(None, _markdown(ordered, level)))


def as_html(blocks: Sequence[Block]) -> str:
    """The Markdown, rendered. This preset has tables, and lets no raw HTML through."""
    from markdown_it import MarkdownIt  # only a notebook needs it

    return str(MarkdownIt("js-default").render(as_markdown(blocks, level=4)))


def _text(block: Block, margin: str, columns: int | None) -> Iterator[str]:
    match block:
        case Section(title, body, terminal_title, indented):
            yield margin + escape.terminal(terminal_title or title)
            for part in body:
                yield from _text(part, margin + "  " * indented, columns)
        case Paragraph(text):
            yield from _sentences(margin, [text])
        case Notes(lines):
            yield from _sentences(margin, lines)
        case Alarms(lines, mark):
            for line in lines:
                yield from _sentences(f"{margin}{mark} ", [line])
        case Conclusion(lines):
            yield from _sentences(f"{margin}VERDICT  ", lines)
        case Facts(pairs):
            yield from _text_facts(pairs, margin, columns)
        case Table(rows=[_, *_]):
            yield textwrap.indent(_text_table(block), margin)
        case Checklist(_, table):
            yield from _text(table, margin, columns)
        case Code(text):
            yield textwrap.indent(escape.block(text), margin)
        case Folded(summary):
            yield from (margin + escape.terminal(line) for line in summary)


def _sentences(lead: str, paragraphs: Iterable[str]) -> Iterator[str]:
    """Wrap paragraphs only between sentences, so that a search for a phrase finds it."""
    for paragraph in paragraphs:
        line, *rest = re.split(r"(?<=[^ ]\.) (?=[^ ])", escape.terminal(paragraph))
        for sentence in rest:
            if len(lead) + width(line) + width(sentence) < _SENTENCES_WIDTH:
                line += f" {sentence}"
            else:
                yield lead + line
                lead, line = " " * len(lead), sentence
        yield lead + line
        lead = " " * len(lead)


def _text_facts(pairs: Sequence[tuple[str, str]], margin: str, columns: int | None) -> list[str]:
    """Names beside values. A value's lines stay indented, so none can pass for one of oryx's."""
    names = [escape.terminal(name) for name, _ in pairs]
    start = len(margin) + max(map(width, names), default=0) + 2
    found = []
    for name, (_, value) in zip(names, pairs, strict=True):
        lines = escape.block(value).rstrip("\n").split("\n")
        if columns:
            room = max(_NARROWEST, columns - start)
            lines = [part for line in lines for part in textwrap.wrap(line, room) or [""]]
        for lead, line in zip_longest([margin + name], lines, fillvalue=""):
            found.append(f"{lead}{' ' * (start - width(lead))}{line}".rstrip(" "))
    return found


def _text_table(table: Table) -> str:
    header, rows = table.header, table.rows
    stacked: list[Sequence[object]] = [
        line for row in rows for line in zip_longest(*map(_parts, row))
    ]
    if table.terminal_cells is None:
        return text_table(header, stacked)
    shown = [(header.index(x), form) for x, form in table.terminal_cells.items() if x in header]
    return text_table((), [[row[at] and x.format(row[at]) for at, x in shown] for row in stacked])


def _parts(cell: object) -> list[object]:
    return cell if isinstance(cell, list) else [cell]


def _markdown(blocks: Iterable[Block], level: int) -> Iterator[str]:
    inert = escape.markdown
    for block in blocks:
        match block:
            case Section(title, body):
                yield f"{'#' * (level - isinstance(block, Title))} {inert(title)}"
                yield from _markdown(body, level + 1)
            case Paragraph(text):
                yield inert(text)
            case Notes(lines):
                yield "\n".join(f"- {inert(line)}" for line in lines)
            case Alarms(lines, mark):
                yield from (f"> **{mark.strip()}** {inert(line)}" for line in lines)
            case Conclusion(lines):
                yield "**VERDICT** " + "\n\n".join(map(inert, lines))
            case Facts(pairs):
                yield "\n".join(f"- {inert(name)}:{_markdown_value(x)}" for name, x in pairs)
            case Table(header, [_, *_] as rows):
                joined = [[" ".join(x) if isinstance(x, list) else x for x in row] for row in rows]
                yield markdown_table(header, joined)
            case Checklist(_, table):
                yield from _markdown([table], level)
            case Code(text, language):
                yield escape.fenced(text, language)
            case Folded(_, body):
                yield from _markdown(body, level)


def _markdown_value(value: str) -> str:
    if "\n" not in value:
        return f" {escape.markdown(value)}"
    return "\n" + textwrap.indent(escape.fenced(value.rstrip("\n")), "  ", lambda _: True)
