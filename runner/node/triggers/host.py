"""Keeping the plan's triggers running, across their crashes and across reloads."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial

from runner.engine import pause, trigger_keys
from runner.expressions.values import Json
from runner.node.backends.base import Peers
from runner.node.events import EventBus
from runner.node.housekeeping import calendars
from runner.node.tasks import Supervisor, Task, cancel, is_cancelling
from runner.node.transactor import Transactor
from runner.node.triggers.clock import Clock
from runner.node.triggers.context import Context
from runner.node.triggers.followed import FollowedChains
from runner.node.triggers.release import Releaser
from runner.node.triggers.waiters import Waiters
from runner.plan.model import Chain, Project, TriggerEntry
from runner.sdk.trigger import Trigger
from runner.store.db.connect import StoreError
from runner.store.queries import trigger_state
from runner.store.queries.trigger_state import TriggerKey
from runner.threads import in_thread

_MAX_RESTART_DELAY = 60.0
_RECOVERED_AFTER = 5.0
_START_TIMEOUT = 5.0
_TURN_TIMEOUT = 0.5
"""A trigger that has not had its turn by then is running on another daemon."""


class TriggerHost:
    """Gives each trigger its context, and a task or a place on the clock."""

    def __init__(
        self,
        transactor: Transactor,
        node_id: str,
        peers: Peers,
        events: EventBus,
        tasks: Supervisor,
        *,
        on_notice: Callable[[Iterable[Chain]], None],
        restarted_at: float | None = None,
    ) -> None:
        """`on_notice` hears which scheduled chains are about to be due.

        `restarted_at` is when the code that this process ran before stopped its triggers.
        """
        self._transactor = transactor
        self._node_id = node_id
        self._peers = peers
        self._supervisor = tasks
        self._waiters = Waiters(transactor.store, events)
        self._clock = Clock(transactor, tasks, self._note_health, on_notice, restarted_at)
        self._releaser = Releaser(transactor, events)
        self._followed = FollowedChains(lambda: transactor.project, transactor.store)
        self._contexts: dict[TriggerKey, Context] = {}
        self._tasks: dict[TriggerKey, Task] = {}
        self._turns: dict[TriggerKey, asyncio.Event] = {}
        self._chores: list[Task] = []

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Host triggers inside the block. Nothing fires until `apply`, nor after the block."""
        with self._waiters.listening():
            try:
                yield
            finally:
                self._waiters.dismiss()
                await self._clock.stop()
                await cancel([*self._chores, *self._tasks.values()])

    def triggers(self) -> list[Trigger]:
        """The hosted triggers, in the plan's order."""
        return [context.entry.trigger for context in self._contexts.values()]

    async def apply(self) -> None:
        """Match the current project. A trigger that has not changed goes on undisturbed."""
        project, keep = self._transactor.project, self._supervisor.keep
        wanted = {(e.chain, e.key): e for entries in project.triggers.values() for e in entries}
        kept = {name: one for name, one in self._contexts.items() if wanted.get(name) == one.entry}
        changed = [self._tasks.pop(name) for name in list(self._tasks) if name not in kept]
        await cancel([*self._chores, *changed])
        for name in self._contexts.keys() - kept.keys():
            self._contexts[name].clear_problem()
        await self._remember(project)
        await self._transactor.persist(pause.pause_new_chains)
        states = await self._read_states()
        self._contexts = {
            name: kept.get(name) or self._start(entry, states.get(name, {}))
            for name, entry in wanted.items()
        }
        starting = [e for n, e in wanted.items() if n not in kept and e.trigger.is_active]
        await self._clock.apply((one for one in wanted.values() if one.trigger.is_timed), states)
        self._chores = [keep("releasing blocked runs", self._releaser.run, max_delay=5)]
        if project.calendars:
            self._chores.append(keep("calendar upkeep", partial(calendars.keep_fresh, project)))
        if waits := [asyncio.create_task(self._started(entry)) for entry in starting]:
            try:
                await asyncio.wait(waits, timeout=_START_TIMEOUT)
            finally:
                for wait in waits:
                    wait.cancel()

    async def _remember(self, project: Project) -> None:
        identities = await in_thread(trigger_keys.identities, project)
        await self._transactor.persist(partial(trigger_keys.remember, by_chain=identities))

    def _note_health(self, name: TriggerKey, error: BaseException | None) -> None:
        if (context := self._contexts.get(name)) and error:
            context.note_crash(error)
        elif context:
            context.forget_crash()

    async def _read_states(self, chain_id: str | None = None) -> dict[TriggerKey, dict[str, Json]]:
        # Through the writer, so that the last firings of stopped triggers are in what is read.
        return await self._transactor.persist(
            lambda uow: trigger_state.read_all(uow.tx.connection, chain_id)
        )

    async def _started(self, entry: TriggerEntry) -> None:
        with contextlib.suppress(Exception, SystemExit):  # it only delays the word "ready"
            if not entry.trigger.every_node:
                turn = self._turns.setdefault((entry.chain, entry.key), asyncio.Event())
                timeout = _TURN_TIMEOUT if self._transactor.store.postgres else None
                await asyncio.wait_for(turn.wait(), timeout)
            await entry.trigger.started()

    def _start(self, entry: TriggerEntry, state: dict[str, Json]) -> Context:
        context = Context(
            self._transactor,
            self._node_id,
            self._supervisor,
            self._waiters,
            self._followed,
            entry,
            state,
            self._releaser.wake,
        )
        entry.trigger.context = context
        if entry.trigger.is_active:
            self._tasks[entry.chain, entry.key] = self._supervisor.keep(
                f"trigger {entry.key}",
                partial(self._run, context),
                max_delay=_MAX_RESTART_DELAY,
                chain_id=entry.chain,
            )
        return context

    async def _run(self, context: Context) -> None:
        """Run a trigger once. From a crash until it has run for a while again, it shows as down."""
        recovery = asyncio.get_running_loop().call_later(_RECOVERED_AFTER, context.forget_crash)
        try:
            await self._run_in_turn(context)
            context.forget_crash()
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if not (is_cancelling(error) or isinstance(error, StoreError)):
                context.note_crash(error)
            raise
        finally:
            recovery.cancel()

    async def _run_in_turn(self, context: Context) -> None:
        entry = context.entry
        if entry.trigger.every_node:
            return await entry.trigger.run()
        async with self._peers.exclusively(f"{entry.chain}/{entry.key}"):
            # Another daemon may have had the turn until now.
            states = await self._read_states(entry.chain)
            context.state.clear()
            context.state.update(states.get((entry.chain, entry.key), {}))
            self._turns.setdefault((entry.chain, entry.key), asyncio.Event()).set()
            return await entry.trigger.run()
