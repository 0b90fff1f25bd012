"""Rows as objects: JSON, JSON Lines and YAML."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from oryxeval.cases.nested import find_list, rows_at
from oryxeval.cases.sheet import TOO_DEEP, NumberedRow, ReadOptions, Sheet, brief
from oryxstore.errors import InputError

_OBJECT_A_LINE = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")


def read_json(source: str, text: str, options: ReadOptions) -> Sheet:
    if _OBJECT_A_LINE.match(text):  # JSON Lines is often named .json
        return read_json_lines(source, text, options)
    return _sheet_of_document(source, _parse(text, source), options)


def read_json_lines(source: str, text: str, options: ReadOptions) -> Sheet:
    if re.match(r"\s*\[", text):  # and one list is sometimes named .jsonl
        return read_json(source, text, options)
    # Not splitlines(), which also breaks at U+2028 and other characters that JSON strings can hold.
    lines = enumerate(re.split("\r\n?|\n", text) if "\r" in text else text.split("\n"), 1)
    rows = ((number, _parse(line, source, number)) for number, line in lines if line.strip())
    return sheet_of_objects(source, "line", _each_at(source, rows, options.at))


def read_yaml(source: str, text: str, options: ReadOptions) -> Sheet:
    from oryxeval.cases.plain_yaml import parse_yaml

    documents = [each for each in parse_yaml(text, source) if each is not None]
    if len(documents) == 1:
        return _sheet_of_document(source, documents[0], options)
    rows = [row for each in documents for row in (each if isinstance(each, list) else [each])]
    return _sheet_of_document(source, rows, options)


def sheet_of_objects(source: str, unit: str, rows: Iterable[tuple[int, Any]]) -> Sheet:
    """A sheet of numbered dicts, whose keys may differ from row to row."""
    records: list[NumberedRow] = []
    for number, row in rows:
        if not isinstance(row, dict | Mapping) or not row:
            raise InputError(
                f"{source}, {unit} {number}: a case needs named values, such as "
                f'{{"input": "...", "expected": "..."}}, but this is {brief(row)}.'
            )
        records.append((number, tuple(row), tuple(row.values())))
    return Sheet(source, unit, records)


def _sheet_of_document(source: str, document: Any, options: ReadOptions) -> Sheet:
    if isinstance(document, list) and not options.at:
        return sheet_of_objects(source, "case", enumerate(document, 1))
    at = options.at or find_list(source, document, options.known)
    sheet = sheet_of_objects(source, "case", enumerate(rows_at(source, document, at), 1))
    if not isinstance(document, dict):
        return sheet
    outer = {key: value for key, value in document.items() if key not in (at, at.split(".")[0])}
    notes = () if at in ("cases", options.at) else (f"the cases are the list at {at!r}",)
    return sheet._replace(outer=outer, notes=notes)


def _each_at(
    source: str, lines: Iterator[tuple[int, Any]], at: str | None
) -> Iterator[tuple[int, Any]]:
    """The rows of JSON Lines: one a line or, with `at=`, all those inside each line."""
    if not at:
        return lines
    return ((n, row) for n, line in lines for row in rows_at(f"{source}, line {n}", [line], at))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {brief(key)} appears twice in one object. Delete one.")
    return found


_decode = json.JSONDecoder(object_pairs_hook=_unique).decode


def _parse(text: str, source: str, line: int | None = None) -> Any:
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        found = brief(text[error.pos : error.pos + 20]) if error.pos < len(text) else "its end"
        whole = "Each line needs one whole case, with" if line else "JSON allows"
        raise InputError(
            f"{source}, line {line or error.lineno}, column {error.colno}: not valid JSON at "
            f"{found} ({error.msg}). {whole} no comment and no comma before ] or }}."
        ) from None
    except (ValueError, RecursionError) as error:
        problem = TOO_DEEP if isinstance(error, RecursionError) else error
        raise InputError(f"{source}{f', line {line}' if line else ''}: {problem}") from None
