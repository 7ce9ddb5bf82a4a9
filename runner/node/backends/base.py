"""The two parts of a node that differ between one machine and a cluster."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from runner.engine.effects import Effects
from runner.store.queries.nodes import NodeRow


class Delivery(Protocol):
    """Opens the transactions in which the engine's dispatcher claims attempts for this node."""

    async def start(self) -> None:
        """Deliver to this node from now on."""

    async def stop(self) -> None:
        """Return once nothing more will be delivered. The node is draining."""

    def committed(self, effects: Effects) -> None:
        """Take note of a commit, before its claims are started."""


class Peers(Protocol):
    """The other processes that use the store."""

    async def join(self, on_wake: Callable[[], None]) -> None:
        """Be seen as alive from now until `leave`."""

    async def leave(self) -> None: ...

    def committed(self, effects: Effects) -> None:
        """Wake the others if a commit concerns them, unless the commit itself has."""

    async def living(self, nodes: list[NodeRow]) -> list[NodeRow]:
        """Those that are not known to be dead."""

    async def fence(self, node_id: str) -> None:
        """Free whatever a node that is taken for dead still holds. It may only be frozen."""

    async def take_turn(self, on_standby: Callable[[], None], kept: int | None = None) -> None:
        """Wait until this daemon may serve triggers, calling `on_standby` if not at once.

        `kept` is what `keep_turn` gave before a restart.
        """

    def keep_turn(self) -> int | None:
        """Return a descriptor that holds the turn through a restart, if one is needed."""

    def give_turn(self) -> None: ...

    def exclusively(self, name: str) -> AbstractAsyncContextManager[None]:
        """Wait until no other daemon is inside the block of this name, and keep them out.

        If this daemon loses its hold, the block is cancelled and `StoreError` is raised.
        """

    def recovering(self, node_id: str) -> AbstractAsyncContextManager[None]:
        """Keep every other node from taking over a dead node's work during the block."""
