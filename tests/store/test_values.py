import dataclasses
import datetime as dt
import enum
import json
import math
import threading
import uuid
from collections import Counter, OrderedDict, deque
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oryxstore.keys import digest, digester
from oryxstore.values import Classes, UnstorableError, decode, encode

T = TypeVar("T")


class Mood(enum.StrEnum):
    CALM = "calm"


class Point(NamedTuple):
    x: int
    y: float


class Name(str):
    pass


@dataclasses.dataclass(frozen=True, slots=True)
class Span:
    ends: tuple[int, int]


class Box(pydantic.BaseModel, Generic[T]):
    item: T


class Reply(pydantic.BaseModel, extra="allow"):
    text: str = pydantic.Field(alias="Text")
    mood: Mood = Mood.CALM
    link: pydantic.HttpUrl | None = None
    _tries: int = 0

    @pydantic.field_validator("text")
    @classmethod
    def exclaim(cls, text):
        return text + "!"

    @pydantic.computed_field
    def size(self) -> int:
        return len(self.text)


def round_trip(value):
    return decode(*encode(value), Classes())


@pytest.mark.parametrize(
    "value",
    [
        "\ud800 alone",
        10**30,
        -math.inf,
        b"\x00\xff",
        (1, [2, {"a": (3,)}]),
        {1: "a", (2, 3): {Span((1, 2))}},
        OrderedDict(b=1, a=2),
        Counter("aab"),
        deque([1]),
        dt.date(2024, 2, 29),
        dt.datetime(2024, 3, 1, 2, 30, tzinfo=ZoneInfo("Europe/Paris")),
        dt.timedelta(days=3, microseconds=7),
        Decimal("1.10"),
        uuid.UUID(int=5),
        Path("a/b"),
        Mood.CALM,
        Name("x"),
        Point(1, 2.0),
        SimpleNamespace(a=(1,)),
        Box[Span](item=Span((1, 2))),
        pydantic.RootModel[list[int]]([1]),
        Reply(Text="hi", link="https://example.com/", other=1),
        np.float32(0.1),
        np.float64(0.5),
        np.bool_(True),
        np.str_("a"),
        np.datetime64("2024-01-01"),
    ],
    ids=ascii,
)
def test_a_value_comes_back_as_it_was(value):
    back = round_trip(value)
    assert back == value
    assert type(back) is type(value)
    assert repr(back) == repr(value)


def test_arrays_and_nan_come_back():
    array = np.array([[1.5, math.nan]], dtype="float32")
    back = round_trip({"array": array, "empty": np.zeros((0, 3)), "nan": math.nan})
    np.testing.assert_array_equal(back["array"], array, strict=True)
    assert back["empty"].shape == (0, 3)
    assert math.isnan(back["nan"])


def test_a_model_is_plain_json_and_keeps_its_private_state():
    reply = Reply(Text="hi")
    reply._tries = 2
    assert json.loads(encode(reply)[0]) == {"text": "hi!", "mood": "calm", "link": None, "size": 3}
    back = round_trip(reply)
    assert (back._tries, back.model_fields_set) == (2, {"text"})


def test_a_record_cannot_make_the_reader_import_or_call():
    shape = json.dumps(["object", "this:s", {}])
    assert decode('{"a":1}', shape, Classes()).a == 1
    assert "this" not in __import__("sys").modules
    assert decode('"x"', json.dumps(["enum", "pathlib:Path", None]), Classes()) == "x"


def test_what_cannot_be_stored_is_named():
    with pytest.raises(UnstorableError, match=r"output\.steps\[1\]\.item cannot be stored.*lock"):
        encode({"steps": [1, Box(item=threading.Lock())]}, "output")
    loop = []
    loop += [loop, loop]
    with pytest.raises(UnstorableError, match="holds itself"):
        encode(loop)


atoms = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
plain = st.recursive(
    atoms | st.binary(),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text() | st.integers(), inner)
        | st.frozensets(st.text())
    ),
    max_leaves=12,
)


@given(plain)
def test_nested_data_keeps_its_types_and_its_key(value):
    back = round_trip(value)
    assert back == value
    assert digest(back) == digest(value)


@given(plain, plain)
def test_unequal_data_has_unequal_keys(one, other):
    assert one == other or digest(one) != digest(other)


@given(st.integers(), st.binary(min_size=16, max_size=16))
def test_a_digester_gives_the_same_keys(number, key):
    assert digester(int, bytes, int)(number, key, 0) == digest(number, key, 0)


def test_keys_tell_lookalikes_apart():
    lookalikes = [1, 1.0, True, "1", b"1", [1], (1,), {1}, [[1]], ["a", "b"], ["ab"], None, ""]
    assert len({digest(value) for value in lookalikes}) == len(lookalikes)
