"""The one way in: a file of any format, or results in Python, to runs."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from oryxeval.cases.files import FileContent
from oryxeval.cases.readers import read_sheet, sheet_of_python
from oryxeval.cases.sheet import ReadOptions, Sheet, fold
from oryxeval.importing.columns import KNOWN
from oryxeval.importing.inspect_log import is_inspect_log, read_inspect_archive, read_inspect_json
from oryxeval.importing.options import ImportOptions, adjust, adjust_log
from oryxeval.importing.promptfoo_output import is_promptfoo_output, read_promptfoo_output
from oryxeval.importing.report import is_report, read_report
from oryxeval.importing.runs import ImportedRun
from oryxeval.importing.table import read_table
from oryxstore.errors import InputError

_PROMPTFOO_CSV = re.compile(rb"[^\n]*,Status,Score,Named Scores,")


def read_runs(source: Any, options: ImportOptions) -> list[ImportedRun]:
    """`source` is a path, a pydantic-evals report, or rows as `load_cases` takes them."""
    if isinstance(source, str | os.PathLike):
        name, found = str(source), _read_file(Path(source), options)
    elif is_report(source):
        name, found = "the report", read_report(source)
    else:
        name = "the table"
        found = sheet_of_python(source, ReadOptions())._replace(source=name)
    runs = read_table(found, options) if isinstance(found, Sheet) else [adjust_log(found, options)]
    adjust(name, runs, options)
    return runs


def _read_file(path: Path, options: ImportOptions) -> ImportedRun | Sheet:
    """Another tool's run, or else the rows of a table."""
    if path.suffix.lower() == ".eval":
        return read_inspect_archive(path)
    file = FileContent.read(path)
    document = _document(file)
    if is_inspect_log(document):
        return read_inspect_json(path, document)
    if is_promptfoo_output(document):
        return read_promptfoo_output(path, document)
    if _PROMPTFOO_CSV.match(file.content):
        raise InputError(
            f"{path} is promptfoo's CSV, which rounds scores and has no usage or date. Write JSON, "
            "with `promptfoo export eval ID --output results.json`, and import that."
        )
    named = (*options.inputs, *options.scores, *options.rename)
    sheet = read_sheet(file, ReadOptions(known={*KNOWN, *map(fold, named)}))
    if sheet.records and {"promptIdx", "testCase"} <= set(sheet.records[0][1]):
        results = [dict(zip(header, values, strict=True)) for _, header, values in sheet.records]
        return read_promptfoo_output(path, {"results": {"results": results}})
    return sheet


def _document(file: FileContent) -> Any:
    """A JSON file's content. If that is malformed, `read_sheet` goes on to say where."""
    suffixes = [suffix.lower() for suffix in file.path.suffixes[-2:]]
    if suffixes == [".json", ".gz"]:
        file = file.gunzipped()
    elif suffixes[-1:] != [".json"]:
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(file.content)
    return None
