"""The daemon: a node with triggers and listeners in front of it."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from runner.admin.context import context_of
from runner.admin.editing import Editor
from runner.app import banner, systemd
from runner.app.process import ConsoleOptions, Life, forced_firings, run_node
from runner.app.project import Opened, open_project
from runner.app.reload import Reloader
from runner.app.warm_starts import offer_warm_starts
from runner.engine.admit import admit
from runner.engine.firings import Firing, ManualRun
from runner.node.housekeeping.lateness import watch_for_lateness
from runner.node.housekeeping.retention import keep_pruning
from runner.node.node import Node
from runner.node.tasks import cancel
from runner.node.triggers.host import TriggerHost
from runner.plan.listeners import Listener
from runner.plan.load import LoadOptions
from runner.plan.model import Project

if TYPE_CHECKING:
    from runner.servers.listening import Listeners

log = logging.getLogger("runner")


def run_daemon(
    options: LoadOptions, console: ConsoleOptions, forced: Sequence[str], asked: ManualRun
) -> None:
    """Serve until a signal comes. With `forced` chains, they run and no trigger starts anything."""

    async def serve(node: Node, opened: Opened, life: Life) -> None:
        firings = forced_firings(opened.project, forced, asked)
        await Daemon(node, options, opened, firings, life).run()

    run_node("daemon", partial(open_project, options), console, serve)


class Daemon:
    """Owns a node, and puts triggers, listeners, reloading and housekeeping around it."""

    def __init__(
        self, node: Node, options: LoadOptions, opened: Opened, forced: list[Firing], life: Life
    ) -> None:
        transactor, events, tasks = node.transactor, node.events, node.tasks
        self._node = node
        self._transactor = transactor
        self._context = context_of(node)
        self._forced = forced
        self._life = life
        self._triggers = TriggerHost(
            transactor,
            node.state.row.id,
            node.peers,
            events,
            tasks,
            on_notice=node.attempts.expect,
            restarted_at=life.received.stopped_at if life.received else None,
        )
        self._reloader = Reloader(
            transactor,
            events,
            tasks,
            options,
            opened,
            node.review,
            prepare=self._bind,
            applied=self._serve_reloaded,
        )
        self._listeners: Listeners | None = None
        self._api: Any = None
        self._is_serving = False
        self._announced: Project | None = None

    async def run(self) -> None:
        node = self._node
        if not await self._take_turn(self._life.stopping):
            return
        await self._bind(self._transactor.project)
        async with node.working():
            try:
                await self._serve_until_stopped()
            finally:
                if handover := self._life.handover:
                    handover.turn = node.peers.keep_turn()
                node.peers.give_turn()  # a successor starts while our processes finish
                if self._listeners:
                    await self._listeners.close()

    async def _take_turn(self, stopping: asyncio.Event) -> bool:
        stood_by = False

        def stand_by() -> None:
            nonlocal stood_by
            stood_by = True
            log.info("another daemon serves this store: standing by to take over")
            systemd.notify("READY=1", "STATUS=standing by")

        kept = self._life.received.turn if self._life.received else None
        turn = asyncio.create_task(self._node.peers.take_turn(stand_by, kept))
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

    async def _serve_until_stopped(self) -> None:
        transactor, node = self._transactor, self._node
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self._triggers.running())
            stack.push_async_callback(self._stop_listening)
            if self._forced and not self._life.received:
                await transactor.transact(lambda uow: [admit(uow, one) for one in self._forced])
            self._is_serving = True
            await self._serve()
            await stack.enter_async_context(self._reloader.watching())
            chores = [
                node.tasks.keep(
                    chore.__name__, partial(chore, transactor, node.events), max_delay=60
                )
                for chore in (watch_for_lateness, keep_pruning)
            ]
            if sys.platform == "linux":
                chores.append(node.tasks.start("warm starts", offer_warm_starts(transactor)))
            stack.push_async_callback(cancel, chores)
            self._announced = transactor.project
            await banner.announce(
                self._context, self._listeners, self._api, with_triggers=not self._forced
            )
            await self._life.serve()

    async def _bind(self, project: Project) -> None:
        config = project.config
        wanted = [owner.listener for owner in (*config.servers.values(), config.api) if owner]
        kept = self._life.received.sockets if self._life.received else {}
        if (wanted or kept) and self._listeners is None:
            from runner.servers.listening import Listeners

            self._listeners = Listeners(kept)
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

        config, triggers = self._transactor.project.config, self._triggers.triggers()
        applications: dict[Listener, Any] = {
            server.listener: TriggerServer(server, triggers) for server in config.servers.values()
        }
        if config.api:
            applications[config.api.listener] = self._api or await self._start_api()
        self._listeners.serve(applications)

    async def _serve_reloaded(self) -> None:
        await self._serve()
        if self._is_serving and (earlier := self._announced):
            self._announced = project = self._transactor.project
            await banner.announce_changes(
                earlier, project, self._listeners, with_triggers=not self._forced
            )

    async def _start_api(self) -> Any:
        from runner.web.api import create_application

        reloader = self._reloader
        self._api = create_application(
            self._context,
            Editor(self._context, reloader.load_with, reloader.apply_edit),
            lambda: reloader.problems,
        )
        await self._api.start()
        return self._api

    async def _stop_listening(self) -> None:
        self._is_serving = False
        if self._api:
            self._api.close()
        if self._listeners:
            if handover := self._life.handover:
                handover.sockets = self._listeners.keep_open()
            await self._listeners.release()
