"""Cases made ready to run: keyed, and able to hand out copies of their values."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from oryxeval.cases.case import FLAGS, PlainCase
from oryxeval.cases.words import FLAG_WORDS
from oryxstore import records
from oryxstore.errors import InputError
from oryxstore.keys import Key, digest
from oryxstore.media import MediaCollector
from oryxstore.secrets import hide
from oryxstore.values import UnstorableError, encode, from_json

Encoded = tuple[str, str | None]
_SCALARS = frozenset({str, int, float, bool, type(None)})
_NOTHING: Encoded = ("null", None)


class Item(NamedTuple):
    case: PlainCase
    record: records.Case
    encoded: tuple[Encoded, Encoded, Encoded]

    # Code that edits what it is given must not change what later calls see.
    def inputs(self) -> Any:
        return _copy(self.case.inputs, self.encoded[0])

    def expected(self) -> Any:
        return _copy(self.case.expected_output, self.encoded[1])

    def metadata(self) -> Any:
        return _copy(self.case.metadata, self.encoded[2])


def _copy(value: Any, encoded: Encoded) -> Any:
    text, shape = encoded
    if shape:
        return value.model_copy() if _is_flat_model(value) else deepcopy(value)
    if text[0] not in "[{":
        return value
    return value.copy() if text.count("{") + text.count("[") == 1 else from_json(text)


def _is_flat_model(value: Any) -> bool:
    """A pydantic model that holds nothing mutable, for which a deep copy would only be slower."""
    return (
        hasattr(value, "__pydantic_private__")
        and not (value.__pydantic_private__ or value.__pydantic_extra__)
        and _SCALARS.issuperset(map(type, vars(value).values()))
    )


def is_held_out(case: PlainCase) -> bool:
    flag = _fields(case.metadata).get("holdout")
    return bool(FLAG_WORDS.get(flag.strip().lower()) if isinstance(flag, str) else flag)


def prepare(cases: Sequence[PlainCase]) -> list[Item]:
    seen: Counter[Encoded] = Counter()
    truths: dict[tuple[Encoded, Encoded], tuple[Key, str | None, str | None]] = {}
    items, media = [], MediaCollector()
    for case in cases:
        try:
            inputs = encode(case.inputs, "inputs", modules=False, media=media)
            expected = encode(case.expected_output, "expected", modules=False, media=media)
            metadata = encode(case.metadata or None, "metadata", modules=False, media=media)
        except UnstorableError as error:
            raise InputError(f"Case {case.name!r}: {error}") from None
        if (expected, metadata) not in truths:
            truths[expected, metadata] = (
                digest(*expected, *_unflagged(case.metadata, media)),
                None if expected == _NOTHING else hide(expected[0]),
                None if metadata == _NOTHING else hide(metadata[0]),
            )
        truth, *shown = truths[expected, metadata]
        key = digest(*inputs, seen[inputs])
        seen[inputs] += 1
        record = records.Case(
            key, truth, case.name, hide(inputs[0]), shown[0], shown[1], media.take()
        )
        items.append(Item(case, record, (inputs, expected, metadata)))
    return items


def _unflagged(metadata: Any, media: MediaCollector) -> Encoded:
    """Flagging one case gives all the others a false flag, which should not re-score them."""
    if isinstance(metadata, dict):
        metadata = {k: v for k, v in metadata.items() if k not in FLAGS or v is not False}
    return encode(metadata or None, modules=False, media=media)


def refuse_reserved_columns(cases: Sequence[PlainCase], axes: Collection[str]) -> None:
    reserved = {"arm", *axes}
    for case in cases:
        for part in (case.inputs, case.metadata):
            if not reserved.isdisjoint(fields := _fields(part)):
                column = min(reserved.intersection(fields))
                use = "an axis of this sweep" if column in axes else "the arm of each result"
                raise InputError(
                    f"Case {case.name!r} has a column named {column!r}, which is also {use}. "
                    f"Rename it, as in load_cases(rename={{{column!r}: 'case_{column}'}})."
                )


def _fields(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})
