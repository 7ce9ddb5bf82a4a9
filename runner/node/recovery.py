"""Taking over from nodes that have died."""

import asyncio
import logging

from runner.engine import review
from runner.engine.effects import Claim
from runner.engine.unit_of_work import UnitOfWork
from runner.node.attempts.runner import AttemptRunner
from runner.node.backends.base import Peers
from runner.node.transactor import Transactor
from runner.store.db.connect import Connection
from runner.store.queries import attempts, nodes
from runner.store.queries.nodes import NodeRow

log = logging.getLogger("runner.engine")


class Recovery:
    """Finds the nodes that have died, settles their attempts, and retires them."""

    def __init__(
        self, transactor: Transactor, node_id: str, peers: Peers, runner: AttemptRunner
    ) -> None:
        self._transactor = transactor
        self._node_id = node_id
        self._peers = peers
        self._runner = runner

    async def recover(self) -> list[NodeRow]:
        """Recover the work of every dead node. Returns the other nodes, those that live."""
        owners, listed = await self._transactor.store.read(_owners_and_nodes)
        others = [node for node in listed if node.id != self._node_id]
        living = await self._peers.living(others)
        seen_at = dict.fromkeys(owners) | {node.id: node.seen_at for node in others}
        for node_id in seen_at.keys() - {self._node_id, *(node.id for node in living)}:
            await self._peers.fence(node_id)
            async with self._peers.exclusively(f"recovery of {node_id}"):
                await self._take_over(node_id, seen_at[node_id])
        return living

    async def _take_over(self, node_id: str, seen_at: float | None) -> None:
        def find_claims(uow: UnitOfWork) -> list[Claim]:
            is_dead = review.is_still_silent(uow, node_id, seen_at)
            return review.claims_of(uow, node_id) if is_dead else []

        def retire(uow: UnitOfWork) -> None:
            if review.is_still_silent(uow, node_id, seen_at):
                review.retire(uow, node_id)

        if claims := await self._transactor.transact(find_claims):
            log.warning("recovering %d attempt(s) of a runner that died", len(claims))
            recovered = await asyncio.gather(*map(self._runner.recover, claims))
            if rest := [
                claim for claim, went_on in zip(claims, recovered, strict=True) if not went_on
            ]:
                await self._runner.give_up(rest)
        await self._transactor.transact(retire)


def _owners_and_nodes(connection: Connection) -> tuple[set[str], list[NodeRow]]:
    # Owners first: a node has its row before it has attempts, so a new one is never taken for dead.
    return attempts.read_owners(connection), nodes.read_all(connection)
