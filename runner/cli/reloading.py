"""Applying a changed config or plan to a running node. A bad one leaves the last good one."""

import asyncio
import contextlib
import importlib
import logging
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from runner.admin.editing import Editor
from runner.cli.discovery import discover
from runner.cli.file_changes import FileChanges
from runner.cli.opening import Opened, load_with_store
from runner.engine.engine import Engine
from runner.engine.events import Event
from runner.plan.loader import Loader, LoadOptions, StoredChain
from runner.plan.model import Project
from runner.plan.problems import PlanError
from runner.store import stored_chains
from runner.store.connecting import StoreError

log = logging.getLogger("runner")

_QUIET_SECONDS = 0.15
"""Editors and `git pull` save in several steps."""
_LONGEST_PLUGIN_BACKOFF = 300.0


async def _nothing(*_: object) -> None:
    return


class Reloader:
    def __init__(
        self,
        engine: Engine,
        options: LoadOptions,
        opened: Opened,
        *,
        prepare: Callable[[Project], Awaitable[None]] = _nothing,
        applied: Callable[[], Awaitable[None]] = _nothing,
    ) -> None:
        """`prepare` may still refuse a project with `PlanError`; `applied` follows the swap."""
        self.problems: list[str] = []
        """Why the last reload failed."""
        self.editor = Editor(engine, self._load_with, self._apply_edit)
        self._engine = engine
        self._options = options
        self._prepare = prepare
        self._applied = applied
        self._stored_version = opened.stored_version
        self._files: list[Path] = list(opened.project.files)
        self._loaded_at = opened.project.loaded_at
        self._required = opened.existing_files
        self._files_changed = False
        self._wanted = asyncio.Event()
        self._applying = asyncio.Lock()

    def request(self) -> None:
        self._files_changed = True
        self._wanted.set()

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        changes = FileChanges(partial(loop.call_soon_threadsafe, self.request))
        loop.add_signal_handler(signal.SIGHUP, self.request)
        await asyncio.to_thread(changes.watch, self._files, since=self._loaded_at)
        task = asyncio.create_task(self._keep_reloading(changes), name="reload")
        try:
            with self._engine.events.listening(self._hear):
                self._wanted.set()  # a chain may have been stored since the load
                yield
        finally:
            task.cancel()
            changes.close()
            await asyncio.wait([task])

    async def reload(self, *, quietly: bool = False) -> None:
        async with self._applying:
            self._loaded_at = time.time()
            try:
                opened = await asyncio.to_thread(self._load)
                self._stored_version = opened.stored_version
                await self._apply(opened.project)
                self._required = opened.existing_files
            except PlanError as error:
                problems = [
                    self._engine.project.secrets.mask(str(p)) for p in error.problems if p.is_error
                ]
                if not quietly or problems != self.problems:
                    log.error("not reloaded; the last good plan stays:\n%s", "\n".join(problems))
                self.problems = problems
                self._engine.events.publish(Event("changed"))
            else:
                if not quietly:
                    log.info("reloaded: %d chain(s)", len(opened.project.chains))

    def _hear(self, event: Event) -> None:
        if event.kind == "changed":
            self._wanted.set()

    async def _keep_reloading(self, changes: FileChanges) -> None:
        backoff = 1.0
        while True:
            try:
                async with asyncio.timeout(
                    backoff if self._engine.project.registry.failures else None
                ):
                    await self._wanted.wait()
            except TimeoutError:
                backoff = min(2 * backoff, _LONGEST_PLUGIN_BACKOFF)
            is_retry = not self._wanted.is_set()
            self._wanted.clear()
            try:
                if is_retry or await self._has_changed():
                    await self.reload(quietly=is_retry)
                    await asyncio.to_thread(changes.watch, self._files, since=self._loaded_at)
            except Exception as error:
                log.error(
                    "not reloaded: %s",
                    error,
                    exc_info=not isinstance(error, StoreError),
                    extra={"once": True},
                )
                await asyncio.sleep(1)
                self.request()

    async def _has_changed(self) -> bool:
        if not self._files_changed:
            async with self._applying:
                version = await self._engine.store.read(stored_chains.version)
                seen, self._stored_version = self._stored_version, version
            return version != seen
        for _ in range(20):  # a file that never rests is read all the same
            self._files_changed = False
            await asyncio.sleep(_QUIET_SECONDS)
            if not self._files_changed:
                break
        return True

    def _loader(self) -> Loader:
        project = self._engine.project
        registry = project.registry
        if registry.failures:
            importlib.invalidate_caches()
            registry = discover()
        return Loader(self._options, registry, project.secrets, required=self._required)

    def _load(self) -> Opened:
        loader = self._loader()
        try:
            opened = load_with_store(loader, self._engine.store)
        except PlanError:
            self._files = list(dict.fromkeys((*self._files, *loader.files)))
            raise
        self._files = list(opened.project.files)
        return opened

    def _load_with(self, stored: Sequence[StoredChain]) -> Project:
        return self._loader().project(stored, self._engine.project.zone)

    async def _apply_edit(self, project: Project, version: int) -> None:
        async with self._applying:
            if version > self._stored_version and project.loaded_at >= self._loaded_at:
                with contextlib.suppress(PlanError):
                    await self._apply(project)
                    self._stored_version = version
                    return
        await self.reload(quietly=True)  # a reload came in between

    async def _apply(self, project: Project) -> None:
        engine, before = self._engine, self._engine.project
        await self._prepare(project)
        if project.config.store_url != before.config.store_url:
            log.warning("the store changes only at the next start")
        known = {(warning.path, warning.message) for warning in before.warnings}
        for warning in project.warnings:
            if (warning.path, warning.message) not in known:
                log.warning("%s", warning, extra={"bare": True})
        engine.project, self.problems = project, []
        await self._applied()
        engine.review()
