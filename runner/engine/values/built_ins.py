"""The `CHAIN_*`, `PROCESS_*` and `RUN_*` values."""

import hashlib
from collections.abc import Callable, Mapping
from datetime import tzinfo
from typing import Protocol

from runner.engine.run_state import RunState
from runner.expressions.scope import Scope
from runner.expressions.template import Template, evaluate
from runner.expressions.values import Json, Outside, Value
from runner.plan.build.listeners import DEFAULT_API_PORT
from runner.plan.model import Config, Process, Project
from runner.timing.durations import humanized
from runner.timing.instants import iso, iso_millis


class _Scope(Protocol):
    """What the built-in values of a run are made from."""

    run: RunState
    project: Project
    zone: tzinfo
    scheduled_at: float

    @property
    def globals(self) -> Scope: ...


def run_url(config: Config, run_id: str) -> str:
    return f"{config.public_url or f'http://localhost:{DEFAULT_API_PORT}'}/#/runs/{run_id}"


def durations(prefix: str, started_at: float, ended_at: float) -> dict[str, Json]:
    return {
        f"{prefix}_DURATION_SECONDS": round(ended_at - started_at, 3),
        f"{prefix}_DURATION_HUMANIZED": humanized(ended_at - started_at),
    }


def _hex(digits: int, *parts: str) -> str:
    return hashlib.blake2b("/".join(parts).encode(errors="replace")).hexdigest()[:digits]


def _uid(run: RunState) -> str:
    return f"{run.chain.id}_{_hex(32, run.row.id) if run.parent else 'main'}"


def _execution_id(run: RunState) -> str:
    return f"{iso_millis(run.row.created_at)}_{run.chain.id}_{_hex(28, run.row.id)}"


def _process_uid(run: RunState | None, process_id: str | None) -> str:
    return f"{process_id}_{_hex(32, run.row.id, process_id)}" if run and process_id else ""


def _started_by(run: RunState) -> Value:
    if name := run.row.started_by:
        return Outside(name)
    return run.parent and _started_by(run.parent)


def _duration(name: str) -> Callable[[_Scope], Value]:
    def value(scope: _Scope) -> Value:
        started, ended = scope.run.row.started_at, scope.run.row.ended_at
        return durations("CHAIN", started, ended)[name] if started and ended else None

    return value


def _written_command(process: Process) -> Value:
    command = process.parameters.get("command")
    return command.source if isinstance(command, Template) else command


OF_RUN: Mapping[str, Callable[[_Scope], Value]] = {
    "RUN_ID": lambda s: s.run.row.id,
    "RUN_URL": lambda s: run_url(s.project.config, s.run.row.id),
    "RUN_STATUS": lambda s: s.run.outcome or s.run.row.status,
    "STARTED_BY": lambda s: _started_by(s.run),
    "TRIGGER_ID": lambda s: s.run.row.trigger.partition("#")[0],
    "SCHEDULED_AT": lambda s: iso(s.scheduled_at, s.zone),
    "CHAIN_ID": lambda s: s.run.chain.id,
    "CHAIN_NAME": lambda s: s.run.chain.name,
    "CHAIN_EXEC_ID": lambda s: evaluate(s.run.chain.exec_id, s.globals),
    "CHAIN_RETRIES": lambda s: s.run.chain.retries.count,
    "CHAIN_RETRIES_COUNT": lambda s: s.run.retries_count,
    "CHAIN_QUEUE": lambda s: s.run.chain.queue or "zero",
    "CHAIN_UID": lambda s: _uid(s.run),
    "CHAIN_EXECUTION_ID": lambda s: _execution_id(s.run),
    "CHAIN_PARENT_UID": lambda s: s.run.parent and _uid(s.run.parent),
    "CHAIN_PARENT_PROCESS_UID": lambda s: _process_uid(s.run.parent, s.run.row.parent_process),
    "CHAIN_PARENT_EXECUTION_ID": lambda s: _execution_id(s.run.parent or s.run),
    "CHAIN_STARTED_AT": lambda s: s.run.row.started_at and iso_millis(s.run.row.started_at),
    "CHAIN_DURATION_SECONDS": _duration("CHAIN_DURATION_SECONDS"),
    "CHAIN_DURATION_HUMANIZED": _duration("CHAIN_DURATION_HUMANIZED"),
}

OF_PROCESS: Mapping[str, Callable[[RunState, Process], Value]] = {
    "PROCESS_ID": lambda _, process: process.id,
    "PROCESS_NAME": lambda _, process: process.name,
    "PROCESS_RETRIES": lambda _, process: process.retries.count,
    "PROCESS_EXEC_ID": lambda _, process: process.executor,
    "PROCESS_EXEC_COMMAND": lambda _, process: _written_command(process),
    "PROCESS_UID": lambda run, process: _process_uid(run, process.id),
    "PROCESS_PARENT_UID": lambda run, _: _uid(run),
    "PROCESS_EXECUTION_ID": lambda run, _: _execution_id(run),
    "PROCESS_PARENT_EXECUTION_ID": lambda run, _: _execution_id(run.parent or run),
}
