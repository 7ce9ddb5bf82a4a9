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

from runner.app.discovery import discover, installed_providers
from runner.app.file_changes import wait_for_change
from runner.app.project import Opened, load_with_edit, load_with_store
from runner.engine.events import ChangedEvent
from runner.node.events import EventBus
from runner.node.tasks import Supervisor, backoff, cancel, woken
from runner.node.transactor import Transactor
from runner.plan.load import Loader, LoadOptions, StoredChain
from runner.plan.model import Project
from runner.plan.problems import PlanError
from runner.store.queries import stored_chains
from runner.threads import in_thread

log = logging.getLogger("runner")

_MAX_RETRY_DELAY = 300.0


async def _nothing(*_: object) -> None:
    return


class Reloader:
    """Watches the files and the stored chains, and swaps the project when they change."""

    def __init__(
        self,
        transactor: Transactor,
        events: EventBus,
        tasks: Supervisor,
        options: LoadOptions,
        opened: Opened,
        review: Callable[[], None],
        *,
        prepare: Callable[[Project], Awaitable[None]] = _nothing,
        applied: Callable[[], Awaitable[None]] = _nothing,
    ) -> None:
        """`prepare` may still refuse a project with `PlanError`; `applied` follows the swap."""
        self.problems: list[str] = []
        """Why the last reload failed."""
        self._transactor = transactor
        self._events = events
        self._tasks = tasks
        self._review = review
        self._options = options
        self._prepare = prepare
        self._applied = applied
        self._stored_version = opened.stored_version
        self._missing: list[Path] = []
        """What the last failed load looked for: mending any of it calls for another."""
        self._waits_for_server = False
        self._files_read_at = opened.project.loaded_at
        self._required = opened.existing_files
        self._hung_up = asyncio.Event()
        self._store_changed = asyncio.Event()
        self._files_differ = asyncio.Event()
        self._was_loaded = asyncio.Event()
        self._applying = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._hung_up.set)
        watches = self._watch_files, self._watch_store, self._retry
        tasks = [
            self._tasks.keep("reloading", partial(self._or_reload, watch), max_delay=5)
            for watch in watches
        ]
        try:
            with self._events.on_change(self._store_changed):
                yield
        finally:
            await cancel(tasks)

    async def reload(self, *, quietly: bool = False, earlier: Project | None = None) -> None:
        async with self._applying:
            self._files_read_at, had_failed = time.time(), bool(self.problems)
            try:
                opened = await in_thread(self._load, earlier)
                self._stored_version = opened.stored_version
                await self._apply(opened.project)
                self._required = opened.existing_files
            except PlanError as error:
                problems = [
                    self._transactor.project.secrets.mask(str(p))
                    for p in error.problems
                    if p.is_error
                ]
                if not quietly or problems != self.problems:
                    log.error("not reloaded; the last good plan stays:\n%s", "\n".join(problems))
                self.problems, self._waits_for_server = problems, error.is_temporary
                self._was_loaded.set()
                self._events.publish(ChangedEvent())
            else:
                if not quietly or had_failed:
                    log.info("reloaded: %d chain(s)", len(opened.project.chains))

    async def _or_reload(self, watch: Callable[[], Awaitable[None]]) -> None:
        """Run a watch. If it fails, the change that it was applying must not be missed."""
        try:
            await watch()
        except Exception:
            self._hung_up.set()
            raise

    async def _watch_files(self) -> None:
        while True:
            self._files_differ.clear()
            files = list(dict.fromkeys((*self._transactor.project.files, *self._missing)))
            waits = wait_for_change(files, since=self._files_read_at), self._hung_up.wait()
            changed, *_ = tasks = [
                asyncio.create_task(one) for one in (*waits, self._files_differ.wait())
            ]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                if changed.done():
                    changed.result()
                is_wanted = changed.done() or self._hung_up.is_set()
            finally:
                for task in tasks:
                    task.cancel()
            if is_wanted:
                earlier = None if self._hung_up.is_set() else self._transactor.project
                self._hung_up.clear()
                await self.reload(earlier=earlier)

    async def _watch_store(self) -> None:
        while True:
            self._store_changed.clear()
            async with self._applying:
                version = await self._transactor.store.read(stored_chains.version)
                seen, self._stored_version = self._stored_version, version
            if version != seen:
                await self.reload(earlier=self._transactor.project)
            await self._store_changed.wait()

    async def _retry(self) -> None:
        """Reload with backoff while a plugin is broken, or a server that a load needs is down."""
        while True:
            delays = backoff(1, _MAX_RETRY_DELAY)
            while self._transactor.project.registry.failures or self._waits_for_server:
                await asyncio.sleep(next(delays))
                await self.reload(quietly=True)
            await woken(self._was_loaded, None)

    def _loader(self) -> Loader:
        project = self._transactor.project
        registry = project.registry
        if registry.failures:
            importlib.invalidate_caches()
            installed_providers.cache_clear()
            registry = discover()
        return Loader(self._options, registry, project.secrets, required=self._required)

    def _load(self, earlier: Project | None) -> Opened:
        loader, running = self._loader(), self._transactor.project.stored_ids
        try:
            store = self._transactor.store
            opened = load_with_store(loader, store, earlier, must_load=lambda one: one in running)
        except PlanError:
            self._missing = loader.files
            raise
        return opened

    def load_with(self, stored: Sequence[StoredChain]) -> Project:
        """Load the files with these stored chains, to check an edit. It blocks."""
        current, store = self._transactor.project, self._transactor.store
        return load_with_edit(self._loader(), store, stored, current)

    async def apply_edit(self, project: Project, version: int) -> None:
        """Take up the project that an edit of the stored chains was checked with."""
        async with self._applying:
            if (
                version > self._stored_version
                and project.loaded_at >= self._transactor.project.loaded_at
            ):
                with contextlib.suppress(PlanError):
                    await self._apply(project)
                    self._stored_version = version
                    return
        await self.reload(quietly=True)  # a reload came in between

    async def _apply(self, project: Project) -> None:
        before = self._transactor.project
        await self._prepare(project)
        if project.config.store_url != before.config.store_url:
            log.warning("a change of store takes effect only after a stop and a start")
        known = {(warning.path, warning.message) for warning in before.warnings}
        for warning in project.warnings:
            if (warning.path, warning.message) not in known:
                log.warning("%s", warning, extra={"bare": True})
        self._transactor.project, self.problems, self._missing = project, [], []
        if project.files != before.files:
            self._files_differ.set()
        self._waits_for_server = False
        self._was_loaded.set()
        await self._applied()
        self._review()
