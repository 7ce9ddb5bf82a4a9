"""The table of routes. Dispatch, input checks and the OpenAPI document all read it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import jsonschema_rs

from runner.expressions.values import Json
from runner.sdk.schema import Schema
from runner.servers.errors import RefusalError
from runner.servers.routing import split_path

if TYPE_CHECKING:
    from runner.web.api.calls import Call

Handler: TypeAlias = Callable[["Call"], Awaitable[Json]]
"""Returns data, which is masked and sent as JSON, or a `Response`, which is sent as it is."""

JSON = "application/json"


@dataclass(frozen=True)
class Route:
    family: "Family"
    method: str
    path: str
    """`{name}` stands for one segment."""
    handler: Handler
    summary: str
    is_open: bool = False
    """Otherwise GET needs any token, and the other methods need one with full access."""
    is_long: bool = False
    """Long ones take turns: several at once would take the CPU and the threads from the engine."""
    query: Mapping[str, Schema] = field(default_factory=dict)
    body: Schema | None = None
    status: int = 200
    answer: Schema | None = None
    media_type: str = JSON

    @cached_property
    def segments(self) -> list[str]:
        return split_path(self.path)

    @cached_property
    def body_validator(self) -> jsonschema_rs.Validator:
        return jsonschema_rs.validator_for(dict(self.body or {}))


def _plain_error(_: int, message: str) -> dict[str, Json]:
    return {"error": message}


@dataclass(eq=False)
class Family:
    """Routes that share a prefix and a way of speaking."""

    name: str
    prefix: str | None
    """None stands for the config's `basePath`."""
    error: Callable[[int, str], dict[str, Json]] = _plain_error
    is_lenient: bool = False
    """Whether it takes `?token=`, and forms as well as JSON."""
    routes: list[Route] = field(default_factory=list)

    def route(self, line: str, summary: str, **details: Any) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            method, path = line.split()
            self.routes.append(Route(self, method, path, handler, summary, **details))
            return handler

        return add

    def prefix_in(self, settings: Mapping[str, Json]) -> list[str]:
        return split_path(settings.get("basePath", "") if self.prefix is None else self.prefix)


def find_routes(
    families: Iterable[Family], settings: Mapping[str, Json], segments: list[str]
) -> dict[str, tuple[Route, dict[str, str]]]:
    """The routes on a path by method, each with the values of its `{name}` segments."""
    found: dict[str, tuple[Route, dict[str, str]]] = {}
    for family in families:
        prefix = family.prefix_in(settings)
        if segments[: len(prefix)] == prefix:
            for route in family.routes:
                if (values := _fit(route.segments, segments[len(prefix) :])) is not None:
                    found.setdefault(route.method, (route, values))
    return found


def no_such_route(methods: Iterable[str]) -> RefusalError:
    if allowed := ", ".join(sorted(methods)):
        return RefusalError(405, f"this path takes {allowed}", {"allow": allowed})
    return RefusalError(404, "there is no such route: see /api/v1/openapi.json")


def _fit(pattern: list[str], segments: list[str]) -> dict[str, str] | None:
    if len(pattern) != len(segments):
        return None
    values = {}
    for expected, given in zip(pattern, segments, strict=True):
        if expected.startswith("{"):
            values[expected[1:-1]] = given
        elif expected != given:
            return None
    return values
