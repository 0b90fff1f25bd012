"""From a file, or from objects in Python, to cases."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.cases import promptfoo
from oryxeval.cases.case import FLAGS, CaseSet, PlainCase, files_behind
from oryxeval.cases.columnar import is_columnar
from oryxeval.cases.files import FileContent
from oryxeval.cases.footers import without_footer
from oryxeval.cases.names import assign_names
from oryxeval.cases.readers import as_list, read_sheet, sheet_of_python
from oryxeval.cases.references import References
from oryxeval.cases.routing import (
    ColumnOptions,
    Route,
    flag,
    refuse_answer_among,
    refuse_answer_inside,
)
from oryxeval.cases.sheet import CellError, Header, ReadOptions, Sheet, brief, fold
from oryxeval.cases.words import TRUE_OR_FALSE
from oryxstore.bulk import in_bulk
from oryxstore.errors import InputError
from oryxstore.keys import blob_id
from oryxstore.lists import listed

__all__ = ["CaseSet", "LoadedCases", "as_cases", "load", "load_cases"]

_log = logging.getLogger("oryx")
_DATASET_KEYS = ("name", "$schema", "evaluators", "report_evaluators")
"""What a pydantic-evals dataset file holds beside its cases."""


class LoadedCases(NamedTuple):
    """The cases, and how they were read, for `oryx cases check` to report."""

    cases: CaseSet
    sheet: Sheet
    routes: list[Route]


def load_cases(
    path_or_rows: Any,
    inputs: Any = None,
    expected: Any = None,
    name_col: str | None = "name",
    rename: Mapping[str, str] | None = None,
    files: bool = True,
    *,
    columns: Sequence[str] | None = None,
    at: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> CaseSet:
    """Load cases from a file, or from rows or columns in Python.

    Args:
        path_or_rows: A CSV, TSV, xlsx, Parquet, JSON, JSONL or YAML file, which may be gzipped;
            or a list of dicts, a dict of columns, a DataFrame, a pyarrow table or a Hugging Face
            `Dataset`.
        inputs: A pydantic model, dataclass or TypedDict whose fields are columns; or a column's
            name; or a list of names. Other columns become metadata. By default the inputs are the
            `input` column, or else a dict of every column that has no other meaning.
        expected: The type of the expected value, such as `int`, or the column that holds it.
        name_col: The column of case names. Without one, names come from the inputs.
        rename: The file's own headers, mapped to the names that they should have.
        files: Whether a value like `@notes/a.md` stands for that file's content.
        columns: A name for each column of a table that has no header.
        at: Where the list of cases is in JSON or YAML, such as `"data.paragraphs.qas"`.
        sheet: The sheet to read, in a workbook that has several.
        encoding: The file's text encoding, such as `"cp1252"`. By default it is detected.
    """
    loaded = load(
        path_or_rows,
        ColumnOptions(inputs, expected, name_col, rename),
        ReadOptions(columns, at, sheet, encoding),
        files,
    )
    for warning in loaded.sheet.warnings:
        _log.warning("%s: %s", loaded.sheet.source, warning)
    return loaded.cases


def as_cases(cases: Any) -> CaseSet:
    """Whatever was given as `cases=`, checked: at least one case, and each with its own name."""
    if isinstance(cases, str | os.PathLike) or is_columnar(cases):
        return load_cases(cases)
    if isinstance(cases, CaseSet):
        items: list[Any] = cases.rows
        files = cases.files
    else:
        items = as_list(cases)
        files = files_behind(items)
        if all(isinstance(item, Mapping) for item in items):
            return load_cases(items)
    if not items:
        raise InputError("There are no cases. Give at least one.")
    rows = [_checked(item, number) for number, item in enumerate(items, 1)]
    assign_names(rows, lambda index: f"case {index + 1}")
    return CaseSet(rows, files)


@in_bulk()
def load(source: Any, options: ColumnOptions, reading: ReadOptions, files: bool) -> LoadedCases:
    if isinstance(source, str | os.PathLike):
        file = FileContent.read(Path(source))
        sheet = read_sheet(file, reading._replace(known=options.known))
        folder, read = file.path.parent, {Path(os.path.abspath(source)): blob_id(file.content)}
    else:
        sheet = sheet_of_python(source, reading)
        folder, read = Path(), {}
    if not sheet.records:
        raise InputError(f"There are no cases in {sheet.source}. Add at least one.")
    if promptfoo.is_promptfoo(sheet, options):
        sheet = promptfoo.translate(sheet, options)
    routes = _routes(sheet, options)
    if sheet.tabular:
        sheet = without_footer(sheet, *routes.values())
    references = References(folder, files)
    cases = _cases(sheet, routes, references)
    if sheet.tabular:
        _read_true_and_false(cases)
    else:
        _complete_metadata(cases)
        _build_evaluators(cases, sheet)
    assign_names(
        cases,
        lambda index: sheet.place(sheet.records[index][0]),
        ", or pass name_col=None to name the cases by their inputs",
    )
    unread = [key for key in sheet.outer or () if key not in _DATASET_KEYS]
    sheet = sheet._replace(notes=(*sheet.notes, *(f"the key {k!r} is not read" for k in unread)))
    return LoadedCases(
        CaseSet(cases, read | references.files),
        sheet.warn(*references.warnings),
        list(routes.values()),
    )


def _routes(sheet: Sheet, options: ColumnOptions) -> dict[Header, Route]:
    """A route for each header. A table has one, and objects have one for each set of keys."""
    headers: dict[Header, tuple[int, Sequence[Any]]] = {}
    for number, header, values in sheet.records[:1] if sheet.tabular else sheet.records:
        headers.setdefault(header, (number, values))
    written = {fold(str(column)): column for header in headers for column in header}
    columns = {fold(options.rename.get(column, column)) for column in written}
    name_col = options.name_col and fold(
        options.rename.get(fold(options.name_col), options.name_col)
    )
    asked = [old for old, new in options.rename.items() if not {old, fold(new)} & written.keys()]
    if name_col == "name" and "name" not in columns and "id" not in options.spellings:
        name_col = "id"
    elif name_col and name_col != "name" and name_col not in columns:
        asked.append(name_col)
    if asked:
        found = ", ".join(map(brief, written.values()))
        raise InputError(f"There is no column {asked[0]!r} in {sheet.source}, only {found}.")
    routes = {}
    try:
        for header in headers:
            routes[header] = Route(header, options, sheet.tabular, name_col)
        if not any(route.has_expected for route in routes.values()):
            for header, route in routes.items():
                if route.guesses_inputs:
                    refuse_answer_among([header[index] for index in route.input_columns])
                    for index in route.input_columns:
                        refuse_answer_inside(header[index], headers[header][1][index])
    except CellError as error:
        place = sheet.source if sheet.tabular else sheet.place(headers[header][0])
        raise error.at(place) from None
    return routes


def _cases(sheet: Sheet, routes: dict[Header, Route], references: References) -> list[PlainCase]:
    cases = []
    expand = references.expand
    for number, header, values in sheet.records:
        route = routes[header]
        try:
            if not sheet.tabular or "@" in "".join(values):
                values = [
                    value if index == route.name else expand(value, header[index])
                    for index, value in enumerate(values)
                ]
            cases.append(route.case(values))
        except CellError as error:
            name = route.name_of(values)
            place = sheet.place(number) + (f" ({brief(name)})" if name else "")
            raise error.at(place) from error.__cause__
    return cases


def _complete_metadata(cases: list[PlainCase]) -> None:
    """Give objects the metadata that a table would: a flag in every case, and keys in order."""
    for name in FLAGS:
        if any(case.metadata and name in case.metadata for case in cases):
            for case in cases:
                case.metadata = {name: False} | (case.metadata or {})
    for case in cases:
        if case.metadata:
            case.metadata = dict(sorted(case.metadata.items(), key=lambda item: str(item[0])))


def _read_true_and_false(cases: list[PlainCase]) -> None:
    """Make bools of a metadata column of true and false. As text, "false" would count as true."""
    described = [case.metadata for case in cases if case.metadata]
    for column in described[0].keys() - FLAGS if described else ():
        cells = (metadata[column] for metadata in described if metadata[column] is not None)
        if all(type(cell) is str and cell.strip().lower() in TRUE_OR_FALSE for cell in cells):
            for metadata in described:
                metadata[column] = metadata[column] and flag(metadata[column], column)


def _build_evaluators(cases: list[PlainCase], sheet: Sheet) -> None:
    """Make the evaluators that a pydantic-evals dataset file names. Each case gets the file's."""
    outer = sheet.outer or {}
    if outer.get("report_evaluators"):
        raise InputError(
            f"{sheet.source} has report_evaluators, which belong to a dataset and not to its cases."
            " Load it with pydantic_evals.Dataset.from_file and pass that as dataset=."
        )
    if not (outer.get("evaluators") or any(case.evaluators for case in cases)):
        return

    def build(specs: Any, place: str) -> tuple[Any, ...]:
        if all(hasattr(spec, "evaluate") or callable(spec) for spec in specs):
            return tuple(specs)
        from pydantic_evals import Dataset

        try:
            data = {"name": "cases", "cases": [], "evaluators": specs}
            return tuple(Dataset[Any, Any, Any].from_dict(data).evaluators)
        except (ValueError, ExceptionGroup):
            raise InputError(
                f"{place}: {brief(specs)} is not a list of built-in evaluators. For your own, use "
                "pydantic_evals.Dataset.from_file(..., custom_evaluator_types=...) and dataset=."
            ) from None

    shared = build(listed(outer.get("evaluators") or None), sheet.source)
    for case, (number, _, _) in zip(cases, sheet.records, strict=True):
        case.evaluators = build(list(case.evaluators), sheet.place(number)) + shared


def _checked(item: Any, number: int) -> PlainCase:
    """A case that was built in Python, in plain form and with its flags as bools."""
    if not isinstance(item, PlainCase):
        if isinstance(item, Mapping) or not hasattr(item, "expected_output"):
            raise InputError(
                f"Case {number} is {brief(item)}. Give all cases as dicts, such as "
                "{'input': ..., 'expected': ...}, or all as pydantic_evals.Case objects."
            )
        item = PlainCase.of(item)
    case: PlainCase = item
    if isinstance(metadata := case.metadata, dict):
        for name in FLAGS:
            if not isinstance(metadata.get(name, False), bool):
                try:
                    metadata = metadata | {name: flag(metadata[name], name)}
                except CellError as error:
                    raise error.at(f"Case {number}") from None
                case = replace(case, metadata=metadata)
    return case
