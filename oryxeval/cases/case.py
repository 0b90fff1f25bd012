"""`PlainCase`, which the engine reads, and `CaseSet`, which `load_cases` gives to users."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload
from weakref import ref

if TYPE_CHECKING:
    import pydantic_evals

EvalsCase: TypeAlias = "pydantic_evals.Case[Any, Any, Any]"

FLAGS = ("holdout", "synthetic")
"""Metadata that oryx acts on. Where present, they are bools."""


@dataclass(slots=True)
class PlainCase:
    """The fields of a `pydantic_evals.Case`, without the cost of importing it."""

    name: str
    inputs: Any
    expected_output: Any = None
    metadata: dict[str, Any] | None = None
    evaluators: tuple[Any, ...] = ()

    @classmethod
    def of(cls, item: EvalsCase) -> "PlainCase":
        return cls(
            item.name or "",
            item.inputs,
            item.expected_output,
            item.metadata,
            tuple(item.evaluators),
        )


_handed_out: dict[int, tuple[object, dict[Path, str]]] = {}
"""The files behind each item that a `CaseSet` made, for as long as the item lives."""


def files_behind(items: Iterable[object]) -> dict[Path, str]:
    """The files that these cases were loaded from, also after `list(cases)` lost the `CaseSet`."""
    found = (_handed_out[id(item)][1] for item in items if id(item) in _handed_out)
    distinct = {id(files): files for files in found}
    return {path: blob for files in distinct.values() for path, blob in files.items()}


class CaseSet(Sequence[EvalsCase]):
    """A sequence of `pydantic_evals.Case` objects, each made when it is first asked for."""

    def __init__(
        self, cases: Iterable["PlainCase | EvalsCase"], files: Mapping[Path, str] = {}
    ) -> None:
        self._cases = list(cases)
        self.files = dict(files)
        """The case file, then the files that its `@` references name, with blob ids as loaded."""

    @property
    def rows(self) -> list[PlainCase]:
        """The cases in plain form, with any changes made to the items handed out."""
        return [case if isinstance(case, PlainCase) else PlainCase.of(case) for case in self._cases]

    def __len__(self) -> int:
        return len(self._cases)

    @overload
    def __getitem__(self, index: int) -> EvalsCase: ...
    @overload
    def __getitem__(self, index: slice) -> "CaseSet": ...
    def __getitem__(self, index: int | slice) -> "EvalsCase | CaseSet":
        if isinstance(index, slice):
            return CaseSet(self._cases[index], self.files)
        case = self._cases[index]
        if isinstance(case, PlainCase):
            import pydantic_evals

            case = self._cases[index] = pydantic_evals.Case(
                name=case.name,
                inputs=case.inputs,
                expected_output=case.expected_output,
                metadata=case.metadata,
                evaluators=case.evaluators,
            )
            _handed_out[id(case)] = ref(case, partial(_handed_out.pop, id(case))), self.files
        return case

    def __add__(self, other: Iterable[EvalsCase]) -> "CaseSet":
        more = other if isinstance(other, CaseSet) else CaseSet(other)
        return CaseSet(self._cases + more._cases, self.files | more.files)

    def __radd__(self, other: Iterable[EvalsCase]) -> "CaseSet":
        return CaseSet(other) + self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CaseSet | list):
            return NotImplemented
        return self.rows == other.rows if isinstance(other, CaseSet) else list(self) == other

    def __repr__(self) -> str:
        source = f" from {next(iter(self.files)).name}" if self.files else ""
        return f"<{len(self):,} cases{source}>"
