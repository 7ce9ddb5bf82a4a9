"""The two things that differ between one machine and a cluster."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from runner.engine.ledger import Ledger
from runner.store.attempts import AttemptRow
from runner.store.nodes import NodeRow


class Dispatcher(Protocol):
    """Delivers queued attempts. Our tables are the truth: delivering one twice does no harm.

    Methods that take a ledger run on the store's thread, inside a transaction that may be undone.
    """

    async def start(self) -> None:
        """Deliver to this node from now on."""

    async def stop(self) -> None:
        """The node drains. Return once nothing more will be delivered to it."""

    def submit(self, ledger: Ledger, attempt: AttemptRow) -> None:
        """See that some node calls `queueing.claim` and `Performer.start`, from `due_at` on.

        The write of the attempt's row is still deferred, so a change made at once is part of it.
        """

    def interrupt(self, ledger: Ledger, attempt: AttemptRow) -> None:
        """Have the node that runs it stop it. `stop_requested` is already set."""

    def release(self, ledger: Ledger, attempt: AttemptRow) -> None:
        """It no longer runs."""

    def review(self, ledger: Ledger) -> None:
        """Others may have queued attempts, or the limits may have changed."""

    def retire(self, ledger: Ledger, node_id: str) -> None:
        """The node is gone, and what was pinned to it is submitted again."""

    def close(self, ledger: Ledger) -> None:
        """The last call of each transaction."""


class Peers(Protocol):
    """The other processes that use the store."""

    async def join(self, on_wake: Callable[[], None]) -> None:
        """Be seen as alive from now until `leave`."""

    async def leave(self) -> None: ...

    def tell(self, ledger: Ledger) -> None:
        """Once this transaction has committed, let the others know what concerns them."""

    async def living(self, nodes: list[NodeRow]) -> list[NodeRow]:
        """Those that are not known to be dead."""

    async def fence(self, node_id: str) -> None:
        """Free whatever a node that is taken for dead still holds. It may only be frozen."""

    async def take_turn(self, on_standby: Callable[[], None]) -> None:
        """Wait until this daemon may serve triggers, calling `on_standby` if not at once."""

    def give_turn(self) -> None: ...

    def exclusively(self, name: str) -> AbstractAsyncContextManager[None]:
        """Wait until no other daemon is inside the block of this name, and keep them out.

        If this daemon loses its hold, the block is cancelled and `StoreError` is raised.
        """
