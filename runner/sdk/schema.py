"""Short spellings for the JSON Schemas that describe parameters.

Besides checking, a schema tells runner which keys are unknown, which texts to read as numbers or
booleans after evaluation, and which values to mask.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

Schema: TypeAlias = Mapping[str, Any]

SECRET = "writeOnly"
PER_USE = "x-evaluated-per-use"


def _typed(kind: str | list[str], description: str, more: Mapping[str, Any]) -> Schema:
    return {"type": kind, **({"description": description} if description else {}), **more}


def record(
    properties: Mapping[str, Schema],
    description: str = "",
    *,
    required: Iterable[str] = (),
    **more: Any,
) -> Schema:
    """An object with known keys. Any other key gets a warning."""
    keys = {"properties": dict(properties), "required": list(required)}
    return _typed("object", description, keys | more)


def mapping(values: Schema | None = None, description: str = "", **more: Any) -> Schema:
    """An object whose keys the user chooses."""
    return _typed("object", description, {"additionalProperties": values or {}} | more)


def array(items: Schema | None = None, description: str = "", **more: Any) -> Schema:
    return _typed("array", description, {"items": items or {}} | more)


def text(description: str = "", **more: Any) -> Schema:
    return _typed("string", description, more)


def texts(description: str = "") -> Schema:
    """One string or a list of them."""
    return _typed(["string", "array"], description, {"items": text()})


def secret(description: str = "", **more: Any) -> Schema:
    """A password, key or token: masked wherever runner shows or logs text."""
    return text(description, **{SECRET: True}, **more)


def scalar(description: str = "") -> Schema:
    return _typed(["string", "number", "boolean"], description, {})


def integer(description: str = "", **more: Any) -> Schema:
    return _typed("integer", description, more)


def number(description: str = "", **more: Any) -> Schema:
    return _typed("number", description, more)


def boolean(description: str = "") -> Schema:
    return _typed("boolean", description, {})


def choice(options: Iterable[str], description: str = "") -> Schema:
    return text(description, enum=list(options))


def duration(description: str = "") -> Schema:
    """Read it with `parse_duration`."""
    return _typed(
        ["string", "number"],
        description,
        {"format": "runner-duration", "minimum": 0, "maximum": 1e13},
    )


def size(description: str = "") -> Schema:
    """Read it with `parse_size`."""
    return _typed(["string", "number"], description, {"format": "runner-size", "minimum": 0})


def anything(description: str = "") -> Schema:
    return {"description": description}


def per_use(schema: Schema) -> Schema:
    """A trigger parameter that is handed over as written, for the trigger to evaluate later."""
    return {**schema, PER_USE: True}
