"""Every case gets one name, and no two cases share one."""

from collections.abc import Callable
from typing import Any

from oryxeval.cases.case import PlainCase
from oryxstore.errors import InputError
from oryxstore.keys import digest
from oryxstore.media import MediaCollector
from oryxstore.values import encode


def assign_names(cases: list[PlainCase], place: Callable[[int], str], cure: str = "") -> None:
    """Refuse repeated names. Name the unnamed by their inputs, so that an insertion moves none."""
    taken = {case.name for case in cases}
    first: dict[str, int] = {}
    copies: dict[str, int] = {}
    media = MediaCollector()
    for index, case in enumerate(cases):
        if case.name:
            if first.setdefault(case.name, index) != index:
                raise InputError(
                    f"{place(index)}: the name {case.name!r} is already that of "
                    f"{place(first[case.name])}. Give each case its own name{cure}."
                )
            continue
        name = stem = "case-" + content_key(case.inputs, media)[:5].hex()
        while name in taken:
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}-{copies[stem]}"
        taken.add(name)
        case.name = name


def content_key(value: Any, media: MediaCollector) -> bytes:
    """A hash that is the same for equal inputs."""
    try:
        return digest(media.stand_in(value) or getattr(value, "__dict__", value))
    except KeyError:  # not plain data
        return digest(encode(value, "inputs", media=media)[0])
