"""Taking over from nodes that have died."""

import asyncio
import logging
from collections.abc import Callable, Collection
from functools import partial

from runner.engine import adoption, review
from runner.engine.effects import Claim
from runner.engine.node_state import NodeState
from runner.engine.unit_of_work import UnitOfWork
from runner.keeper.link import Link
from runner.node.attempts.keepers import Keepers
from runner.node.attempts.runner import AttemptRunner
from runner.node.backends.base import Peers
from runner.node.transactor import Transactor
from runner.store.db.connect import Connection
from runner.store.queries import attempts, nodes
from runner.store.queries.nodes import NodeRow

log = logging.getLogger("runner.engine")


class Recovery:
    """Finds the nodes that have died, adopts or settles their attempts, and retires them."""

    def __init__(
        self,
        transactor: Transactor,
        node: NodeState,
        peers: Peers,
        runner: AttemptRunner,
        keepers: Keepers,
        on_adopted_end: Callable[[], None],
    ) -> None:
        self._transactor = transactor
        self._node = node
        self._peers = peers
        self._runner = runner
        self._keepers = keepers
        self._on_adopted_end = on_adopted_end
        self._has_swept = False

    async def recover(self) -> list[NodeRow]:
        """Recover the work of every dead node. Returns the other nodes, those that live."""
        own = self._node.row
        owners, listed = await self._transactor.store.read(_owners_and_nodes)
        others = [node for node in listed if node.id != own.id]
        living = await self._peers.living(others)
        if not self._is_its_turn(living):
            return living
        seen_at = dict.fromkeys(owners) | {node.id: node.seen_at for node in others}
        one_shots = {node.id for node in others if node.role == "one-shot"}
        for node_id in seen_at.keys() - {own.id, *(node.id for node in living)}:
            self._has_swept = False
            await self._peers.fence(node_id)
            async with self._peers.recovering(node_id):
                await self._take_over(node_id, seen_at[node_id], node_id in one_shots)
        if not self._has_swept:
            await self._sweep()
            self._has_swept = True
        return living

    def _is_its_turn(self, living: list[NodeRow]) -> bool:
        """Whether this node should recover. One that will soon be gone leaves that to others."""
        own = self._node.row
        lasting = (one for one in living if one.state == "serving" and one.role != "one-shot")
        is_relieved = own.role == "one-shot" and any(one.host == own.host for one in lasting)
        return own.state == "serving" and not is_relieved

    async def _take_over(self, node_id: str, seen_at: float | None, is_one_shot: bool) -> None:
        def find_claims(uow: UnitOfWork) -> list[Claim]:
            is_dead = review.is_still_silent(uow, node_id, seen_at)
            return review.claims_of(uow, node_id) if is_dead else []

        def retire(uow: UnitOfWork) -> None:
            if review.is_still_silent(uow, node_id, seen_at):
                # With no daemon to come, nobody else would finish a dead one-shot's runs.
                own = self._node.row
                review.retire(
                    uow, node_id, own.id if is_one_shot and own.role == "one-shot" else ""
                )

        if claims := await self._transactor.transact(find_claims):
            await self._recover_all(claims)
        await self._transactor.transact(retire)

    async def _recover_all(self, claims: list[Claim]) -> None:
        keepers = {adoption.keeper_of(claim.attempt) for claim in claims}
        links = {keeper: await self._keepers.reach(keeper) for keeper in keepers}
        adopted = await asyncio.gather(
            *(self._adopt(claim, links[adoption.keeper_of(claim.attempt)]) for claim in claims)
        )
        if any(adopted):
            log.info("adopting %d attempt(s) of an earlier runner", sum(adopted))
        rest = [claim for claim, is_adopted in zip(claims, adopted, strict=True) if not is_adopted]
        if rest:
            log.warning("recovering %d attempt(s) of a runner that died", len(rest))
        went_on = await asyncio.gather(*map(self._runner.recover, rest))
        lost = [claim for claim, goes_on in zip(rest, went_on, strict=True) if not goes_on]
        ended = {claim.marker for claim in lost}
        spared = {claim.marker for claim in rest} - ended
        await self._clear(list(filter(None, links.values())), ended, spared)
        if lost:
            await self._runner.give_up(lost)

    async def _adopt(self, claim: Claim, link: Link | None) -> bool:
        """Go on with an attempt's command, or run one that never began. False if neither can be."""
        if link is None:
            return False
        persist, root_chain = self._transactor.persist, claim.run.row.root_chain
        numbers = [number for number, label in link.found.items() if label.marker == claim.marker]
        if not self._runner.can_adopt(claim, link.found[numbers[-1]].executor if numbers else None):
            return False
        if numbers:
            if own := await persist(partial(adoption.adopt, found=claim), root_chain):
                task = self._runner.start(own, (link, numbers[-1]))
                task.add_done_callback(lambda _: self._on_adopted_end())
        elif link.is_complete and not claim.attempt.state:
            await persist(partial(adoption.queue_again, found=claim), root_chain)
        else:
            return False
        return True

    async def _sweep(self) -> None:
        """Dismiss the keepers of retired nodes, and end the commands that were given up."""
        # The folders first: a node has its row before it has a folder.
        if unattended := self._keepers.unattended():
            owners, listed = await self._transactor.store.read(_owners_and_nodes)
            for node_id in unattended - owners - {node.id for node in listed}:
                if link := await self._keepers.reach(node_id, waits=False):
                    await self._clear([link])

    async def _clear(
        self, links: list[Link], ended: Collection[str] = (), spared: Collection[str] = ()
    ) -> None:
        running = await self._transactor.store.read(nodes.read_running)
        wanted = {f"{run_id}.{number}" for run_id, number in running}.difference(ended)
        for link in links:
            await self._keepers.clear(link, wanted, spared)


def _owners_and_nodes(connection: Connection) -> tuple[set[str], list[NodeRow]]:
    # Owners first: a node has its row before it has attempts, so a new one is never taken for dead.
    return attempts.read_owners(connection), nodes.read_all(connection)
