"""Short spellings for the JSON Schemas that describe parameters.

Besides checking, a schema tells runner which keys are unknown, which texts to read as numbers or
booleans after evaluation, and which values to mask.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

Schema: TypeAlias = Mapping[str, Any]

SECRET = "writeOnly"
PER_USE = "x-evaluated-per-use"
WHOLE = "x-keeps-newlines"
TYPED = "x-keeps-types"
BODY = "x-json-body"


def _typed(kind: str | list[str], description: str, more: Mapping[str, Any]) -> Schema:
    return {"type": kind, **({"description": description} if description else {}), **more}


def record(
    properties: Mapping[str, Schema],
    description: str = "",
    *,
    required: Iterable[str] = (),
    **more: Any,
) -> Schema:
    """Describe an object with known keys. Any other key gets a warning."""
    keys = {"properties": dict(properties), "required": list(required)}
    return _typed("object", description, keys | more)


def mapping(values: Schema | None = None, description: str = "", **more: Any) -> Schema:
    """Describe an object whose keys the user chooses."""
    return _typed("object", description, {"additionalProperties": values or {}} | more)


def array(items: Schema | None = None, description: str = "", **more: Any) -> Schema:
    return _typed("array", description, {"items": items or {}} | more)


def text(description: str = "", **more: Any) -> Schema:
    return _typed("string", description, more)


def texts(description: str = "") -> Schema:
    """Describe one string or a list of them."""
    return _typed(["string", "array"], description, {"items": text()})


def secret(description: str = "", **more: Any) -> Schema:
    """Describe a password, key or token. runner masks it wherever it shows or logs text."""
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
    """Describe a duration, such as `90s`. Read it with `parse_duration`."""
    return _typed(
        ["string", "number"],
        description,
        {"format": "runner-duration", "minimum": 0, "maximum": 1e13},
    )


def size(description: str = "") -> Schema:
    """Describe a size, such as `10mb`. Read it with `parse_size`."""
    return _typed(["string", "number"], description, {"format": "runner-size", "minimum": 0})


def anything(description: str = "") -> Schema:
    return {"description": description}


def per_use(schema: Schema) -> Schema:
    """Mark a trigger parameter to be handed over as written, for the trigger to evaluate later."""
    return {**schema, PER_USE: True}


def whole(schema: Schema) -> Schema:
    """Mark an executor's parameter as content, in which output keeps its final newline."""
    return {**schema, WHOLE: True}


def keeping_types(schema: Schema) -> Schema:
    """Mark an executor's parameter in which a string that is one call gives that call's value.

    The value may be an `Outside`. `typed` makes plain JSON of it all.
    """
    return {**schema, TYPED: True}


def json_body(schema: Schema) -> Schema:
    """Mark a parameter as `whole` content, in which results, parameters and items keep their types.

    A string that is one call of any other value stays text.
    """
    return {**schema, WHOLE: True, BODY: True}


def identifier(description: str) -> Schema:
    """Describe an id: text that is not empty and has no control characters."""
    return text(description, minLength=1, maxLength=400, pattern=r"^[^\u0000-\u001f]*$")


def either(*kinds: str, of: Schema) -> Schema:
    """Describe a value of any of these JSON types, with the other keywords of `of`."""
    return {**of, "type": list(kinds)}


# Keys of a chain that a shorthand may offer as its own.
CALENDARS = record(
    {
        "enable": texts("Fire only during the events of these calendars."),
        "disable": texts("Never fire during the events of these calendars."),
        "allow": texts("Same as `enable`."),
        "disallow": texts("Same as `disable`."),
    }
)
TIMEZONE = text("An IANA time zone, such as Europe/Madrid.", format="runner-zone")
RETRY_KEYS = {
    "retries": integer("How many more times to try.", minimum=0),
    "retry_delay": duration("The wait before trying again."),
    "retry_backoff": number("Each wait is this many times the one before.", minimum=1),
}
ALERTS = record(
    {
        "after_failures": integer("Alert after this many failures in a row.", minimum=1),
        "repeat_after": duration("Alert again this often while it keeps failing."),
        "overdue": duration("Alert when a due firing has had no success for this long."),
        "finish_by": text(
            "Alert if the run that was due has not succeeded by this time of day.",
            pattern=r"^([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?$",
            examples=["07:00"],
        ),
        "expect_every": duration("Alert after this long with no success."),
    }
)
RETENTION = duration("How long its finished runs are kept. Default: general.retention.")
