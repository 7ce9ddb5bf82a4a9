"""What the handlers of runner's own routes get, beyond the SDK's `Call`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from runner.admin.context import Context
from runner.admin.editing import Editor
from runner.expressions.values import Json
from runner.sdk.api import Call
from runner.web.api.routing import RouteTable
from runner.web.api.streams import Streams
from runner.web.auth import Authenticator


@dataclass(frozen=True)
class Services:
    """The parts of the application that last as long as it does."""

    reload_problems: Callable[[], list[str]]
    auth: Authenticator
    streams: Streams


@dataclass(frozen=True)
class CoreCall(Call):
    """A call to a built-in route. Its handler may also return Starlette's `Response`, unmasked."""

    context: Context
    """It acts as the caller."""
    editor: Editor
    services: Services
    table: RouteTable
    settings: Mapping[str, Json]
    """`general.api`."""
    token: str

    async def is_still_allowed(self) -> bool:
        """Return whether the token still has the same rights, which a stream has to ask."""
        return await self.services.auth.actor_of(self.token) == self.context.actor
