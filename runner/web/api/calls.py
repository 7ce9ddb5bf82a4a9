"""What a route's handler is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from runner.admin.context import Context
from runner.admin.editing import Editor
from runner.expressions.values import Json
from runner.web.api.probe import Probe
from runner.web.api.routing import Family
from runner.web.api.streams import Streams
from runner.web.auth import Access, Gate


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
    context: Context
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
