"""promptfoo's tests, from its YAML or its CSV, as rows that route like any others.

`vars` become the inputs. Each assertion is kept in the metadata: under `assert` if the evaluator
`assertions` runs it, and under `assert_not_run`, with a warning, if it does not.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from oryxeval.cases.case import FLAGS
from oryxeval.cases.headers import ANSWER_NAMES
from oryxeval.cases.routing import ColumnOptions, refuse_answer_among
from oryxeval.cases.sheet import CellError, Sheet, brief, fold
from oryxstore.lists import listed

Fields = dict[str, Any]


def _parsed(text: str) -> Any:
    """The JSON in the text, or `...` if it is none."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return ...


def _equals(text: str, value: Any) -> bool:
    return bool(_parsed(text) == value if isinstance(value, dict | list) else text == str(value))


def _parts(value: Any) -> list[str]:
    parts = [part.strip() for part in value.split(",")] if isinstance(value, str) else listed(value)
    return list(map(str, parts))


_CHECKS: dict[str, Callable[[str, Any], bool]] = {
    "equals": _equals,
    "contains": lambda text, value: str(value) in text,
    "icontains": lambda text, value: str(value).lower() in text.lower(),
    "contains-any": lambda text, value: any(part in text for part in _parts(value)),
    "contains-all": lambda text, value: all(part in text for part in _parts(value)),
    "icontains-any": lambda text, value: any(p.lower() in text.lower() for p in _parts(value)),
    "icontains-all": lambda text, value: all(p.lower() in text.lower() for p in _parts(value)),
    "starts-with": lambda text, value: text.startswith(str(value)),
    "regex": lambda text, value: bool(re.search(str(value), text)),
    "is-json": lambda text, _: _parsed(text) is not ...,
}
# In CSV, a cell that starts with none of these, such as "Note: closed", is the answer itself.
_OTHER_TYPES = (
    r"javascript|python|ruby|fn|eval|grade|webhook|similar|levenshtein|latency|cost|bleu|gleu|pi"
    r"|meteor|moderation|classifier|factuality|guardrails|g-eval|finish-reason|word-count"
    r"|perplexity(?:-score)?|select-best|max-score|[a-z]+-rubric|[a-z]+-relevance"
    r"|(?:is|contains|context|model-graded|rouge|trace|tool-call)-[a-z0-9-]+"
)
_TYPED_CELL = re.compile(
    rf"((?:not-)?(?:{'|'.join(_CHECKS)}|{_OTHER_TYPES}))(?:\([\d.]+\))?(?::(.*))?", re.DOTALL
)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def assertions(ctx: Any) -> bool:
    """The evaluator of a promptfoo test: whether the output passes all its assertions."""
    output = ctx.output
    if hasattr(output, "model_dump"):
        output = output.model_dump(mode="json")
    text = (
        output
        if isinstance(output, str)
        else json.dumps(output, ensure_ascii=False, separators=(",", ":"))
    )
    return all(
        _CHECKS[each["type"].removeprefix("not-")](text, each.get("value"))
        != each["type"].startswith("not-")
        for each in ctx.metadata["assert"]
    )


def is_promptfoo(sheet: Sheet, options: ColumnOptions) -> bool:
    """Whether the rows are promptfoo's, and the caller has not said how else to read them."""
    header = sheet.records[0][1]
    if sheet.tabular:
        marks = {column for column in header if column.startswith(("__expected", "__metadata:"))}
    elif {"input", "inputs"} & set(header):
        return False
    else:
        kinds = {"vars": dict, "assert": list}
        marks = {
            key
            for _, keys, values in sheet.records[:100]
            for key, value in zip(keys, values, strict=True)
            if type(value) is kinds.get(key)
        }
    return bool(marks) and options.known.isdisjoint(map(fold, marks))


def translate(sheet: Sheet, options: ColumnOptions) -> Sheet:
    """The same tests under oryx's column names, with a warning that counts what is not run."""
    outer = dict(sheet.outer or {})
    defaults = outer.pop("defaultTest", None) or {}
    not_run: Counter[str] = Counter()
    if not isinstance(defaults, dict):
        not_run[f"defaultTest {brief(defaults)}"], defaults = len(sheet.records), {}
    if scenarios := outer.pop("scenarios", None):
        not_run["scenarios"] = len(listed(scenarios))
    records = []
    for number, header, values in sheet.records:
        test = dict(zip(header, values, strict=True))
        with sheet.blaming(number):
            test = _of_csv(test) if sheet.tabular else _merged(defaults, test)
            row = _row(test, options, not_run)
        records.append((number, tuple(row), tuple(row.values())))
    sheet = sheet._replace(records=list(records), tabular=False, outer=outer)
    if not not_run:
        return sheet
    counts = ", ".join(f"{name} ({count:,})" for name, count in not_run.most_common())
    return sheet.warn(
        f"oryx does not run these parts of the promptfoo tests: {counts}. Such assertions are "
        "in each case's metadata['assert_not_run'], for an evaluator of your own."
    )


def _of_csv(cells: dict[str, str]) -> Fields:
    """A row of promptfoo's CSV, in the form that its YAML has."""
    test: Fields = {"vars": {}, "assert": [], "metadata": {}}
    for column, cell in cells.items():
        if not column.startswith("__"):
            test["metadata" if fold(column) in FLAGS else "vars"][column] = cell
        elif not cell.strip():
            continue
        elif column.startswith("__expected"):
            test["assert"].append(_assertion_of_cell(cell.strip()))
        elif column.startswith("__metadata:"):
            name = column.partition(":")[2]
            test["metadata"][name.removesuffix("[]")] = _parts(cell) if "[]" in name else cell
        else:
            test[column[2:]] = cell
    return test


def _assertion_of_cell(cell: str) -> Fields:
    if cell.startswith("file://"):
        return {"type": "file", "value": cell}
    if not (typed := _TYPED_CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    return {"type": typed[1]} | ({"value": typed[2].strip()} if typed[2] else {})


def _merged(defaults: Fields, test: Fields) -> Fields:
    """A test with what `defaultTest` gives to all of them."""
    merged = defaults | test
    for key in ("vars", "metadata", "options"):
        parts = [each.get(key) or {} for each in (defaults, test)]
        if not all(isinstance(part, dict) for part in parts):
            raise CellError(key, f"{brief(merged[key])} must be written out here as named values.")
        merged[key] = parts[0] | parts[1]
    return merged | {"assert": [*listed(defaults.get("assert")), *listed(test.get("assert"))]}


def _row(test: Fields, options: ColumnOptions, not_run: Counter[str]) -> Fields:
    """One test as a row. Adds what cannot be run to `not_run`."""
    variables, written, metadata = test.pop("vars"), test.pop("assert"), test.pop("metadata")
    settings = {key: value for key, value in test.items() if value}
    not_run.update(
        f"the setting {brief(key)}" for key in settings.keys() - {"description", "metric"}
    )
    # These change what an assertion sees, or how many must pass.
    altered = "threshold" in settings or "transform" in settings.get("options", ())
    run: list[Fields] = []
    left: list[Fields] = []
    for each in (_filled_in(each, variables) for each in written):
        (left if altered or not _can_run(each) else run).append(each)
    not_run.update(f"{brief(each.get('type') or each)} assertions" for each in left)
    row = _inputs(variables, written, options, not_run)
    answers = [each["value"] for each in run if each["type"] == "equals"]
    answers += [row["metadata.expected"]] if "metadata.expected" in row else []
    if answers and "expected" not in options.rename.values():
        row["expected"] = answers[0]
    kept = {key: value for key, value in (("assert", run), ("assert_not_run", left)) if value}
    return row | {"metadata": metadata | settings | kept, "evaluators": [assertions] if run else []}


def _inputs(
    variables: Fields, written: list[Any], options: ColumnOptions, not_run: Counter[str]
) -> Fields:
    """A column for each variable: an input, unless it holds the answer or others are the inputs."""
    quoted = set(_VARIABLE.findall(str(written)))
    row, guessed = {}, []
    for name, value in variables.items():
        folded = fold(str(name))
        is_answer = folded.startswith("expect") or (folded in ANSWER_NAMES and name in quoted)
        if folded in options.rename:
            column = name
        elif folded in options.spellings:
            column = f"inputs.{name}"
        elif options.fields or is_answer:
            column = f"metadata.{name}"
        else:
            column = f"inputs.{name}"
            guessed.append(str(name))
        if isinstance(value, list) and value and isinstance(value[0], str):
            not_run["one test for each item of a list in vars"] += 1
        row[column] = _with_reference(value, column)
    if "expected" not in options.rename.values():
        refuse_answer_among(guessed)
    return row


def _with_reference(value: Any, column: str) -> Any:
    """promptfoo's `file://a.md` is our `@a.md`."""
    if not (isinstance(value, str) and value.startswith("file://")):
        return value
    if re.search(r"\.(py|[cm]?js|ts)(:\w+)?$|\*", value):
        raise CellError(column, f"{brief(value)} is code or a pattern. Write its values here.")
    path = value.removeprefix("file://")
    return f"@{path}" if path.startswith("/") else f"@./{path}"


def _filled_in(assertion: Any, variables: Fields) -> Fields:
    """The assertion with each `{{name}}` in its value replaced by that variable."""

    def fill(value: Any) -> Any:
        if isinstance(value, list):
            return [fill(item) if isinstance(item, str) else item for item in value]
        if not isinstance(value, str):
            return value
        return _VARIABLE.sub(lambda found: text_of(variables.get(found[1]), found[0]), value)

    def text_of(value: Any, otherwise: str) -> str:
        return str(value) if type(value) in (str, int) else otherwise

    if not isinstance(assertion, dict):
        raise CellError("assert", f"{brief(assertion)} needs a type, such as {{type: equals}}.")
    return assertion | {"value": fill(assertion["value"])} if "value" in assertion else assertion


def _can_run(assertion: Fields) -> bool:
    kind, value = str(assertion.get("type")).removeprefix("not-"), assertion.get("value")
    if kind not in _CHECKS or assertion.keys() - {"type", "value", "metric"}:
        return False
    if kind == "is-json" or value is None:
        return kind == "is-json" and value is None  # its value would be a schema
    if isinstance(value, bool) or re.search(r"\{\{|\{%|file://", str(value)):
        return False
    if kind == "regex":
        try:
            re.compile(str(value))
        except re.error:  # it is in JavaScript's dialect
            return False
    return True
