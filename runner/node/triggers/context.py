"""What a trigger's `context` does: from `fire` to admission."""

import asyncio
import logging
import socket
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path

from runner.engine.admit import offer
from runner.engine.firings import needs_screening, storable_key, trigger_firing
from runner.engine.run_state import Inputs
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import failure_values
from runner.engine.values.scope import RunScope
from runner.expressions.template import evaluate
from runner.expressions.values import Json
from runner.node.logs import LogWithFields
from runner.node.tasks import Supervisor
from runner.node.transactor import Transactor
from runner.node.triggers.followed import FollowedChains
from runner.node.triggers.screener import Screener
from runner.node.triggers.waiters import Waiters
from runner.plan.model import TriggerEntry
from runner.plan.timetables import gate_of
from runner.sdk import tracing
from runner.sdk.trigger import Outcome, StateChanges
from runner.store.db.connect import StoreError
from runner.store.queries import runs, sources, trigger_state

_MAX_PROBLEM_LENGTH = 500
_CRASHED = "it crashed: "


class Context:
    """A trigger's link to its chain. It implements `runner.sdk.TriggerContext`."""

    def __init__(
        self,
        transactor: Transactor,
        node_id: str,
        tasks: Supervisor,
        waiters: Waiters,
        chains: FollowedChains,
        entry: TriggerEntry,
        state: dict[str, Json],
        on_held: Callable[[], None],
    ) -> None:
        self.entry = entry
        self.chain_id = entry.chain
        self.state = state
        self.chains = chains
        self._transactor = transactor
        self._node_id = node_id
        self._tasks = tasks
        self._waiters = waiters
        self._on_held = on_held
        self._problem: str | None = None
        self._recording: asyncio.Task[None] | None = None

    @cached_property
    def log(self) -> LogWithFields:
        return LogWithFields(logging.getLogger("runner.trigger"), {"chain": self.chain_id})

    @cached_property
    def _screener(self) -> Screener:
        return Screener(self._transactor)

    @property
    def own_folder(self) -> Path:
        file = self._transactor.store.file
        return file.parent if file else self._transactor.project.config.state_folder

    async def fire(
        self,
        values: Mapping[str, Json] | None = None,
        *,
        key: str | None = None,
        scheduled_at: float | None = None,
        state: StateChanges | None = None,
        fallbacks: Mapping[str, Json] | None = None,
        headers: Mapping[str, Json] | None = None,
        traceparent: str | None = None,
        started_by: str | None = None,
    ) -> Outcome:
        project = self._transactor.project
        chain = project.chains.get(self.chain_id)
        # A reload replaces the project a moment before it stops the triggers that have changed.
        entry = next(
            (e for e in project.triggers.get(self.chain_id, ()) if e.key == self.entry.key), None
        )
        if chain is None or entry is None:
            return Outcome("refused", reason="the chain or its trigger has been removed")
        gate, inputs = gate_of(project, entry), Inputs()
        if values:
            inputs["trigger"] = dict(values)
        if headers and chain.parameters:
            taken = set(map(str.casefold, chain.parameters))
            headers = {name: one for name, one in headers.items() if name.casefold() not in taken}
        if fallbacks or headers:
            inputs["fallbacks"] = {**(headers or {}), **(fallbacks or {})}
        firing = trigger_firing(chain, self.entry, inputs)
        firing.key, firing.scheduled_at = None if key is None else storable_key(key), scheduled_at
        firing.traceparent, firing.started_by = tracing.accepted(traceparent), started_by
        if self.entry.trigger.is_local and self._transactor.store.postgres:
            firing.pinned, firing.inputs["host"] = self._node_id, socket.gethostname()

        def work(uow: UnitOfWork) -> Outcome:
            firing.blocked = gate.obstacle(uow.now) if gate else None
            outcome = offer(uow, entry, firing)
            if firing.blocked and firing.waits_if_blocked:
                uow.tx.after_commit.append(self._on_held)
            if state and outcome.status != "refused":
                self._change_state(state, uow)
            return outcome

        try:
            if needs_screening(chain, entry):
                await self._screener.screen(entry, firing)
            if firing.is_ignored and not state:
                return Outcome("ignored")
            if firing.field_at_fault and not (firing.is_ignored or entry.trigger.is_active):
                # The caller is told, so there is nothing to record.
                if state:
                    await self.save(state)
                return Outcome("invalid", reason=firing.fault, field=firing.field_at_fault)
            return await self._transactor.transact(work, chain.id, is_brief=True)
        except StoreError as error:
            self.log.error("refused a firing: %s", error, extra={"once": True})
            return Outcome("refused", reason=self._transactor.project.secrets.mask(str(error)))

    async def save(self, state: StateChanges) -> None:
        await self._transactor.transact(partial(self._change_state, state))

    def report(self, problem: str | None) -> None:
        if self._set_problem(problem):
            if problem is None:
                self.log.info("trigger %s works again", self.entry.key)
            else:
                self.log.error("trigger %s is down: %s", self.entry.key, self._problem)

    def note_crash(self, error: BaseException) -> None:
        self._set_problem(f"{_CRASHED}{error!r}")

    def forget_crash(self) -> None:
        if self._problem and self._problem.startswith(_CRASHED):
            self.report(None)

    def clear_problem(self) -> None:
        self._set_problem(None)

    def _set_problem(self, problem: str | None) -> bool:
        """Have the store show this as soon as it can be written. False if that is no change."""
        if problem is not None:
            problem = self._transactor.project.secrets.mask(str(problem))[:_MAX_PROBLEM_LENGTH]
        if problem == self._problem:
            return False
        self._problem = problem
        if self._recording is None or self._recording.done():
            self._recording = self._tasks.start("noting a trigger's health", self._record())
        return True

    async def _record(self) -> None:
        def work(uow: UnitOfWork) -> str | None:
            problem = self._problem
            sources.record(uow.tx, (self.chain_id, self.entry.key), self._node_id, problem)
            uow.announce_change()
            return problem

        while await self._transactor.persist(work, self.chain_id) != self._problem:
            pass

    async def wait(self, run_id: str, timeout: float | None = None) -> Outcome:
        row = await self._waiters.wait(run_id, timeout)
        return Outcome("accepted", row.id, row.status, row.reason)

    async def evaluate(self, written: Json, run_id: str) -> Json:
        def scope_of(uow: UnitOfWork) -> RunScope:
            row = runs.by_id(uow.tx, run_id)
            if row is None:
                raise LookupError(f"there is no run {run_id}")
            run = uow.run(row.seq)
            return RunScope(uow.project, run, uow.shared(), values=failure_values(run))

        project, scope = (
            self._transactor.project,
            await self._transactor.transact(scope_of, self.chain_id),
        )
        return scope.secrets.mask_all(evaluate(project.registry.language.compile(written), scope))

    def _change_state(self, changes: StateChanges, uow: UnitOfWork) -> None:
        trigger_state.change(uow.tx, self.chain_id, self.entry.key, changes)
        uow.tx.after_commit.append(partial(self._mirror, changes))

    def _mirror(self, changes: StateChanges) -> None:
        for key, value in changes.items():
            if value is None:
                self.state.pop(key, None)
            else:
                self.state[key] = value
