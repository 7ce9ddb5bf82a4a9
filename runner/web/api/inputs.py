"""A request's path, query and body, checked against what its route declares."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from starlette.types import Receive

from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import JSON, ApiRoute
from runner.sdk.schema import Schema
from runner.sdk.validation import Validator
from runner.servers import bodies
from runner.servers.errors import RefusalError
from runner.servers.routing import split_path
from runner.web.api.routing import Endpoint

MAX_NUMBER = 2**31 - 1
AS_TEXT: Mapping[str, Any] = {"x-parsed-by-handler": True}
"""In the schema of a body: the handler gets its text, unchecked."""

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_MAX_ERROR_LENGTH = 300


def flag(description: str, *, default: bool) -> Schema:
    """Return the schema of a query parameter that is true or false."""
    return {**s.boolean(description), "default": default}


def read_path(raw_path: bytes) -> list[str]:
    """Return a path's segments. It is split before it is decoded, as an id may hold `/`."""
    segments = split_path(raw_path.decode(errors="replace"))
    return [_without_nul("the path", unquote(segment)) for segment in segments]


def read_query(route: ApiRoute, fields: Mapping[str, Json]) -> dict[str, Json]:
    """Return the declared parameters. An empty one counts as absent, as forms send it so."""
    return {
        name: _parameter(name, fields[name], schema) if fields.get(name) else schema.get("default")
        for name, schema in route.query.items()
    }


async def read_body(
    endpoint: Endpoint, receive: Receive, headers: Mapping[str, str], limit: int
) -> tuple[Json, bytes]:
    """Return the body, parsed and as it was sent, if the route declares one."""
    if endpoint.route.body is None:
        return None, b""
    raw = await bodies.read_body(receive, headers, limit)
    if AS_TEXT.items() <= endpoint.route.body.items():
        try:
            return bodies.inflate(raw, headers, limit).decode("utf-8-sig"), raw
        except UnicodeDecodeError:
            raise RefusalError(400, "the body is not UTF-8") from None
    label = headers.get("content-type", "")
    is_form = endpoint.group.takes_forms and "form" in label
    body = await bodies.parse_body(bodies.inflate(raw, headers, limit), label if is_form else JSON)
    body = {} if body is None else body
    try:
        error = next(iter(endpoint.body_validator.errors(body)), None)
    except ValueError:
        raise RefusalError(400, "the body holds text that is not valid Unicode") from None
    if error:
        where = ".".join(map(str, error.instance_path)) or "the body"
        raise RefusalError(400, f"{where}: {error.message[-_MAX_ERROR_LENGTH:]}")
    return body, raw


def _parameter(name: str, given: Json, schema: Schema) -> Json:
    value = _convert(name, given, schema)
    for error in Validator(schema).errors(value):
        raise RefusalError(400, f"{name}: {error.message[-_MAX_ERROR_LENGTH:]}")
    return value


def _convert(name: str, given: Json, schema: Schema) -> Json:
    if isinstance(given, list):
        raise RefusalError(400, f"{name} is given more than once")
    if schema["type"] == "boolean":
        if given.lower() not in _BOOLEANS:
            raise RefusalError(400, f"{name} must be true or false")
        return _BOOLEANS[given.lower()]
    if schema["type"] == "integer":
        return whole_number(
            name, given, schema.get("minimum", 0), schema.get("maximum", MAX_NUMBER)
        )
    if given not in schema.get("enum", (given,)):
        raise RefusalError(400, f"{name} must be one of {', '.join(schema['enum'])}")
    return _without_nul(name, given)


def whole_number(name: str, given: str, least: int, most: int) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", given) or not least <= int(given) <= most:
        raise RefusalError(400, f"{name} must be a whole number from {least} to {most}")
    return int(given)


def _without_nul(name: str, text: str) -> str:
    if "\0" in text:  # PostgreSQL cannot even compare it
        raise RefusalError(400, f"{name} holds a NUL character")
    return text
