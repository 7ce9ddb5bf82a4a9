"""Running claimed attempts on this node."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeAlias

from runner.engine import leftovers
from runner.engine.composing import Overlay
from runner.engine.concluding import conclude
from runner.engine.events import Event
from runner.engine.ledger import Ledger
from runner.engine.output import AttemptOutput
from runner.engine.queueing import Job, executor_of, requeue, starting_facts
from runner.engine.results import Conclusion, record_result
from runner.engine.scope import RunScope
from runner.expressions.template import evaluate, evaluate_parameters
from runner.expressions.values import Json, join
from runner.plan.parameters import coerce, note_secrets
from runner.sdk.executor import Executor, Result
from runner.sdk.plugin import Parameters
from runner.store import attempts
from runner.store.attempts import AttemptKey, Chunk, Status
from runner.timing.durations import brief

if TYPE_CHECKING:
    from runner.engine.engine import Engine

log = logging.getLogger("runner.engine")

Interruption: TypeAlias = Literal["killed", "lost", "suspended"]

_ERRORS = {"killed": "killed", "lost": "lost: runner was shut down while it was running"}
_NOTE_PID_AFTER = 0.25
"""A shorter-lived child is not worth a commit: its environment is enough to find it by."""


class Performance:
    """One running attempt. It is the `Attempt` that its executor sees."""

    def __init__(self, engine: "Engine", job: Job) -> None:
        self.job = job
        self.parameters: Parameters = {}
        self.output = AttemptOutput(engine.project.secrets, self._store_output)
        self.is_resumable = False
        self.interruption: Interruption | None = None
        self._engine = engine
        self._deadline: asyncio.Timeout | None = None
        self._pid_timer: asyncio.TimerHandle | None = None

    @property
    def marker(self) -> str:
        return leftovers.marker(self.job)

    @property
    def started_at(self) -> float:
        store = self._engine.store
        skew = time.time() - store.now() if store.postgres else 0  # executors go by this machine
        return (self.job.attempt.started_at or 0) + skew

    @property
    def zone(self) -> tzinfo:
        return self.job.run.chain.zone

    def spawned(self, pid: int) -> None:
        self._pid_timer = asyncio.get_running_loop().call_later(
            _NOTE_PID_AFTER, self._note_pid, pid
        )

    def render(self, template: str, values: Mapping[str, Json]) -> str:
        compiled = self._engine.project.registry.language.compile(template)
        return join([evaluate(compiled, Overlay(values.get, self._scope()))])

    def _scope(self) -> RunScope:
        job = self.job
        return RunScope(self._engine, job.run, job.shared, job.process, starting_facts(job.attempt))

    def interrupt(self, why: Interruption) -> None:
        if self._deadline and self._deadline.expired():
            return
        self.interruption = self.interruption or why
        if self._deadline:
            self._deadline.reschedule(0)

    async def execute(self, executors: dict[type[Executor], Executor]) -> tuple[Status, Result]:
        process = self.job.process
        limit = allowed = min(
            filter(None, (process.timeout, self.job.circuit_timeout)), default=None
        )
        if self.job.refusal:
            return "failed", Result(self.job.refusal)
        deadline = None
        try:
            executor = self._prepare(executors)
            if limit is not None and self.is_resumable:
                limit -= time.time() - self.started_at
            if not self.interruption:
                async with asyncio.timeout(limit) as deadline:
                    self._deadline = deadline
                    result = await executor.run(self)
                if not deadline.expired():
                    self.interruption = None
                    return "success" if result.error is None else "failed", result
        except (Exception, SystemExit) as error:
            if not (deadline and deadline.expired()):
                self.interruption = None
                return "failed", Result(_describe(error))
        finally:
            self._deadline = None
            if self._pid_timer:
                self._pid_timer.cancel()
        if self.interruption == "suspended":
            return "queued", Result()
        if self.interruption:
            return self.interruption, Result(_ERRORS[self.interruption])
        fails = process.timeout_fails or allowed != process.timeout
        return "timeout", Result(f"timed out after {brief(allowed or 0)}" if fails else None)

    def _prepare(self, executors: dict[type[Executor], Executor]) -> Executor:
        job, project = self.job, self._engine.project
        plugin = executor_of(project, job.process)
        if plugin is None:
            raise ValueError(
                f"the executor {job.process.executor} is not in the config, or not installed"
            )
        self.is_resumable = plugin.resumable
        own = job.process.parameters
        if job.process.has_calls:
            own = coerce(evaluate_parameters(own, self._scope()), plugin.schema)
            note_secrets(own, plugin.schema, project.secrets)
        self.parameters = {
            **project.config.entry("executor", job.process.executor).parameters,
            **own,
        }
        return executors.get(plugin) or executors.setdefault(plugin, plugin())

    async def _store_output(self, chunks: list[Chunk]) -> None:
        row, attempt = self.job.run.row, self.job.attempt

        def store(ledger: Ledger) -> None:
            ledger.lock(row.family)  # so that a run's chunks commit in the order of their numbers
            attempts.add_output(ledger.tx, attempt.key, chunks)
            ledger.events.append(Event("output", row.chain, row.id, process=attempt.process))

        await self._engine.transact(store, row.family)

    def _note_pid(self, pid: int) -> None:
        if started_at := leftovers.start_time(pid):
            key = self.job.attempt.key
            noted = self._engine.store.write(lambda tx: attempts.note_pid(tx, key, pid, started_at))
            noted.add_done_callback(lambda done: done.exception())  # the environment still tells


def _describe(error: BaseException) -> str:
    is_explained = isinstance(error, ValueError | OSError) and str(error)
    return str(error) if is_explained else f"{type(error).__name__}: {error}".rstrip(": ")


class Performer:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._executors: dict[type[Executor], Executor] = {}
        self._running: dict[AttemptKey, Performance] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._for_all: Interruption | None = None

    def __len__(self) -> int:
        return len(self._running)

    def __contains__(self, key: AttemptKey) -> bool:
        return key in self._running

    def start(self, job: Job) -> "asyncio.Task[None]":
        """Run an attempt. The task ends once its result is committed."""
        performance = self._running[job.attempt.key] = Performance(self._engine, job)
        if job.attempt.stop_requested:
            performance.interrupt("killed")
        elif self._for_all:
            self._interrupt_for_shutdown(performance)
        task = asyncio.create_task(self._perform(performance))
        self._tasks.add(task)
        return task

    def interrupt(self, key: AttemptKey, why: Interruption) -> None:
        if performance := self._running.get(key):
            performance.interrupt(why)

    def shut_down(self, *, at_once: bool) -> None:
        """Put back what can go on elsewhere. `at_once` also ends the rest, as lost."""
        self._for_all = "lost" if at_once else self._for_all or "suspended"
        for performance in self._running.values():
            self._interrupt_for_shutdown(performance)

    def _interrupt_for_shutdown(self, performance: Performance) -> None:
        plugin = executor_of(self._engine.project, performance.job.process)
        if plugin and plugin.resumable:
            performance.interrupt("suspended")
        elif self._for_all == "lost":
            performance.interrupt("lost")

    async def close(self) -> None:
        """Wait for every attempt, then close the executors."""
        while self._tasks:
            await asyncio.wait(self._tasks)
        for executor in self._executors.values():
            with contextlib.suppress(Exception):
                await executor.close()

    async def _perform(self, performance: Performance) -> None:
        engine, job = self._engine, performance.job
        family = job.run.row.family
        try:
            status, result = await performance.execute(self._executors)
            if status == "queued":
                await performance.output.close()
                await engine.persist(lambda ledger: put_back(ledger, job), family)
            else:
                conclusion = await conclude(engine, job, status, result, performance.output)
                record = partial(record_result, conclusion=conclusion)
                await engine.persist(record, family, job.attempt.key)
        except Exception as error:
            if engine.is_abandoning:
                return
            # A fault of ours or of a plugin must not leave the attempt running for ever.
            log.exception("could not record the result of %s", job.process.id)
            text = engine.project.secrets.mask(f"its result could not be recorded: {error!r}")
            failed = replace(job.attempt, status="failed", error=text, ended_at=engine.store.now())
            await engine.persist(lambda ledger: record_result(ledger, Conclusion(failed)), family)
        finally:
            if self._running.get(job.attempt.key) is performance:
                del self._running[job.attempt.key]
            self._tasks.discard(asyncio.current_task())


def put_back(ledger: Ledger, job: Job) -> None:
    """Queue a resumable attempt again, if it is still with the node that the job names."""
    ledger.run(job.attempt.run)
    ledger.engine.dispatcher.release(ledger, job.attempt)
    attempt = attempts.by_key(ledger.tx, job.attempt.key)
    if attempt and attempt.status == "running" and attempt.node == job.attempt.node:
        requeue(ledger, attempt)
