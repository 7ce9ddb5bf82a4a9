"""The table of routes, runner's own and those of plugins.

Dispatch, the checks of a request and the OpenAPI document all read it.
"""

import asyncio
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from runner.plan.registry import Registry
from runner.sdk.api import ApiRoute, RouteGroup
from runner.sdk.validation import Validator
from runner.servers.errors import RefusalError
from runner.servers.routing import split_path
from runner.web import static

log = logging.getLogger("runner.api")


@dataclass(eq=False)
class Endpoint:
    """A route at its full path."""

    group: RouteGroup
    route: ApiRoute
    segments: list[str]
    is_built_in: bool
    long_turn: asyncio.Lock
    """Long routes take turns by it. A plugin's group has its own, so a hang holds up no other."""

    @property
    def path(self) -> str:
        return "/" + "/".join(self.segments)

    @cached_property
    def body_validator(self) -> Validator:
        return Validator(self.route.body or {})

    def __str__(self) -> str:
        owner = "runner" if self.is_built_in else f"the plugin routes {self.group.name!r}"
        return f"{self.route.method} {self.path} of {owner}"


class Match(NamedTuple):
    """An endpoint that fits a request's path, with the values of its `{name}` segments."""

    endpoint: Endpoint
    values: dict[str, str]


class RouteTable:
    """The endpoints in order: runner's own, then those of plugins. The first that fits answers."""

    def __init__(self, built_in: Iterable[RouteGroup], registry: Registry, base_path: str) -> None:
        """Build the table. Plugins' routes that are unsound, or that clash, are logged."""
        self.registry, self.base_path = registry, base_path
        self.endpoints: list[Endpoint] = []
        self._by_length: dict[int, list[Endpoint]] = {}
        long_turn = asyncio.Lock()
        for group in built_in:
            for route in group.routes:
                self._add(Endpoint(group, route, self._segments(group, route), True, long_turn))
        for group in registry.routes():
            try:
                endpoints = list(self._checked(group))
            except Exception as error:
                name = getattr(group, "name", group)
                _warn("the plugin routes %r are not served: %s", name, error)
                continue
            for endpoint in endpoints:
                self._add_unless_hidden(endpoint)

    def find(self, segments: Sequence[str]) -> dict[str, Match]:
        """Return the endpoints on a path, by method."""
        found: dict[str, Match] = {}
        for endpoint in self._by_length.get(len(segments), ()):
            if (values := _fit(endpoint.segments, segments)) is not None:
                found.setdefault(endpoint.route.method, Match(endpoint, values))
        if static.is_static(segments):  # a plugin's `{name}` must not take the web UI's paths
            return {method: one for method, one in found.items() if one.endpoint.is_built_in}
        return found

    def _segments(self, group: RouteGroup, route: ApiRoute) -> list[str]:
        prefix = self.base_path if group.prefix is None else group.prefix
        return split_path(f"{prefix}/{route.path}")

    def _checked(self, group: RouteGroup) -> Iterator[Endpoint]:
        """Yield a plugin's endpoints, and raise for what would spoil the OpenAPI document."""
        if not isinstance(group, RouteGroup):
            raise TypeError("runner_routes must return a list of RouteGroup")
        long_turn = asyncio.Lock()
        for route in group.routes:
            described = group.name, route.summary, route.query, route.body, route.answer
            json.dumps([*described, {route.media_type: route.status}], allow_nan=False)
            endpoint = Endpoint(group, route, self._segments(group, route), False, long_turn)
            if route.body is not None:
                _ = endpoint.body_validator
            yield endpoint

    def _add(self, endpoint: Endpoint) -> None:
        self.endpoints.append(endpoint)
        self._by_length.setdefault(len(endpoint.segments), []).append(endpoint)

    def _add_unless_hidden(self, new: Endpoint) -> None:
        if static.is_static(new.segments):
            _warn("%s is not served: the web UI has that path", new)
            return
        for earlier in self._by_length.get(len(new.segments), ()):
            if earlier.route.method != new.route.method:
                continue
            if _fit(earlier.segments, new.segments) is not None:
                _warn("%s is not served: %s comes first", new, earlier)
                return
            if earlier.group is not new.group and _overlap(earlier.segments, new.segments):
                _warn("%s shares paths with %s, which answers them", new, earlier)
        self._add(new)


def no_such_route(methods: Iterable[str]) -> RefusalError:
    """Return 405 for a path that takes other methods, and 404 for one that takes none."""
    if allowed := ", ".join(sorted(methods)):
        return RefusalError(405, f"this path takes {allowed}", {"allow": allowed})
    return RefusalError(404, "there is no such route: see /api/v1/openapi.json")


def _warn(message: str, *arguments: object) -> None:
    # Each retry of a broken plugin builds the table again.
    log.warning(message, *arguments, extra={"once": True})


def _fit(pattern: Sequence[str], segments: Sequence[str]) -> dict[str, str] | None:
    values = {}
    for expected, given in zip(pattern, segments, strict=True):
        if expected.startswith("{"):
            values[expected[1:-1]] = given
        elif expected != given:
            return None
    return values


def _overlap(one: Sequence[str], other: Sequence[str]) -> bool:
    """Return whether some path fits both patterns."""
    return all(a == b or "{" in (a[0], b[0]) for a, b in zip(one, other, strict=True))
