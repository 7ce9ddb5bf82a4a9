"""Keeping the plan's triggers running, across their crashes and across reloads."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from runner.engine import calendar_upkeep
from runner.engine.clock import Clock, Name
from runner.engine.firing import Context
from runner.engine.releasing import Releaser
from runner.engine.waiting import Waiters
from runner.plan.model import TriggerEntry
from runner.sdk.trigger import Trigger
from runner.store import values
from runner.store.connecting import StoreError
from runner.timing.durations import brief

if TYPE_CHECKING:
    from runner.engine.engine import Engine

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 60.0
_PATIENCE = 5.0
"""How long a trigger may take to start or to stop."""
_TURN_PATIENCE = 0.5
"""A trigger that has not had its turn by then is running on another daemon."""


class TriggerHost:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._waiters = Waiters(engine)
        self._contexts: dict[Name, Context] = {}
        self._tasks: dict[Name, asyncio.Task[None]] = {}
        self._turns: dict[Name, asyncio.Event] = {}
        self._clock = Clock(engine)
        self._releaser = Releaser(engine)
        self._chores: list[asyncio.Task[None]] = []

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Nothing fires until `apply`, nor after this ends."""
        with self._waiters.listening():
            try:
                yield
            finally:
                self._waiters.dismiss()
                await self._clock.stop()
                await _cancel([*self._chores, *self._tasks.values()])

    def triggers(self) -> list[Trigger]:
        """In the plan's order."""
        return [context.entry.trigger for context in self._contexts.values()]

    async def apply(self) -> None:
        """Match the engine's project. A trigger that has not changed goes on undisturbed."""
        project = self._engine.project
        wanted = {(e.chain, e.key): e for entries in project.triggers.values() for e in entries}
        kept = {name: one for name, one in self._contexts.items() if wanted.get(name) == one.entry}
        changed = [self._tasks.pop(name) for name in list(self._tasks) if name not in kept]
        await _cancel([*self._chores, *changed])
        # Through the writer, so that the last firings of the stopped ones are in what is read.
        states = await self._engine.persist(
            lambda ledger: values.trigger_states(ledger.tx.connection)
        )
        self._contexts = {
            name: kept.get(name) or self._start(entry, states.get(name, {}))
            for name, entry in wanted.items()
        }
        starting = [e for n, e in wanted.items() if n not in kept and e.trigger.is_active]
        await self._clock.apply((one for one in wanted.values() if one.trigger.is_timed), states)
        self._chores = [asyncio.create_task(self._releaser.run(), name="releaser")]
        if project.calendars:
            upkeep = calendar_upkeep.keep_up(project)
            self._chores.append(asyncio.create_task(upkeep, name="calendars"))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                await asyncio.gather(*map(self._started, starting), return_exceptions=True)

    async def _started(self, entry: TriggerEntry) -> None:
        if not entry.trigger.every_node:
            turn = self._turns.setdefault((entry.chain, entry.key), asyncio.Event())
            await asyncio.wait_for(
                turn.wait(), _TURN_PATIENCE if self._engine.store.postgres else None
            )
        await entry.trigger.started()

    def _start(self, entry: TriggerEntry, state: dict[str, object]) -> Context:
        context = Context(self._engine, self._waiters, entry, state, self._releaser.look)
        entry.trigger.context = context
        if entry.trigger.is_active:
            task = asyncio.create_task(
                self._supervise(context), name=f"trigger {entry.chain}/{entry.key}"
            )
            self._tasks[entry.chain, entry.key] = task
        return context

    async def _supervise(self, context: Context) -> None:
        backoff = _FIRST_BACKOFF
        while True:
            started = time.monotonic()
            try:
                return await self._run(context)
            except (Exception, SystemExit) as error:
                if time.monotonic() - started > _LONGEST_BACKOFF:
                    backoff = _FIRST_BACKOFF
                what = "lost the store" if isinstance(error, StoreError) else "crashed"
                message = "trigger %s %s, and restarts in %s: %r"
                context.log.error(message, context.entry.key, what, brief(backoff), error)
                context.log.debug("where it crashed", exc_info=True)
            await asyncio.sleep(backoff)
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    async def _run(self, context: Context) -> None:
        engine, entry = self._engine, context.entry
        if entry.trigger.every_node:
            return await entry.trigger.run()
        async with engine.peers.exclusively(f"{entry.chain}/{entry.key}"):
            # Another daemon may have had the turn until now.
            states = await engine.persist(
                lambda ledger: values.trigger_states(ledger.tx.connection, entry.chain)
            )
            context.state.clear()
            context.state.update(states.get((entry.chain, entry.key), {}))
            self._turns.setdefault((entry.chain, entry.key), asyncio.Event()).set()
            return await entry.trigger.run()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=_PATIENCE)
