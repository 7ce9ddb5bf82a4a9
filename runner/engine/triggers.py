"""Keeping the plan's triggers running, across their crashes and across reloads."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from runner.engine.firing import Context
from runner.engine.waiting import Waiters
from runner.plan.model import TriggerEntry
from runner.sdk.trigger import Trigger
from runner.store import values
from runner.timing.durations import brief

if TYPE_CHECKING:
    from runner.engine.engine import Engine

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 60.0


class TriggerHost:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._waiters = Waiters(engine)
        self._contexts: dict[tuple[str, str], Context] = {}
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Nothing fires until `apply`, nor after this ends."""
        with self._waiters.listening():
            try:
                yield
            finally:
                self._waiters.dismiss()
                await self._stop(list(self._tasks))

    def triggers(self) -> list[Trigger]:
        """In the plan's order."""
        return [context.entry.trigger for context in self._contexts.values()]

    async def apply(self) -> None:
        """Match the engine's project. A trigger that has not changed goes on undisturbed."""
        project = self._engine.project
        wanted = {(e.chain, e.key): e for entries in project.triggers.values() for e in entries}
        kept = {name: one for name, one in self._contexts.items() if wanted.get(name) == one.entry}
        await self._stop([name for name in self._tasks if name not in kept])
        # Through the writer, so that the last firings of the stopped ones are in what is read.
        states = await self._engine.persist(
            lambda ledger: values.trigger_states(ledger.tx.connection)
        )
        self._contexts = {
            name: kept.get(name) or self._start(entry, states.get(name, {}))
            for name, entry in wanted.items()
        }

    def _start(self, entry: TriggerEntry, state: dict[str, object]) -> Context:
        context = entry.trigger.context = Context(self._engine, self._waiters, entry, state)
        if entry.trigger.is_active:
            task = asyncio.create_task(
                _supervise(context), name=f"trigger {entry.chain}/{entry.key}"
            )
            self._tasks[entry.chain, entry.key] = task
        return context

    async def _stop(self, names: list[tuple[str, str]]) -> None:
        tasks = [self._tasks.pop(name) for name in names]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=5)


async def _supervise(context: Context) -> None:
    backoff = _FIRST_BACKOFF
    while True:
        started = time.monotonic()
        try:
            return await context.entry.trigger.run()
        except (Exception, SystemExit) as error:
            if time.monotonic() - started > _LONGEST_BACKOFF:
                backoff = _FIRST_BACKOFF
            context.log.error(
                "trigger %s crashed, and restarts in %s: %r",
                context.entry.key,
                brief(backoff),
                error,
            )
            context.log.debug("where it crashed", exc_info=True)
        await asyncio.sleep(backoff)
        backoff = min(2 * backoff, _LONGEST_BACKOFF)
