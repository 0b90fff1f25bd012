"""Checking an output against a JSON Schema."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

from oryxeval.evaluators.criteria import (
    ABSENT,
    FieldCriterion,
    as_data,
    failure,
    pick,
    read_setting,
)

_REASON_LENGTH = 300


@dataclass(kw_only=True, eq=False)
class JsonSchema(FieldCriterion):
    """The output fits `schema`: a dict, the path of a JSON file, or a pydantic model.

    Text is first parsed as JSON, unless the schema itself describes text.
    """

    schema: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        from jsonschema import SchemaError
        from referencing.exceptions import Unresolvable

        if hasattr(self.schema, "model_validate_json"):
            # Its validators say more than its schema does, and are the user's own code.
            vars(self).update(validated_by=self.schema, is_instant=False)
        try:
            # Kept as text: it is then keyed by content, and no later edit can reach it.
            self.schema = json.dumps(_loaded(self.schema))
            _validator(self.schema)
        except SchemaError as error:
            raise self.refusal(
                f"the schema is wrong at {error.json_path}: {error.message}"
            ) from None
        except Unresolvable as error:
            raise self.refusal(
                f"the reference {error.ref!r} is not within the schema, and nothing is ever "
                "fetched. Copy it into $defs"
            ) from None
        except (OSError, TypeError, ValueError, RecursionError) as error:
            raise self.refusal(f"cannot read the schema: {error}") from None

    def __call__(self, ctx: Any) -> Any:
        from jsonschema.exceptions import best_match
        from pydantic_core import ValidationError

        if (output := pick(ctx.output, self.field)) is ABSENT:
            return self.lacking()
        validator = _validator(self.schema)
        data = as_data(output)
        if isinstance(data, str) and not _describes_text(validator.schema):
            try:
                data = json.loads(data, parse_constant=_not_json)
            except (ValueError, RecursionError) as error:
                return failure(f"not JSON: {error}")
        if fault := best_match(validator.iter_errors(data)):
            return failure(f"{fault.json_path}: {fault.message}"[:_REASON_LENGTH])
        try:
            if model := getattr(self, "validated_by", None):
                model.model_validate_json(json.dumps(data))
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, ("$", *first["loc"])))
            return failure(f"{place}: {first['msg']}"[:_REASON_LENGTH])
        return True


def _loaded(schema: Any) -> Any:
    if isinstance(schema, str | os.PathLike):
        schema = json.loads(read_setting(schema))
    elif hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    if not isinstance(schema, Mapping):
        raise TypeError("give a dict, the path of a JSON file, or a pydantic model")
    return dict(schema)


@cache
def _validator(text: str) -> Any:
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    schema = json.loads(text)
    kind = validator_for(schema, default=Draft202012Validator)
    kind.check_schema(schema)
    # Left to its default registry, jsonschema would download what a $ref names.
    offline: Registry[Any] = Registry()
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    for resolver, reference in _references(root, offline.resolver_with_root(root)):
        resolver.lookup(reference)
    return kind(schema, registry=offline)


def _references(resource: Any, resolver: Any) -> Iterator[tuple[Any, str]]:
    if isinstance(resource.contents, dict):
        for keyword in resource.contents.keys() & {"$ref", "$dynamicRef"}:
            yield resolver, resource.contents[keyword]
    for inner in resource.subresources():
        yield from _references(inner, resolver.in_subresource(inner))


def _describes_text(schema: dict[str, Any]) -> bool:
    values = [*schema.get("enum", ()), schema.get("const")]
    return "string" in schema.get("type", ()) or any(isinstance(value, str) for value in values)


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")
