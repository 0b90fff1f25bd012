"""YAML that means what the same JSON means: `no`, `007`, `12:30` and dates stay text."""

import re
from typing import Any, ClassVar

import yaml

from oryxeval.cases.sheet import MAX_BYTES, MAX_DEPTH, MAX_VALUES, TOO_DEEP
from oryxstore.errors import InputError

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": (r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    "bool": (r"true|True|TRUE|false|False|FALSE", "tTfF"),
    "int": (r"-?(0|[1-9][0-9]*)", "-0123456789"),
    "float": (r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+]?[0-9]+)?|-?\.inf|\.nan", "-.0123456789"),
    "merge": (r"<<", "<"),
}


class _PlainLoader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value!r} appears twice; is a '-' missing before it?"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _kind, (_pattern, _first) in _SCALARS.items():
    _PlainLoader.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})$"), list(_first))


def parse_yaml(text: str, source: str) -> list[Any]:
    """Every document in the text."""
    try:
        _check_limits(text, source)
        return list(yaml.load_all(text, _PlainLoader))
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"{source}, line {mark.line + 1}, column {mark.column + 1}" if mark else source
        raise InputError(
            f"{place}: not valid YAML ({error.problem}). Indent with spaces, and put quotes around "
            "text that starts with @ or holds ': '."
        ) from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise InputError(f"{source} is not valid YAML: {error}") from None


def _check_limits(text: str, source: str) -> None:
    """Measure the document with its aliases written out, before anything is built."""
    values = characters = 0
    anchors: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(text, _PlainLoader):
        values += 1
        if isinstance(event, yaml.ScalarEvent):
            characters += len(event.value)
            anchors[event.anchor] = 1, len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            # An alias to a collection that is still open would never end.
            anchors[event.anchor] = MAX_VALUES, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            values -= 1
            anchors[anchor] = values - values_before + 1, characters - characters_before
        elif isinstance(event, yaml.AliasEvent):
            more_values, more_characters = anchors.get(event.anchor, (0, 0))
            values += more_values
            characters += more_characters
        line = event.start_mark.line + 1 if event.start_mark else 1
        if len(opened) > MAX_DEPTH + 3:  # the dataset, its list and the case hold each value
            raise InputError(f"{source}, line {line}: {TOO_DEEP}")
        if values > MAX_VALUES or characters > MAX_BYTES:
            raise InputError(
                f"{source}, line {line}: with its aliases written out, the "
                f"file is over the limit of {MAX_VALUES:,} values or {MAX_BYTES >> 20} MB."
            )
