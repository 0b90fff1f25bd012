"""Cases as objects: JSON, JSON Lines, YAML, and dicts in Python."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from oryxeval.cases.sheet import File, Record, Sheet, brief, too_deep
from oryxstore.errors import InputError


def read_json(file: File) -> Sheet:
    return _dataset(str(file.path), _parse(file.text(), file.path))


def read_json_lines(file: File) -> Sheet:
    # Not splitlines(), which also breaks at U+2028 and other characters that JSON strings can hold.
    path, text = file.path, file.text()
    lines = enumerate(re.split("\r\n?|\n", text) if "\r" in text else text.split("\n"), 1)
    rows = ((number, _parse(line, path, number)) for number, line in lines if line.strip())
    return sheet_of_objects(str(path), "line", rows)


def read_yaml(file: File) -> Sheet:
    from oryxeval.cases.plain_yaml import parse_yaml

    source = str(file.path)
    documents = [each for each in parse_yaml(file.text(), source) if each is not None]
    if len(documents) == 1:
        return _dataset(source, documents[0])
    rows = [row for each in documents for row in (each if isinstance(each, list) else [each])]
    return _dataset(source, rows)


def sheet_of_objects(source: str, unit: str, rows: Iterable[tuple[int, Any]]) -> Sheet:
    records: list[Record] = []
    for number, row in rows:
        if not isinstance(row, dict | Mapping) or not row:
            raise InputError(
                f"{source}, {unit} {number}: a case needs named values, such as "
                f'{{"input": "...", "expected": "..."}}, but this is {brief(row)}.'
            )
        records.append((number, tuple(row), tuple(row.values())))
    return Sheet(source, unit, records)


def _dataset(source: str, document: Any) -> Sheet:
    """A list of cases, alone or under `cases` as pydantic-evals writes it."""
    parts = document if isinstance(document, dict) else {"cases": document}
    if not isinstance(parts.get("cases"), list):
        raise InputError(f"{source} must hold a list of cases, alone or under the key 'cases'.")
    if parts.get("report_evaluators"):
        raise InputError(
            f"{source} has report_evaluators, which belong to a dataset and not to its cases. "
            "Load it with pydantic_evals.Dataset.from_file and pass that as dataset=."
        )
    sheet = sheet_of_objects(source, "case", enumerate(parts["cases"], 1))
    others = parts.keys() - {"cases", "evaluators", "report_evaluators", "name", "$schema"}
    notes = tuple(f"the key {key!r} is not read" for key in parts if key in others)
    return sheet._replace(evaluators=parts.get("evaluators") or (), notes=notes)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {brief(key)} appears twice in one object. Delete one.")
            seen.add(key)
    return found


_decode = json.JSONDecoder(object_pairs_hook=_unique).decode


def _parse(text: str, path: Path, line: int | None = None) -> Any:
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        form = "one whole case a line" if line else "one list; one case a line is .jsonl"
        raise InputError(
            f"{path}, line {line or error.lineno}, column {error.colno}: not valid JSON "
            f"({error.msg}). A {path.suffix} file holds {form}."
        ) from None
    except (ValueError, RecursionError) as error:
        problem = too_deep() if isinstance(error, RecursionError) else error
        raise InputError(f"{path}{f', line {line}' if line else ''}: {problem}") from None
