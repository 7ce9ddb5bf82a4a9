"""What a route's handler is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from runner.admin.api.access import Access, Gate
from runner.admin.api.probe import Probe
from runner.admin.api.routing import Family
from runner.admin.api.streams import Streams
from runner.admin.editing import Editor
from runner.engine.engine import Engine
from runner.expressions.values import Json


@dataclass(frozen=True)
class Services:
    editor: Editor
    reload_problems: Callable[[], list[str]]
    gate: Gate
    streams: Streams
    probe: Probe
    families: tuple[Family, ...]


@dataclass(frozen=True)
class Call:
    engine: Engine
    services: Services
    settings: Mapping[str, Json]
    """`general.api`."""
    path: Mapping[str, str]
    query: Mapping[str, Json]
    """Each parameter that the route declares, checked, or its default, or None."""
    body: Json
    headers: Mapping[str, str]
    address: str
    token: str

    @property
    def access(self) -> Access | None:
        """As it stands now: a token may expire or be withdrawn while a stream is open."""
        return self.services.gate.access_of(self.token)
