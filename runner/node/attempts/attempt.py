"""One call of an executor, and the `Attempt` that the executor sees."""

import asyncio
import json
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import asdict
from datetime import tzinfo
from functools import cached_property, partial

from runner.engine import adoption, attempts, questions
from runner.engine.effects import Claim
from runner.engine.run_state import WHOLE_RUN, RunState
from runner.engine.values.event_values import starting_values
from runner.engine.values.execution import exec_parameters
from runner.engine.values.masking import run_secrets
from runner.engine.values.scope import Overlay, RunScope
from runner.expressions.template import evaluate_strictly
from runner.expressions.values import ExpressionError, Json, join, typed
from runner.keeper.frames import Label
from runner.keeper.link import HeldJob, Link
from runner.keeper.process_tree import start_time
from runner.node.attempts.keepers import Keepers
from runner.node.attempts.output import AttemptOutput
from runner.node.attempts.result import short_summary
from runner.node.logs import LogWithFields
from runner.node.tasks import is_cancelling
from runner.node.transactor import Transactor
from runner.sdk import tracing
from runner.sdk.command import Command, Exit
from runner.sdk.executor import Executor, Parked, Result, StopReason, overrides
from runner.sdk.helpers.process import TranscriptReader, request_for, until_ended
from runner.sdk.helpers.sources import describe
from runner.sdk.plugin import Parameters
from runner.store.queries.attempts import NEVER, Chunk, note_pid
from runner.store.queries.questions import STATE_KEY as QUESTION

_NOTE_PID_AFTER = 0.25
"""A shorter-lived child is not worth a commit: its environment is enough to find it by."""
_MIN_UNTIL = 1e9
"""A smaller `until` was meant as a delay, and would have the executor called without pause."""
_CUTOFF_DELAY = 2.0
"""A node acts on a run's deadline itself. Its keeper does so only if none has by then."""
_STOP_REASONS: dict[str, StopReason] = {
    "timeout": "timeout",
    "cutoff": "kill",
    "lost": "shutdown",
    "stop": "shutdown",  # by an earlier node
}
TO_RECOVER = "runner.recover"
"""A key of the stored state: the node that claims the attempt is to call `recover`, not `run`."""


class RunningAttempt:
    """A claimed attempt while this node has it. It implements `runner.sdk.Attempt`."""

    def __init__(self, transactor: Transactor, keepers: Keepers, claim: Claim) -> None:
        self.claim = claim
        self.run_id, self.chain_id = claim.run.row.id, claim.run.row.chain
        self.process_id = claim.process.id
        self.parameters: Parameters = {}
        self.secrets = run_secrets(transactor.project, claim.run)
        position = self._position_stored = adoption.position_of(claim.attempt)
        self.output = AttemptOutput(self.secrets, self.store_output, keepers.backlog, position)
        self.cpu_time: float | None = None
        self.peak_memory: int | None = None
        self.cause: str | None = None
        """Why its command was ended, if this node did not ask for that."""
        self.is_left = False
        """Its command runs on in the keeper, for the next node."""
        self.adopted_type = ""
        """The type of the executor that started its command on another node."""
        self._transactor = transactor
        self._keepers = keepers
        self._concluder = ""
        """The type of its executor, if that can finish it on another node."""
        self._is_to_leave = False
        self._adopted: tuple[HeldJob, TranscriptReader, Json] | None = None
        self._job: HeldJob | None = None
        """If it can outlive this node. The keeper holds it until the result is committed."""
        self._commands_running = 0
        self._expires_at = math.inf
        """By this machine's clock."""
        self._state = adoption.executors_state(claim.attempt.state)
        self.is_to_recover = self._state is not None and TO_RECOVER in self.state
        if self.is_to_recover:
            self._state = attempts.changed_state(self._state, {TO_RECOVER: None})
        self._stop_reason: StopReason | None = None
        self._deadline: asyncio.Timeout | None = None
        self._pid_timer: asyncio.TimerHandle | None = None

    # What the executor sees

    @property
    def marker(self) -> str:
        return self.claim.marker

    @property
    def traceparent(self) -> str | None:
        return tracing.of_attempt(self.run_id, self.claim.run.row.traceparent, self.marker)

    @cached_property
    def log(self) -> LogWithFields:
        fields = {"chain": self.chain_id, "process_id": self.process_id, "run_id": self.run_id}
        return LogWithFields(logging.getLogger("runner.executor"), fields)

    @property
    def started_at(self) -> float:
        return (self.claim.attempt.started_at or 0) + self._skew

    @property
    def zone(self) -> tzinfo:
        return self.claim.run.chain.zone

    @property
    def stop_reason(self) -> StopReason | None:
        if self._stop_reason is None and self._deadline and self._deadline.expired():
            return "timeout"
        return self._stop_reason

    @property
    def state(self) -> Mapping[str, Json]:
        return json.loads(self._state or "{}")  # type: ignore[no-any-return]

    async def save(self, state: Mapping[str, Json]) -> None:
        # Known here at once: a kill may cancel the wait, and `on_stop` still needs the state.
        self._state = attempts.changed_state(self._state, state)
        save = partial(adoption.save_state, claimed=self.claim, state=self._state)
        await self._transactor.persist(save, self.claim.run.row.root_chain)

    def render(self, template: str, values: Mapping[str, Json]) -> str:
        compiled = self._transactor.project.registry.language.compile(template)
        return join([evaluate_strictly(compiled, Overlay(values.get, self._scope()))])

    def spawned(self, pid: int) -> None:
        self._pid_timer = asyncio.get_running_loop().call_later(
            _NOTE_PID_AFTER, self._note_pid, pid
        )

    async def run_command(self, command: Command) -> Exit:
        """What `runner.sdk.run_command` does in a node."""
        timeout = None if self._expires_at == math.inf else self._expires_at - time.time()
        environment = self._keepers.environment(self._transactor.project)
        spellings, note = self.secrets.spellings, command.note if self._concluder else None
        if spellings:
            note = self.secrets.mask_all(note, lambda _: False)
        label = Label(self.marker, self._concluder, json.dumps(note))
        request = request_for(
            self, command, environment, spellings, label, timeout=timeout, cutoff=self._cutoff()
        )
        reader = self._reader()
        return await self._follow(self._keepers.own.start(request, reader), reader, command.note)

    # Its commands

    def adopt(self, link: Link, number: int) -> None:
        """Follow a command that a dead node started, in place of calling the executor's `run`."""
        self.adopted_type = link.found[number].executor
        reader, note = self._reader(), json.loads(link.found[number].note)
        self._job = link.attach(number, reader)
        self._adopted = self._job, reader, note

    @property
    def is_in_keeper(self) -> bool:
        """Whether all that is left of it could be done by the next node."""
        return self._job is not None

    def leave(self) -> None:
        """Leave its command to the next node, now or once it has one."""
        self._is_to_leave = True
        if self._job and not self._job.ended.is_set() and self.stop_reason is None:
            self.is_left = True
            self.stop("shutdown")

    def release(self, *, is_settled: bool) -> None:
        """Free what it holds. If it is not settled in the store, its keeper holds on."""
        self.output.discard()
        if self._job and is_settled and not self.is_left:
            self._keepers.release(self._job)

    def _cutoff(self) -> float | None:
        """The seconds until a deadline of its run, or of a parent's, ends it."""
        at, process_id = math.inf, self.process_id
        run: RunState | None = self.claim.run
        while run:
            if run.deadlines and (process := run.chain.processes.get(process_id)):
                if process.is_final:
                    break
                at = min(at, *(run.deadlines.get(one, at) for one in (WHOLE_RUN, process_id)))
            process_id, run = run.row.parent_process or "", run.parent
        return None if at == math.inf else at - self._transactor.store.now() + _CUTOFF_DELAY

    def _reader(self) -> TranscriptReader:
        return TranscriptReader(self.output.write_kept, self.output.until_room)

    async def _follow(self, job: HeldJob, reader: TranscriptReader, note: Json) -> Exit:
        """Wait for a command. Its keeper has the time limit, as only it sees when the end came."""
        if self._concluder and self._job is None:
            self._job = job
            if self._is_to_leave:
                self.leave()
        self._commands_running += 1
        self._move_deadline(math.inf)
        try:
            await until_ended(job, lambda: self.is_left)
        finally:
            self._commands_running -= 1
            if job is not self._job:
                self._keepers.release(job)
            if job.facts.get("code") is not None:
                self.cpu_time = (self.cpu_time or 0) + job.facts["cpu_time"]
                self.peak_memory = max(self.peak_memory or 0, job.facts["peak_memory"]) or None
        if (cause := job.facts.get("cause")) in _STOP_REASONS and self._deadline:
            self.cause = cause
            self.stop(_STOP_REASONS[cause])
            await asyncio.Future()  # until `stop` cancels this, as it would any executor
        if not self._commands_running:
            self._move_deadline(self._expires_at - job.ended_at)
        return reader.exit(job.facts, note)

    def _move_deadline(self, seconds: float) -> None:
        if self._deadline and self._expires_at < math.inf and self.stop_reason is None:
            when = asyncio.get_running_loop().time() + seconds
            self._deadline.reschedule(None if seconds == math.inf else when)

    # What the runner does with it

    @property
    def time_limit(self) -> float | None:
        """The process's timeout or its circuit's, whichever is shorter."""
        limits = self.claim.process.timeout, self.claim.circuit_timeout
        return min(filter(None, limits), default=None)

    def prepare(self, plugin: type[Executor]) -> None:
        """Evaluate the parameters. Raises `ValueError` for a call that fails."""
        self._concluder = plugin.type if overrides(plugin, "conclude") else ""
        self.parameters = exec_parameters(self._scope(), plugin.schema)

    @property
    def ended_at(self) -> float:
        """By the store's clock. An adopted command may have ended long ago."""
        now = self._transactor.store.now()
        if self._adopted and (job := self._adopted[0]).ended.is_set():
            return max(self.claim.attempt.started_at or 0, min(now, job.ended_at - self._skew))
        return now

    def stop(self, reason: StopReason) -> None:
        """Cancel the executor's `run`, or keep it from being called. The first reason stands."""
        if self.stop_reason is None:
            self._stop_reason = reason
            if self._deadline:
                self._deadline.reschedule(0)

    async def run(self, executor: Executor) -> Result | Parked | None:
        """Call `run` within the time limit. None means that it was stopped: see `stop_reason`."""
        limit = self.time_limit
        if self._adopted:  # its keeper has the limit. If stopped, it is followed only to be ended
            limit = 0 if self._stop_reason else None
        elif limit is not None and self.claim.has_started_before:
            limit -= time.time() - self.started_at
            if self.claim.attempt.due_at >= self._deadline_at:  # it was parked until then
                self.stop("timeout")
        if self._stop_reason and not self._adopted:
            return None
        if limit is not None and not self._adopted:
            self._expires_at = time.time() + limit
        returned: Result | Parked | None = None
        deadline = asyncio.timeout(limit)
        try:
            async with deadline:
                self._deadline = deadline
                if self._adopted:
                    returned = executor.conclude(self, await self._follow(*self._adopted))
                else:
                    returned = await executor.run(self)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancelling(error):
                raise
            returned = Result(describe(error), is_own_fault=isinstance(error, ExpressionError))
        finally:
            self._stop_reason, self._deadline = self.stop_reason, None
            self._expires_at = math.inf
            if self._pid_timer:
                self._pid_timer.cancel()
        if deadline.expired():
            return None
        self._stop_reason, self.is_left = None, False  # it ended before it was cancelled
        return returned

    def parking(self, parked: Parked | None, *, leaves_node: bool) -> attempts.Parking:
        """How the engine is to park it. None puts it back. Raises for a bad time or state."""
        if parked is None:
            stored = adoption.executors_state(self.claim.attempt.state)
            state = stored if self.is_to_recover else self._state
            return attempts.Parking(None, state, leaves_node=leaves_node)
        until = NEVER if parked.until is None else parked.until
        if not (isinstance(until, int | float) and (until == 0 or until >= _MIN_UNTIL)):
            raise ValueError(f"`until` must be in epoch seconds, or 0 for now, not {until!r}")
        until = min(until - self._skew, self._deadline_at)
        state = attempts.changed_state(self._state, {**parked.state, **self._asking(parked)})
        summary = short_summary(self.secrets, str(parked.summary))
        return attempts.Parking(until, state, summary, until == self._deadline_at, leaves_node)

    def _asking(self, parked: Parked) -> dict[str, Json]:
        """The change of state that shows people its question, or withdraws an earlier one."""
        if parked.question is None:
            return {QUESTION: None} if QUESTION in self.state else {}
        question = typed(self.secrets.mask_all(asdict(parked.question), lambda _: False))
        question["approvers"] = list(parked.question.approvers)
        language = self._transactor.project.registry.language
        for name, parameter in questions.parameters_of(question["parameters"], language).items():
            question["parameters"][name] = {**parameter.schema, **question["parameters"][name]}
        return {QUESTION: question}

    @property
    def _deadline_at(self) -> float:
        """When its time is up, by the store's clock."""
        return (self.claim.attempt.started_at or 0) + (self.time_limit or math.inf)

    @property
    def _skew(self) -> float:
        """This machine's clock less the store's. Executors go by this machine's."""
        store = self._transactor.store
        return time.time() - store.now() if store.postgres else 0

    def _scope(self) -> RunScope:
        claim, values = self.claim, starting_values(self.claim.attempt)
        scope = RunScope(self._transactor.project, claim.run, claim.shared, claim.process, values)
        if claim.has_started_before:  # so that dates come out as they did at first
            scope.now = self.started_at
        return scope

    async def store_output(self, chunks: list[Chunk]) -> None:
        """Add to the log, however long the store is down."""
        add = partial(attempts.add_output, claimed=self.claim, chunks=chunks)
        if self._job and (position := self.output.position) > self._position_stored:
            self._position_stored = position
            add = partial(adoption.add_output, claimed=self.claim, chunks=chunks, position=position)
        await self._transactor.persist(add, self.claim.run.row.root_chain)

    def _note_pid(self, pid: int) -> None:
        if started_at := start_time(pid):
            key = self.claim.attempt.key
            noted = self._transactor.store.write(lambda tx: note_pid(tx, key, pid, started_at))
            noted.add_done_callback(lambda done: done.exception())  # the environment still tells
