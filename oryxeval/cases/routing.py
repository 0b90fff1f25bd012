"""The one step that decides what each column is, whatever form the file has.

Each column has a *target*: `name`, `inputs`, `expected` or `metadata`, or one field of the last
three, written `inputs.question`. Rows with the same columns share one `Route`, so the deciding
is done once for a table and only the copying is done for each row.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from oryxeval.cases.case import FLAGS, PlainCase
from oryxeval.cases.declared_types import DeclaredType, missing, misspelling
from oryxeval.cases.headers import is_answer_name
from oryxeval.cases.sheet import CellError, Header, brief, fold
from oryxeval.cases.words import FLAG_WORDS
from oryxstore.errors import InputError
from oryxstore.lists import listed

PARTS = {
    "input": "inputs",
    "inputs": "inputs",
    "expected": "expected",
    "expected_output": "expected",
    "metadata": "metadata",
}


def flag(value: Any, column: str) -> bool:
    """A cell as a bool. An empty one is false, and an unreadable one is an error."""
    if value is None or value != value or not str(value).strip():
        return False
    if (found := FLAG_WORDS.get(str(value).strip().lower())) is None:
        raise CellError(column, f"{brief(value)} is not a flag. Write true, false or nothing.")
    return found


class ColumnOptions:
    """What the caller of `load_cases` said about the columns."""

    def __init__(
        self,
        inputs: Any = None,
        expected: Any = None,
        name_col: str | None = "name",
        rename: Mapping[str, str] | None = None,
    ) -> None:
        self.name_col = name_col
        self.rename = {fold(old): new for old, new in (rename or {}).items()}
        self.inputs: DeclaredType | None = None
        self.fields: dict[str, bool] = {}
        """The declared input fields, and whether each is required."""
        self.bare = isinstance(inputs, str)
        """The inputs are one column's value, with no dict around it."""
        if isinstance(inputs, str | list | tuple):
            self.fields = dict.fromkeys([inputs] if isinstance(inputs, str) else inputs, True)
            if not self.fields or not all(isinstance(field, str) for field in self.fields):
                raise InputError("inputs= takes a type, a column name or a list of column names.")
        elif inputs is not None:
            self.inputs = DeclaredType(inputs, "inputs")
            self.fields = self.inputs.fields
        self.spellings = (
            self.inputs.spellings if self.inputs else {fold(name): name for name in self.fields}
        )
        self.expected: DeclaredType | None = None
        if isinstance(expected, str):
            self.rename[fold(expected)] = "expected"
        elif expected is not None:
            self.expected = DeclaredType(expected, "expected")

    @property
    def known(self) -> set[str]:
        """Folded names that mark a row as the header."""
        return {fold(self.name_col or "name"), "id", *PARTS, *FLAGS, *self.spellings, *self.rename}


def refuse_answer_among(inputs: Sequence[str]) -> None:
    """Refuse guessed inputs if one is named like the answer, which the function would be given."""
    answers = [column for column in inputs if is_answer_name(column)]
    others = [column for column in inputs if column not in answers]
    if answers and len(inputs) > 1:
        raise CellError(
            answers[0],
            "this looks like the answer, and would be given to the function. Which column is "
            f"which? Say so with load_cases(..., inputs={others or answers[1:]!r}, "
            f"expected={answers[0]!r}), or, if it is an input, list it in inputs=.",
        )


def refuse_answer_inside(column: str, value: Any) -> None:
    """Refuse an input with a field named like the answer, as in `{"item": {"answer": ...}}`."""
    if isinstance(value, dict) and (answer := next(filter(is_answer_name, value), None)):
        raise CellError(
            column,
            f"its field {answer!r} looks like the answer, and would be given to the function. "
            f"Move it out to a key named 'expected', or, if it is an input, pass "
            f"inputs={[column]!r} with any other inputs.",
        )


class Route:
    """Where each column of one header goes."""

    def __init__(
        self, header: Header, options: ColumnOptions, tabular: bool, name_col: str | None
    ) -> None:
        self.header = header
        self._options = options
        self._tabular = tabular
        names = [self._spelling(column) for column in header]
        folded = [fold(name) for name in names]
        self.name = folded.index(name_col) if name_col in folded else None
        nested = any(PARTS.get(name.partition(".")[0]) == "inputs" for name in folded)
        self._rest = "metadata" if nested or options.fields else "inputs"
        self.targets: dict[str, int] = {}
        for index, name in enumerate(names):
            if index == self.name and folded[index] not in options.spellings:
                continue
            target = self._target(name)
            if self.targets.setdefault(target, index) != index:
                first = header[self.targets[target]]
                raise CellError(header[index], f"it and {first!r} both give {target}. Keep one.")
        self._inputs, self._input_fields = self._part("inputs")
        self._expected, self._expected_fields = self._part("expected")
        self._metadata, self._metadata_fields = self._part("metadata")
        self._evaluators = self.targets.get("evaluators")
        self._check_spelling(names)
        self._check_inputs()

    def case(self, values: Sequence[Any]) -> PlainCase:
        """The row's case: unnamed if it gives no name, and with its evaluators as written."""
        return PlainCase(
            "" if self.name is None else self.name_of(values),
            self._inputs_of(values),
            self._expected_of(values),
            self._metadata_of(values),
            () if self._evaluators is None else tuple(listed(values[self._evaluators])),
        )

    def name_of(self, values: Sequence[Any]) -> str:
        value = None if self.name is None else values[self.name]
        return "" if value is None else str(value).strip()

    @property
    def input_columns(self) -> list[int]:
        """The position of each column that holds inputs."""
        whole = [] if self._inputs is None else [self._inputs]
        return whole or sorted(index for _, index in self._input_fields)

    @property
    def has_expected(self) -> bool:
        return self._expected is not None or bool(self._expected_fields)

    @property
    def guesses_inputs(self) -> bool:
        """Whether the inputs are simply every column that has no other meaning."""
        return self._rest == "inputs"

    def _spelling(self, column: object) -> str:
        """A column's name after renaming. In a table, `Customer Tier` becomes `customer_tier`."""
        if not isinstance(column, str):
            raise CellError(None, f"the key {brief(column)} is not text. Put quotes around it.")
        if fold(column) in self._options.rename:
            return self._options.rename[fold(column)]
        if not self._tabular:
            return column
        return "_".join((column if column[0].islower() else column.lower()).split())

    def _target(self, name: str) -> str:
        """Where a column goes, such as `expected` or `inputs.question`."""
        options, folded = self._options, fold(name)
        head, dot, field = name.partition(".")
        if folded in options.spellings:
            return f"inputs.{options.spellings[folded]}"
        if part := PARTS.get(fold(head)):
            if not dot:
                return "metadata.metadata" if part == "metadata" and self._tabular else part
            typed = options.expected.spellings if options.expected else {}
            spellings = {"inputs": options.spellings, "expected": typed}.get(part, {})
            return f"{part}.{spellings.get(fold(field), field)}"
        if folded in FLAGS:
            return f"metadata.{folded}"
        if name == "evaluators" and not self._tabular:
            return name
        return f"{'metadata' if folded.startswith('expect_') else self._rest}.{name}"

    def _part(self, part: str) -> tuple[int | None, list[tuple[str, int]]]:
        """The column that gives the whole part, and those that give its fields."""
        whole = self.targets.get(part)
        # A fixed order, so that moving a column changes no key.
        declared = [f"inputs.{field}" for field in self._options.fields]
        ordered = dict.fromkeys([*declared, *sorted(self.targets)])
        fields = [
            (target.partition(".")[2], self.targets[target])
            for target in ordered
            if target in self.targets and target.startswith(f"{part}.")
        ]
        if whole is not None and fields and part != "metadata":
            other = self.header[fields[0][1]]
            raise CellError(other, f"{self.header[whole]!r} already gives all of {part}. Keep one.")
        return whole, fields

    def _check_spelling(self, names: list[str]) -> None:
        """Refuse a misspelt column: it would pass for metadata, and its field keep its default."""
        options = self._options
        meant = {fold(name) for name in [*options.spellings, *options.rename.values(), *FLAGS]}
        spare = {
            names[index]: self.header[index]
            for target, index in self.targets.items()
            if target == f"{self._rest}.{names[index]}" and fold(names[index]) not in meant
        }
        absent = [name for name in FLAGS if f"metadata.{name}" not in self.targets]
        if not self.has_expected:
            absent.append("expected")
        if self._inputs is None:
            absent += [field for field in options.fields if f"inputs.{field}" not in self.targets]
        if slip := misspelling(spare, absent):
            column, name = spare[slip[0]], slip[1]
            raise CellError(
                column,
                f"this looks like a slip for {name!r}, which is missing. Correct it, or, if it is "
                f"something else, pass rename={{{column!r}: '{self._rest}.{slip[0]}'}}.",
                self._missing(name),
            )
        for declared, fields in (
            (options.inputs, self._input_fields),
            (options.expected, self._expected_fields),
        ):
            for field, index in fields:
                if declared and declared.fields and field not in declared.fields:
                    known = ", ".join(declared.fields)
                    raise CellError(
                        self.header[index], f"the fields of {declared.name} are {known}."
                    )

    def _check_inputs(self) -> None:
        """Refuse a header that lacks a required input."""
        if self._inputs is not None and (self._options.inputs or not self._options.fields):
            return
        columns = ", ".join(map(brief, self.header))
        for field, required in self._options.fields.items():
            if required and f"inputs.{field}" not in self.targets:
                raise CellError(
                    None,
                    f"there is no {field!r} among {columns}. Add it, or pass "
                    f"rename={{'its name in the file': {field!r}}}.",
                    self._missing(field),
                )
        if not self._input_fields:
            wanted = " or ".join(map(repr, self._options.fields or ["input"]))
            raise CellError(None, f"none of {columns} holds the inputs. Add {wanted}.")

    def _missing(self, field: str) -> list[Any] | None:
        declared = self._options.inputs
        return missing(field, self.header) if declared and field in declared.fields else None

    def _inputs_of(self, values: Sequence[Any]) -> Any:
        declared = self._options.inputs
        if self._inputs is not None:
            value = values[self._inputs]
            return declared.from_value(value, self.header[self._inputs]) if declared else value
        if self._options.bare:
            return values[self._input_fields[0][1]]
        cells = {field: values[index] for field, index in self._input_fields}
        return declared.from_cells(cells, self._tabular) if declared else cells

    def _expected_of(self, values: Sequence[Any]) -> Any:
        declared = self._options.expected
        if self._expected is not None:
            value = self._given(values[self._expected])
            if declared and value is not None:
                return declared.from_value(value, self.header[self._expected])
            return value
        if not self._expected_fields:
            return None
        given = {field: self._given(values[index]) for field, index in self._expected_fields}
        if all(value is None for value in given.values()):
            return None
        if not declared:
            return given
        cells = {field: cell or "" for field, cell in given.items()} if self._tabular else given
        return declared.from_cells(cells, self._tabular, "expected.")

    def _metadata_of(self, values: Sequence[Any]) -> dict[str, Any] | None:
        if self._metadata is None and not self._metadata_fields:
            return None
        metadata = {field: self._given(values[index]) for field, index in self._metadata_fields}
        if self._metadata is not None and (whole := values[self._metadata]) is not None:
            whole = whole if isinstance(whole, dict) else {"metadata": whole}
            if twice := whole.keys() & metadata.keys():
                raise CellError(min(twice), "this is also a key of 'metadata'. Keep one.")
            metadata = whole | metadata
        for name in FLAGS:
            if name in metadata:
                metadata[name] = flag(metadata[name], name)
        return metadata or None

    def _given(self, value: Any) -> Any:
        """A cell without the spaces around it, which would make a right answer wrong."""
        if not self._tabular or type(value) is not str:
            return value
        return (value if "\n" in value else value.strip()) or None
