"""What a trigger's `context` does: from `fire` to admission."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from runner.engine.admission import Firing, admit
from runner.engine.advancing import failure_facts
from runner.engine.ledger import Ledger
from runner.engine.live import Inputs, LiveRun
from runner.engine.scope import RunScope
from runner.engine.waiting import Waiters
from runner.expressions.conditions import holds
from runner.expressions.template import evaluate
from runner.expressions.values import Json, show
from runner.plan.model import Chain, TriggerEntry
from runner.plan.timetables import gate_of
from runner.sdk.trigger import Outcome, StateChanges
from runner.store import runs, values
from runner.store.connecting import StoreError
from runner.store.runs import RunRow

if TYPE_CHECKING:
    from runner.engine.engine import Engine

_LONGEST_KEY = 200


def firing_of(chain: Chain, entry: TriggerEntry, inputs: Inputs | None = None) -> Firing:
    """A firing with all that the trigger's entry adds to it."""
    inputs, parameters = inputs or Inputs(), entry.parameters
    if custom := parameters.get("custom_values"):
        inputs["custom"] = custom
    if given := parameters.get("input_values"):
        items = given if isinstance(given, list) else [given]
        if chain.iterable:
            inputs["items"] = items
        elif isinstance(items[0], dict):
            inputs["fields"] = {name: show(value) for name, value in items[0].items()}
        else:
            inputs["item"] = items[:1]
    waits = entry.on_blocked == "next" and not entry.trigger.is_timed
    return Firing(chain, entry.key, inputs, overlap=entry.trigger.overlap, waits_if_blocked=waits)


def offer(ledger: Ledger, entry: TriggerEntry, firing: Firing) -> Outcome:
    """Admit a trigger's firing, if it meets the trigger's `when`."""
    if entry.when is not None:
        at = ledger.now if firing.scheduled_at is None else firing.scheduled_at
        row = RunRow(firing.chain.id, "queued", entry.key, ledger.now, at, firing.chain.id)
        scope = RunScope(ledger.engine, LiveRun(row, firing.chain, firing.inputs), ledger.shared())
        try:
            if not holds(entry.when, scope):
                return Outcome("ignored")
        except ValueError as error:
            firing.blocked, firing.waits_if_blocked = f"its `when` failed: {error}", False
    return admit(ledger, firing)


class _Prefixed(logging.LoggerAdapter[logging.Logger]):
    def process(self, msg: Json, kwargs: Json) -> tuple[Json, Json]:
        return msg, {**kwargs, "extra": {**(self.extra or {}), **kwargs.get("extra", {})}}


class Context:
    """Implements `runner.sdk.TriggerContext`."""

    def __init__(
        self,
        engine: "Engine",
        waiters: Waiters,
        entry: TriggerEntry,
        state: dict[str, Json],
        on_held: Callable[[], None],
    ) -> None:
        self.entry = entry
        self.chain_id = entry.chain
        self.state = state
        self._engine = engine
        self._waiters = waiters
        self._on_held = on_held

    @cached_property
    def log(self) -> logging.LoggerAdapter[logging.Logger]:
        return _Prefixed(logging.getLogger("runner.trigger"), {"chain": self.chain_id})

    @property
    def own_folder(self) -> Path:
        file = self._engine.store.file
        return file.parent if file else self._engine.project.config.state_folder

    async def fire(
        self,
        values: Mapping[str, Json] | None = None,
        *,
        key: str | None = None,
        scheduled_at: float | None = None,
        state: StateChanges | None = None,
        fallbacks: Mapping[str, Json] | None = None,
    ) -> Outcome:
        project = self._engine.project
        chain = project.chains.get(self.chain_id)
        # A reload replaces the project a moment before it stops the triggers that have changed.
        entry = next(
            (e for e in project.triggers.get(self.chain_id, ()) if e.key == self.entry.key), None
        )
        if chain is None or entry is None:
            return Outcome("refused", reason="the chain or its trigger has been removed")
        gate = gate_of(project, entry)
        inputs = Inputs()
        if values:
            inputs["trigger"] = dict(values)
        if fallbacks:
            inputs["fallbacks"] = dict(fallbacks)
        firing = firing_of(chain, self.entry, inputs)
        firing.key, firing.scheduled_at = None if key is None else _storable(key), scheduled_at
        if self.entry.trigger.is_local and self._engine.store.postgres:
            firing.pinned = self._engine.node.id

        def work(ledger: Ledger) -> Outcome:
            firing.blocked = gate.obstacle(ledger.now) if gate else None
            outcome = offer(ledger, self.entry, firing)
            if firing.blocked and firing.waits_if_blocked:
                ledger.tx.after_commit.append(self._on_held)
            if state and outcome.status != "refused":
                self._change_state(state, ledger)
            return outcome

        try:
            return await self._engine.transact(work, chain.id)
        except StoreError as error:
            self.log.error("refused a firing: %s", error, extra={"once": True})
            return Outcome("refused", reason=self._engine.project.secrets.mask(str(error)))

    async def save(self, state: StateChanges) -> None:
        await self._engine.transact(partial(self._change_state, state))

    async def wait(self, run_id: str, timeout: float | None = None) -> Outcome:
        row = await self._waiters.wait(run_id, timeout)
        return Outcome("accepted", row.id, row.status, row.reason)

    async def evaluate(self, written: Json, run_id: str) -> Json:
        def scope_of(ledger: Ledger) -> RunScope:
            row = runs.by_id(ledger.tx, run_id)
            if row is None:
                raise LookupError(f"there is no run {run_id}")
            run = ledger.run(row.seq)
            return RunScope(self._engine, run, ledger.shared(), facts=failure_facts(run))

        project, scope = self._engine.project, await self._engine.transact(scope_of, self.chain_id)
        return project.secrets.mask_all(evaluate(project.registry.language.compile(written), scope))

    def _change_state(self, changes: StateChanges, ledger: Ledger) -> None:
        values.change_trigger_state(ledger.tx, self.chain_id, self.entry.key, changes)
        ledger.tx.after_commit.append(partial(self._mirror, changes))

    def _mirror(self, changes: StateChanges) -> None:
        for key, value in changes.items():
            if value is None:
                self.state.pop(key, None)
            else:
                self.state[key] = value


def _storable(key: str) -> str:
    """Any text as one that both databases can index."""
    if len(key) <= _LONGEST_KEY and key.isascii() and key.isprintable():
        return key
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()
