"""The one way in: a file of any format, or rows in Python, to a `Sheet`."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from oryxeval.cases.columnar import is_columnar, read_parquet, sheet_of_columns
from oryxeval.cases.delimited import read_csv
from oryxeval.cases.documents import read_json, read_json_lines, read_yaml, sheet_of_objects
from oryxeval.cases.files import FileContent
from oryxeval.cases.sheet import ReadOptions, Sheet, brief
from oryxstore.errors import InputError

# For each suffix: its reader, and the option that applies to it besides `encoding`.
_TEXT_FORMATS: dict[str, tuple[Callable[[str, str, ReadOptions], Sheet], str]] = {
    ".csv": (read_csv, "columns"),
    ".txt": (read_csv, "columns"),
    ".tsv": (partial(read_csv, usual="\t"), "columns"),
    ".json": (read_json, "at"),
    ".jsonl": (read_json_lines, "at"),
    ".ndjson": (read_json_lines, "at"),
    ".yaml": (read_yaml, "at"),
    ".yml": (read_yaml, "at"),
}


def read_sheet(file: FileContent, options: ReadOptions) -> Sheet:
    """The rows of a file, whose suffix tells its format."""
    source, suffix = str(file.path), file.path.suffix.lower()
    if suffix == ".gz":
        file, suffix = file.gunzipped(), file.path.with_suffix("").suffix.lower()
    if suffix in _TEXT_FORMATS:
        read, applicable = _TEXT_FORMATS[suffix]
        _refuse_other_options(source, options, "encoding", applicable)
        text, warnings = file.decode(options.encoding)
        return read(source, text, options).warn(*warnings)
    if suffix in (".xlsx", ".xlsm"):
        from oryxeval.cases.workbook import read_workbook  # loads openpyxl

        _refuse_other_options(source, options, "sheet", "columns")
        return read_workbook(file, options)
    if suffix == ".parquet":
        _refuse_other_options(source, options)
        return read_parquet(file)
    raise InputError(
        f"Cannot read {source}. Save it as .csv, .tsv, .xlsx, .parquet, .json, .jsonl or .yaml."
    )


def sheet_of_python(rows: Any, options: ReadOptions) -> Sheet:
    """The rows of a list of dicts, a dict of columns, a DataFrame or an Arrow table."""
    _refuse_other_options("cases that are given in Python", options)
    if is_columnar(rows):
        return sheet_of_columns("the cases", rows)
    return sheet_of_objects("the cases", "row", enumerate(as_list(rows), 1))


def as_list(rows: Any) -> list[Any]:
    """`list(rows)`, with a clear error for what is iterable but holds no rows."""
    if hasattr(rows, "cases") and hasattr(rows, "evaluators"):
        raise InputError("This is a pydantic-evals Dataset. Pass it as dataset=, not as cases=.")
    if isinstance(rows, Mapping) and rows and hasattr(rows, "column_names"):
        raise InputError(f"This dataset has splits. Choose one, as in dataset[{min(rows)!r}].")
    if isinstance(rows, Mapping | bytes) or not isinstance(rows, Iterable):
        raise InputError(f"Cases must be a path, a list or a dict of columns, not {brief(rows)}.")
    return list(rows)


def _refuse_other_options(source: str, options: ReadOptions, *applicable: str) -> None:
    for name, value in options._asdict().items():
        if value is not None and name not in ("known", *applicable):
            raise InputError(f"{name}= does not apply to {source}. Leave it out.")
