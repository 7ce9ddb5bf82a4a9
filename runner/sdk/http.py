"""Requests and replies, for triggers that listen on one of `general.servers`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from runner.expressions.values import Json


@dataclass(frozen=True, slots=True)
class Route:
    """A method and a path that a trigger answers on one server."""

    server: str
    """The id of an entry of `general.servers`."""
    method: str
    path: str = "/"
    """Below the server's `endpoint`. A `:name` segment matches anything."""


@dataclass(frozen=True, slots=True)
class Request:
    """A request that has passed the server's authentication and limits."""

    method: str
    path: str
    headers: Mapping[str, str]
    """Named in lower case, without the credentials."""
    query: Mapping[str, Json]
    segments: Mapping[str, str]
    """What the route's `:name` segments matched."""
    body: bytes
    data: Json
    """The body, parsed, if it is a form or holds JSON. Otherwise None."""
    values: Mapping[str, Json]
    """The body's keys, the query, the segments and `REQUEST_BODY` together, ready for `fire`."""
    idempotency_key: str | None = None
    is_signed: bool = False
    """Whether the server checks a signature. That covers the body alone."""
    fallbacks: Mapping[str, Json] = field(default_factory=dict)
    """If it is signed, the query and the segments are here, for `fire`, and not in `values`."""
    user: str | None = None
    """Which of the server's `users` sent it."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A trigger's or a route's answer to a request."""

    status: int = 200
    body: Json = None
    """Bytes and text are sent as they are, None as nothing, anything else as JSON."""
    headers: Mapping[str, str] = field(default_factory=dict)
