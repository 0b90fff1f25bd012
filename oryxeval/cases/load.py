"""From a file, or from objects in Python, to cases."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from oryxeval.cases import documents
from oryxeval.cases.case import FLAGS, Case, CaseSet, files_behind
from oryxeval.cases.names import settle_names
from oryxeval.cases.references import References
from oryxeval.cases.routing import Route, Rules, flag, listed
from oryxeval.cases.sheet import CellError, File, Header, Sheet, brief, fold
from oryxeval.cases.tables import read_delimited
from oryxstore.bulk import in_bulk
from oryxstore.errors import InputError
from oryxstore.keys import blob_id

__all__ = ["CaseSet", "Loaded", "as_cases", "load", "load_cases", "read_sheet"]

Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


class Loaded(NamedTuple):
    cases: CaseSet
    sheet: Sheet
    routes: list[Route]


def load_cases(
    path_or_rows: Source,
    inputs: Any = None,
    expected: Any = None,
    name_col: str | None = "name",
    rename: Mapping[str, str] | None = None,
    files: bool = True,
) -> CaseSet:
    """Load cases from CSV, TSV, xlsx, JSON, JSONL, YAML, a list of dicts or a DataFrame.

    Args:
        inputs: A pydantic model, dataclass or TypedDict whose fields are columns; or a column's
            name; or a list of names. Other columns become metadata. By default the inputs are the
            `input` column, or else a dict of every column that has no other meaning.
        expected: The type of the expected value, such as `int`, or the column that holds it.
        name_col: The column of case names. Without one, names come from the inputs.
        rename: The file's own headers, mapped to the names that they should have.
        files: Whether a value like `@notes/a.md` stands for that file's text.
    """
    return load(path_or_rows, Rules(inputs, expected, name_col, rename), files).cases


def as_cases(cases: Any) -> CaseSet:
    """Whatever was given as `cases=`, checked: at least one case, and each with its own name."""
    if isinstance(cases, str | os.PathLike) or _is_frame(cases):
        return load_cases(cases)
    if isinstance(cases, CaseSet):
        items: list[Any] = cases.rows
        files = cases.files
    else:
        items = _listed(cases)
        files = files_behind(items)
        if all(isinstance(item, Mapping) for item in items):
            return load_cases(items)
    if not items:
        raise InputError("There are no cases. Give at least one.")
    rows = [_checked(item, number) for number, item in enumerate(items, 1)]
    settle_names(rows, lambda index: f"case {index + 1}")
    return CaseSet(rows, files)


@in_bulk()
def load(source: Source, rules: Rules, files: bool = True) -> Loaded:
    if isinstance(source, str | os.PathLike):
        file = File.read(Path(source))
        sheet = read_sheet(file, rules.known)
        folder, read = file.path.parent, {Path(os.path.abspath(source)): blob_id(file.content)}
    else:
        sheet = documents.sheet_of_objects("the cases", "row", enumerate(_listed(source), 1))
        folder, read = Path(), {}
    if not sheet.records:
        raise InputError(f"There are no cases in {sheet.source}. Add at least one.")
    references = References(folder, files)
    routes = _routes(sheet, rules)
    cases = _cases(sheet, routes, references)
    _settle_metadata(cases, sheet.tabular)
    _build_evaluators(cases, sheet)
    settle_names(
        cases,
        lambda index: sheet.place(sheet.records[index][0]),
        ", or pass name_col=None to name the cases by their inputs",
    )
    return Loaded(CaseSet(cases, read | references.files), sheet, list(routes.values()))


def read_sheet(file: File, known: Collection[str]) -> Sheet:
    match file.path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            return read_delimited(file, known)
        case ".xlsx" | ".xlsm":
            from oryxeval.cases.workbook import read_workbook

            return read_workbook(file, known)
        case ".json":
            return documents.read_json(file)
        case ".jsonl" | ".ndjson":
            return documents.read_json_lines(file)
        case ".yaml" | ".yml":
            return documents.read_yaml(file)
    raise InputError(
        f"Cannot read {file.path}. Save it as .csv, .tsv, .xlsx, .json, .jsonl or .yaml."
    )


def _is_frame(rows: Any) -> bool:
    return hasattr(rows, "notna") and hasattr(rows, "columns")


def _listed(rows: Any) -> list[Any]:
    if _is_frame(rows):
        rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
    if hasattr(rows, "cases") and hasattr(rows, "evaluators"):
        raise InputError("This is a pydantic-evals Dataset. Pass it as dataset=, not as cases=.")
    if isinstance(rows, Mapping | bytes) or not isinstance(rows, Iterable):
        raise InputError(f"Cases must be a path or a list, not {brief(rows)}.")
    return list(rows)


def _routes(sheet: Sheet, rules: Rules) -> dict[Header, Route]:
    headers: dict[Header, int] = {}
    for number, header, _ in sheet.records[:1] if sheet.tabular else sheet.records:
        headers.setdefault(header, number)
    written = {fold(str(column)): column for header in headers for column in header}
    columns = {fold(rules.rename.get(column, column)) for column in written}
    name_col = rules.name_col and fold(rules.rename.get(fold(rules.name_col), rules.name_col))
    asked = [old for old, new in rules.rename.items() if not {old, fold(new)} & written.keys()]
    if name_col == "name" and "name" not in columns and "id" not in rules.spellings:
        name_col = "id"
    elif name_col and name_col != "name" and name_col not in columns:
        asked.append(name_col)
    if asked:
        found = ", ".join(map(brief, written.values()))
        raise InputError(f"There is no column {asked[0]!r} in {sheet.source}, only {found}.")
    routes = {}
    for header, number in headers.items():
        try:
            routes[header] = Route(header, rules, sheet.tabular, name_col)
        except CellError as error:
            raise error.at(sheet.source if sheet.tabular else sheet.place(number)) from None
    return routes


def _cases(sheet: Sheet, routes: dict[Header, Route], references: References) -> list[Case]:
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


def _settle_metadata(cases: list[Case], tabular: bool) -> None:
    """Give metadata the same values in every form of file."""
    described = [case.metadata for case in cases if case.metadata]
    if not tabular:
        for name in FLAGS:
            if any(name in metadata for metadata in described):
                for case in cases:
                    case.metadata = {name: False} | (case.metadata or {})
        for case in cases:
            case.metadata = case.metadata and dict(sorted(case.metadata.items(), key=_key_text))
        return
    # As text, "false" would count as true in an evaluator.
    for column in described[0].keys() - FLAGS if described else ():
        cells = {metadata[column] for metadata in described} - {None}
        if all(cell.strip().lower() in ("true", "false") for cell in cells):
            truths = {cell: flag(cell, column) for cell in cells}
            for metadata in described:
                metadata[column] = truths.get(metadata[column])


def _key_text(item: tuple[Any, Any]) -> str:
    return str(item[0])


def _build_evaluators(cases: list[Case], sheet: Sheet) -> None:
    """Make the evaluators that a pydantic-evals dataset file names. Each case gets the file's."""
    if sheet.tabular or not (sheet.evaluators or any(case.evaluators for case in cases)):
        return
    from pydantic_evals import Dataset

    def build(specs: Any, place: str) -> tuple[Any, ...]:
        if all(hasattr(spec, "evaluate") or callable(spec) for spec in specs):
            return tuple(specs)
        try:
            data = {"name": "cases", "cases": [], "evaluators": specs}
            return tuple(Dataset[Any, Any, Any].from_dict(data).evaluators)
        except (ValueError, ExceptionGroup):
            raise InputError(
                f"{place}: {brief(specs)} is not a list of built-in evaluators. For your own, use "
                "pydantic_evals.Dataset.from_file(..., custom_evaluator_types=...) and dataset=."
            ) from None

    shared = build(list(listed(sheet.evaluators)), sheet.source)
    for case, (number, _, _) in zip(cases, sheet.records, strict=True):
        case.evaluators = build(list(case.evaluators), sheet.place(number)) + shared


def _checked(item: Any, number: int) -> Case:
    if not isinstance(item, Case):
        if isinstance(item, Mapping) or not hasattr(item, "expected_output"):
            raise InputError(
                f"Case {number} is {brief(item)}. Give all cases as dicts, such as "
                "{'input': ..., 'expected': ...}, or all as pydantic_evals.Case objects."
            )
        item = Case.of(item)
    case: Case = item
    if isinstance(metadata := case.metadata, dict):
        for name in FLAGS:
            if not isinstance(metadata.get(name, False), bool):
                try:
                    metadata = metadata | {name: flag(metadata[name], name)}
                except CellError as error:
                    raise error.at(f"Case {number}") from None
                case = replace(case, metadata=metadata)
    return case
