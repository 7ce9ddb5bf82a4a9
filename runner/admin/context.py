"""What an operation works with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from runner.engine.engine import Work
from runner.node.events import EventBus
from runner.node.node import Node
from runner.node.tasks import Supervisor
from runner.node.transactor import Transactor
from runner.plan.model import Project
from runner.store.queries.nodes import NodeRow
from runner.store.store import Store

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """The project and the store, as the daemon or the command that runs an operation has them."""

    transactor: Transactor
    events: EventBus
    node: NodeRow
    """This process."""
    living: Callable[[list[NodeRow]], Awaitable[list[NodeRow]]]
    """Leaves out the nodes that are known to be dead."""
    tasks: Supervisor

    @property
    def project(self) -> Project:
        return self.transactor.project

    @property
    def store(self) -> Store:
        return self.transactor.store

    async def transact(self, work: Work[T], root_chain: str = "") -> T:
        """Run work in a transaction, as `Transactor.transact` does."""
        return await self.transactor.transact(work, root_chain)


def context_of(node: Node) -> Context:
    return Context(node.transactor, node.events, node.state.row, node.peers.living, node.tasks)
