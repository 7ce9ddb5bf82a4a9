"""The daemon: an engine with triggers and listeners in front of it."""

import asyncio
import logging

from runner import __version__
from runner.engine.admission import Firing, admit
from runner.engine.engine import Engine
from runner.engine.triggers import TriggerHost
from runner.plan.loader import LoadOptions
from runner.servers.application import TriggerServer
from runner.servers.listening import Listeners

log = logging.getLogger("runner")


class Daemon:
    def __init__(
        self, engine: Engine, options: LoadOptions, stored_version: int, forced: list[Firing]
    ) -> None:
        self._engine = engine
        self._forced = forced
        self._listeners = Listeners()
        self._triggers = TriggerHost(engine)

    async def run(self, stopping: asyncio.Event) -> int:
        engine = self._engine
        await engine.peers.take_turn(
            lambda: log.info("another daemon serves this store: standing by")
        )
        servers = engine.project.config.servers.values()
        await self._listeners.bind([server.listener for server in servers])
        async with engine.working():
            async with self._triggers.running():
                if self._forced:
                    await engine.transact(
                        lambda ledger: [admit(ledger, one) for one in self._forced]
                    )
                else:
                    await self._triggers.apply()
                triggers = self._triggers.triggers()
                self._listeners.serve({s.listener: TriggerServer(s, triggers) for s in servers})
                log.info("runner %s is ready", __version__)
                await stopping.wait()
                await self._listeners.release()
            engine.peers.give_turn()
            await self._listeners.close()
        return 0
