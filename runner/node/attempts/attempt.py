"""One call of an executor, and the `Attempt` that the executor sees."""

import asyncio
import json
import logging
import math
import time
from collections.abc import Mapping
from datetime import tzinfo
from functools import cached_property, partial

from runner.engine import attempts
from runner.engine.effects import Claim
from runner.engine.values.event_values import starting_values
from runner.engine.values.scope import Overlay, RunScope
from runner.expressions.template import evaluate, evaluate_parameters
from runner.expressions.values import Json, join
from runner.node.attempts import orphans
from runner.node.attempts.output import AttemptOutput
from runner.node.attempts.result import short_summary
from runner.node.logs import LogWithFields
from runner.node.tasks import is_cancelling
from runner.node.transactor import Transactor
from runner.plan.values.parameters import coerce, note_secrets
from runner.sdk.executor import Executor, Parked, Result, StopReason
from runner.sdk.plugin import Parameters
from runner.store.queries.attempts import NEVER, Chunk, note_pid

_NOTE_PID_AFTER = 0.25
"""A shorter-lived child is not worth a commit: its environment is enough to find it by."""
_MIN_UNTIL = 1e9
"""A smaller `until` was meant as a delay, and would have the executor called without pause."""
TO_RECOVER = "runner.recover"
"""A key of the stored state: the node that claims the attempt is to call `recover`, not `run`."""


class RunningAttempt:
    """A claimed attempt while this node has it. It implements `runner.sdk.Attempt`."""

    def __init__(self, transactor: Transactor, claim: Claim) -> None:
        self.claim = claim
        self.run_id, self.chain_id = claim.run.row.id, claim.run.row.chain
        self.process_id = claim.process.id
        self.parameters: Parameters = {}
        self.output = AttemptOutput(transactor.project.secrets, self._store_output)
        self._transactor = transactor
        self._state = claim.attempt.state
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
        save = partial(attempts.save_state, claimed=self.claim, state=self._state)
        await self._transactor.persist(save, self.claim.run.row.root_chain)

    def render(self, template: str, values: Mapping[str, Json]) -> str:
        compiled = self._transactor.project.registry.language.compile(template)
        return join([evaluate(compiled, Overlay(values.get, self._scope()))])

    def spawned(self, pid: int) -> None:
        self._pid_timer = asyncio.get_running_loop().call_later(
            _NOTE_PID_AFTER, self._note_pid, pid
        )

    # What the runner does with it

    @property
    def time_limit(self) -> float | None:
        """The process's timeout or its circuit's, whichever is shorter."""
        limits = self.claim.process.timeout, self.claim.circuit_timeout
        return min(filter(None, limits), default=None)

    def prepare(self, plugin: type[Executor]) -> None:
        """Evaluate the parameters. Raises `ValueError` for a call that fails."""
        process, project = self.claim.process, self._transactor.project
        own = process.parameters
        if process.has_calls:
            own = coerce(evaluate_parameters(own, self._scope()), plugin.schema)
            note_secrets(own, plugin.schema, project.secrets)
        self.parameters = {**project.config.entry("executor", process.executor).parameters, **own}

    def stop(self, reason: StopReason) -> None:
        """Cancel the executor's `run`, or keep it from being called. The first reason stands."""
        if self.stop_reason is None:
            self._stop_reason = reason
            if self._deadline:
                self._deadline.reschedule(0)

    async def run(self, executor: Executor) -> Result | Parked | None:
        """Call `run` within the time limit. None means that it was stopped: see `stop_reason`."""
        limit = self.time_limit
        if limit is not None and self.claim.has_started_before:
            limit -= time.time() - self.started_at
            if self.claim.attempt.due_at >= self._deadline_at:  # it was parked until then
                self.stop("timeout")
        if self._stop_reason:
            return None
        returned: Result | Parked | None = None
        deadline = asyncio.timeout(limit)
        try:
            async with deadline:
                self._deadline = deadline
                returned = await executor.run(self)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancelling(error):
                raise
            returned = Result(describe(error))
        finally:
            self._stop_reason, self._deadline = self.stop_reason, None
            if self._pid_timer:
                self._pid_timer.cancel()
        if deadline.expired():
            return None
        self._stop_reason = None  # it ended before the cancellation reached it
        return returned

    def parking(self, parked: Parked | None, *, leaves_node: bool) -> attempts.Parking:
        """How the engine is to park it. None puts it back. Raises for a bad time or state."""
        if parked is None:
            state = self.claim.attempt.state if self.is_to_recover else self._state
            return attempts.Parking(None, state, leaves_node=leaves_node)
        until = NEVER if parked.until is None else parked.until
        if not (isinstance(until, int | float) and (until == 0 or until >= _MIN_UNTIL)):
            raise ValueError(f"`until` must be in epoch seconds, or 0 for now, not {until!r}")
        until = min(until - self._skew, self._deadline_at)
        state = attempts.changed_state(self._state, parked.state)
        summary = short_summary(self._transactor.project.secrets, str(parked.summary))
        return attempts.Parking(until, state, summary, until == self._deadline_at, leaves_node)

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

    async def _store_output(self, chunks: list[Chunk]) -> None:
        add = partial(attempts.add_output, claimed=self.claim, chunks=chunks)
        await self._transactor.transact(add, self.claim.run.row.root_chain)

    def _note_pid(self, pid: int) -> None:
        if started_at := orphans.start_time(pid):
            key = self.claim.attempt.key
            noted = self._transactor.store.write(lambda tx: note_pid(tx, key, pid, started_at))
            noted.add_done_callback(lambda done: done.exception())  # the environment still tells


def describe(error: BaseException) -> str:
    """An executor's exception as the reason that an attempt failed."""
    is_explained = isinstance(error, ValueError | OSError) and str(error)
    return str(error) if is_explained else f"{type(error).__name__}: {error}".rstrip(": ")
