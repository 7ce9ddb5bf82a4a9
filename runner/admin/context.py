"""What an operation works with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from runner.admin.actors import Actor, local_actor, scope_of
from runner.engine.engine import Work
from runner.node.events import EventBus
from runner.node.node import Node
from runner.node.tasks import Supervisor
from runner.node.transactor import Transactor
from runner.plan.model import Project
from runner.sdk.errors import ForbiddenError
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
    actor: Actor

    def acting_as(self, actor: Actor) -> "Context":
        return replace(self, actor=actor)

    @property
    def project(self) -> Project:
        """The project, with only the chains that the actor may see."""
        whole, patterns = self.transactor.project, self.actor.chains
        return whole if patterns is None else scope_of(patterns).view_of(whole)

    def may_see(self, chain_id: str) -> bool:
        """Return whether the actor may see a chain, in the plan or not, and its runs."""
        patterns = self.actor.chains
        return patterns is None or scope_of(patterns).covers(self.transactor.project, chain_id)

    @property
    def store(self) -> Store:
        return self.transactor.store

    async def transact(self, work: Work[T], root_chain: str = "") -> T:
        """Run work in a transaction, if the actor may see the chain that it locks."""
        if root_chain and not self.may_see(root_chain):
            raise ForbiddenError("this belongs to a chain outside those that you are limited to")
        return await self.transactor.transact(work, root_chain)


def context_of(node: Node) -> Context:
    """Return the context in which this process's own user acts."""
    parts = node.transactor, node.events, node.state.row, node.peers.living, node.tasks
    return Context(*parts, local_actor())
