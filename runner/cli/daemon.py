"""The daemon: an engine with triggers and listeners in front of it."""

import asyncio
import contextlib
import logging
import signal
from typing import TYPE_CHECKING, Any

from runner.admin.overdue import watch_for_overdue
from runner.admin.pruning import keep_pruning
from runner.cli import banner
from runner.cli.opening import Opened
from runner.cli.reloading import Reloader
from runner.engine.admission import Firing, admit
from runner.engine.engine import Engine
from runner.engine.triggers import TriggerHost
from runner.plan.loader import LoadOptions
from runner.plan.model import Listener, Project

if TYPE_CHECKING:
    from runner.servers.listening import Listeners

log = logging.getLogger("runner")


class Daemon:
    def __init__(
        self, engine: Engine, options: LoadOptions, opened: Opened, forced: list[Firing]
    ) -> None:
        """With `forced` firings, no trigger starts anything."""
        self._engine = engine
        self._forced = forced
        self._triggers = TriggerHost(engine)
        self._reloader = Reloader(engine, options, opened, prepare=self._bind, applied=self._serve)
        self._listeners: Listeners | None = None
        self._api: Any = None
        self._is_serving = False

    async def run(self, stopping: asyncio.Event) -> int:
        engine = self._engine
        signal.signal(signal.SIGHUP, lambda *_: None)  # a standby reloads when it takes over
        if not await self._take_turn(stopping):
            return 0
        await self._bind(engine.project)
        async with engine.working():
            try:
                await self._serve_until(stopping)
            finally:
                engine.peers.give_turn()  # a successor starts while our processes finish
                if self._listeners:
                    await self._listeners.close()
        return 0

    async def _take_turn(self, stopping: asyncio.Event) -> bool:
        stood_by = False

        def stand_by() -> None:
            nonlocal stood_by
            stood_by = True
            log.info("another daemon serves this store: standing by to take over")

        turn = asyncio.create_task(self._engine.peers.take_turn(stand_by))
        stop = asyncio.create_task(stopping.wait())
        await asyncio.wait((turn, stop), return_when=asyncio.FIRST_COMPLETED)
        stop.cancel()
        if stopping.is_set():
            turn.cancel()
            return False
        await turn
        if stood_by:
            log.info("taking over")
            await self._reloader.reload(quietly=True)  # the files may have changed meanwhile
        return True

    async def _serve_until(self, stopping: asyncio.Event) -> None:
        engine = self._engine
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self._triggers.running())
            stack.push_async_callback(self._stop_listening)
            if self._forced:
                await engine.transact(lambda ledger: [admit(ledger, one) for one in self._forced])
            self._is_serving = True
            await self._serve()
            await stack.enter_async_context(self._reloader.watching())
            for chore in (watch_for_overdue, keep_pruning):
                stack.callback(asyncio.create_task(chore(engine), name=chore.__name__).cancel)
            await banner.announce(
                engine, self._listeners, self._api, with_triggers=not self._forced
            )
            await stopping.wait()

    async def _bind(self, project: Project) -> None:
        config = project.config
        wanted = [owner.listener for owner in (*config.servers.values(), config.api) if owner]
        if wanted and self._listeners is None:
            from runner.servers.listening import Listeners

            self._listeners = Listeners()
        if self._listeners:
            await self._listeners.bind(wanted)

    async def _serve(self) -> None:
        if not self._is_serving:
            return
        if not self._forced:
            await self._triggers.apply()
        if self._listeners is None:
            return
        from runner.servers.application import TriggerServer

        config, triggers = self._engine.project.config, self._triggers.triggers()
        applications: dict[Listener, Any] = {
            server.listener: TriggerServer(server, triggers) for server in config.servers.values()
        }
        if config.api:
            applications[config.api.listener] = self._api or await self._start_api()
        self._listeners.serve(applications)

    async def _start_api(self) -> Any:
        from runner.admin.api import create_application

        reloader = self._reloader
        self._api = create_application(self._engine, reloader.editor, lambda: reloader.problems)
        await self._api.start()
        return self._api

    async def _stop_listening(self) -> None:
        self._is_serving = False
        if self._api:
            self._api.close()
        if self._listeners:
            await self._listeners.release()
