"""The operations that plugins' routes get."""

import time
from collections.abc import Mapping, Sequence

from runner.admin import control, monitors
from runner.admin.context import Context
from runner.admin.editing import Editor
from runner.admin.health import StoreProbe
from runner.admin.history import get_run
from runner.admin.lookup import find_chain, find_monitor, find_visible_run
from runner.engine.firings import ManualRun
from runner.expressions.values import Json
from runner.importers import ruok
from runner.plan.model import Project
from runner.plan.problems import unknown
from runner.plan.timetables import next_firing
from runner.sdk.api import Admin, ChainStatus, CheckInfo, DaemonInfo, MonitorStatus, RunInfo
from runner.sdk.errors import InvalidError, NotFoundError
from runner.sdk.executor import Result
from runner.store.db.connect import Connection, StoreError
from runner.store.queries import chain_status, history, statistics
from runner.store.queries.counters import ChainRow
from runner.store.queries.stored_chains import StoredRow

_MONITOR_FORMATS = {"ruok": ruok.monitor_of}


class PluginAdmin(Admin):
    """The SDK's `Admin` over this package's operations. The protocol documents each method."""

    def __init__(self, context: Context, editor: Editor, probe: StoreProbe) -> None:
        self._context = context
        self._editor = editor
        self._probe = probe

    async def complete(self, marker: str, result: Result) -> None:
        if self._context.actor.chains is not None:
            await find_visible_run(self._context, marker.partition(".")[0])
        await control.complete(self._context, marker, result)

    async def start(self, chain_id: str, values: Mapping[str, Json] | None = None) -> RunInfo:
        return await control.start(self._context, chain_id, ManualRun(dict(values or {}) or None))

    async def run(self, run_id: str) -> RunInfo:
        return await get_run(self._context, run_id)

    async def kill(self, run_id: str) -> RunInfo:
        return await control.kill(self._context, (await self.run(run_id)).id)

    async def pause(self, chain_id: str) -> bool:
        return await control.pause(self._context, chain_id)

    async def unpause(self, chain_id: str) -> bool:
        return await control.unpause(self._context, chain_id)

    def find_chain(self, id_or_name: str) -> str:
        project = self._context.project
        if id_or_name in project.chains:
            return id_or_name
        named = [chain for chain in project.chains.values() if chain.name == id_or_name]
        if len(named) > 1:
            raise InvalidError(f"{len(named)} chains are named {id_or_name!r}: use an id")
        return (named[0] if named else find_chain(project, id_or_name)).id

    async def chain(self, chain_id: str) -> ChainStatus:
        project = self._context.project
        find_chain(project, chain_id)

        def query(connection: Connection) -> ChainStatus:
            (row,) = chain_status.rows(connection, [chain_id])
            return _chain_status(project, row, history.last_starts(connection, chain_id))

        return await self._context.store.read(query)

    async def chains(self) -> list[ChainStatus]:
        project = self._context.project

        def query(connection: Connection) -> list[ChainStatus]:
            ids = [name for name in project.chains if name not in project.monitors]
            rows, starts = chain_status.rows(connection, ids), history.last_starts(connection)
            return [_chain_status(project, row, starts) for row in rows]

        return await self._context.store.read(query)

    def monitor_ids(self) -> list[str]:
        return list(self._context.project.monitors)

    async def monitors(self, monitor_ids: Sequence[str]) -> list[MonitorStatus]:
        project, started_at = self._context.project, self._context.node.started_at
        settings = {name: find_monitor(project, name) for name in monitor_ids}

        def query(connection: Connection) -> list[MonitorStatus]:
            stored_at, now = chain_status.stored_at(connection, monitor_ids), time.time()
            return [
                MonitorStatus(
                    id=name,
                    name=project.chains[name].name,
                    settings=settings[name],
                    created_at=stored_at.get(name, started_at),
                    next_check_at=next_firing(project, name, now),
                )
                for name in monitor_ids
            ]

        return await self._context.store.read(query)

    async def checks(
        self, monitor_id: str, *, offset: int = 0, limit: int = 100
    ) -> list[CheckInfo]:
        return await monitors.list_checks(self._context, monitor_id, offset=offset, limit=limit)

    async def import_job(
        self, source_format: str, job: Json, job_id: str, *, replace: bool = False
    ) -> None:
        if source_format not in _MONITOR_FORMATS:
            raise InvalidError(unknown("format", source_format, _MONITOR_FORMATS))

        def convert(before: StoredRow | None = None) -> Json:
            if before and before.kind != "monitor":
                raise NotFoundError(f"{job_id} is not a monitor")
            if not isinstance(job, Mapping):
                raise InvalidError("a job must be a JSON object")
            try:
                return _MONITOR_FORMATS[source_format](job) | {"id": job_id}
            except ValueError as error:
                raise InvalidError(str(error)) from None

        if replace:
            await self._editor.update(job_id, convert)
        else:
            await self._editor.add("monitor", [convert()])

    def daemon(self) -> DaemonInfo:
        node = self._context.node
        return DaemonInfo(node.id, node.started_at, self.mask(self._context.store.name))

    async def check_store(self) -> None:
        await self._probe.check()

    async def store_tls(self) -> str | None:
        try:
            return await self._context.store.read(statistics.tls_version)
        except StoreError:
            return None

    def mask(self, data: Json) -> Json:
        return self._context.project.secrets.mask_all(data)


def _chain_status(
    project: Project, row: ChainRow, last_starts: Mapping[str, float | None]
) -> ChainStatus:
    chain = project.chains[row.id]
    return ChainStatus(  # by position, which is quicker in a long listing
        chain.id,
        chain.name,
        chain.description,
        chain.document,
        [entry.parameters for entry in project.triggers[chain.id]],
        row.paused_at,
        row.unpaused_at,
        row.running,
        row.queued,
        row.successes,
        row.failures,
        last_starts.get(chain.id),
    )
