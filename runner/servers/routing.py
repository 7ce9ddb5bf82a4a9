"""Which triggers a path and a method lead to."""

from dataclasses import dataclass, field
from urllib.parse import unquote

from runner.sdk.http import Route
from runner.sdk.trigger import Trigger
from runner.servers.errors import RefusalError

_ANY_SEGMENT = "/"  # the one text that no segment can be
_ANY_METHOD = "ALL"


@dataclass(frozen=True)
class _Target:
    trigger: Trigger
    method: str
    names: dict[int, str]


@dataclass
class _Node:
    children: dict[str, "_Node"] = field(default_factory=dict)
    targets: list[_Target] = field(default_factory=list)


def split_path(path: str) -> list[str]:
    return [segment for segment in path.split("/") if segment]


class Router:
    """A tree of path segments that leads from a request to its triggers.

    Paths match in any case, with or without a trailing slash. Written-out segments go first.
    """

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._root = _Node()

    def add(self, route: Route, trigger: Trigger) -> None:
        node, names = self._root, {}
        for index, segment in enumerate(split_path(f"{self._endpoint}/{route.path}")):
            if segment.startswith(":"):
                names[index] = segment[1:]
            node = node.children.setdefault(
                _ANY_SEGMENT if index in names else segment.lower(), _Node()
            )
        node.targets.append(_Target(trigger, route.method.upper(), names))

    def match(self, method: str, raw_path: str) -> list[tuple[Trigger, dict[str, str]]]:
        """Each trigger with the values of its `:name` segments. Raises for 404 and 405.

        Every path takes HEAD, but it is for no trigger unless one asks for it.
        """
        segments, nodes = [unquote(segment) for segment in split_path(raw_path)], [self._root]
        for segment in segments:
            keys = dict.fromkeys((segment.lower(), _ANY_SEGMENT))
            nodes = [node.children[key] for node in nodes for key in keys if key in node.children]
        targets = [target for node in nodes for target in node.targets]
        if not targets:
            raise RefusalError(404, "no trigger listens on this path")
        matches = [
            (target.trigger, {name: segments[index] for index, name in target.names.items()})
            for target in targets
            if target.method in (method, _ANY_METHOD)
        ]
        if not matches and method != "HEAD":
            allowed = ", ".join(sorted({target.method for target in targets}))
            raise RefusalError(405, f"this path takes {allowed}", {"allow": allowed})
        return matches
