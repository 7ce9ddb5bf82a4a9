"""A run in memory: the replay of its journal."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypedDict

from runner.engine import journal
from runner.expressions.values import Json
from runner.plan.model import Chain
from runner.rules.flow import Progress, State
from runner.store.queries.journal import JournalRow
from runner.store.queries.runs import RunRow, Status

ITEMS = ""
"""Stands for the parent process of the items that an iterable chain was started with."""


class Inputs(TypedDict, total=False):
    """What a run was started with."""

    trigger: dict[str, Json]
    fallbacks: dict[str, Json]
    operator: dict[str, Json]
    custom: dict[str, Json]
    """The `custom_values` of its trigger: the author's, not yet evaluated."""
    parameters: dict[str, Json]
    """The checked values of the chain's parameters, in stored form."""
    values: dict[str, Json]
    """What runner supplies, such as the `item` of a `for_each`, in stored form."""
    for_item: Json
    """The item of a `for_each` that it was called for, in stored form. It is only shown."""
    stored_item: Json
    """The item of an iterable chain, in stored form."""
    item: list[Json]
    """One item of outside data, in a list because it may be null."""
    fields: dict[str, Json]
    """An item whose fields keep their marks."""
    items: list[Json]
    """The run does nothing itself, and has a child run for each."""
    shared: dict[str, Json]
    """What the run that caused it had shared."""
    only: list[str]
    """The processes to run, the first of them whatever it depends on."""
    alone: bool
    """It starts no dependent or child chain."""
    host: str
    """The machine that its firing came from, if it has to run there."""


@dataclass(slots=True)
class ChildBatch:
    """The child runs that one process has started."""

    number: int
    """That of the journal entry that made them. Their rows carry it."""
    values: Mapping[str, Json] | None
    error: str | None = None
    """Why the first of them to fail did."""


class RunState:
    """How far a run has come: the state of each process, its shared values and its children."""

    def __init__(self, row: RunRow, chain: Chain, inputs: Inputs | None = None) -> None:
        self.row = row
        self.chain = chain
        self.inputs: Inputs = json.loads(row.inputs) if inputs is None else inputs
        self.parent: RunState | None = None
        self.last_entry = 0
        """The number of the last journal entry that was applied."""
        self.shared = dict(self.inputs.get("shared", {}))
        self.shared_by_children: set[str] = set()
        """The names in `shared` that a child run was the last to set."""
        self.results: dict[str, Json] = {}
        """By process, in stored form."""
        self.outcome: Status | None = None
        """How its processes ended, from the moment that `finally` begins."""
        self.deadlines: dict[str, float] = {}
        self.has_failed_children = False
        self.retries_count = 0
        self.not_before = 0.0
        """The end of the delay before a retry of the chain, until that delay has been served."""
        self.killed: str | None = None
        """Why, if it was."""
        self._start_over()

    @property
    def owner(self) -> "RunState":
        """The run whose values it reads: its parent if it is an item of a `for_each`."""
        return self.parent if self.parent and self.row.link == "item" else self

    @property
    def failure(self) -> tuple[str, str] | None:
        """The process that fails the run, and why."""
        if (items := self.batches.get(ITEMS)) and items.error:
            return ITEMS, items.error
        failed = self.progress.failed
        return None if failed is None else (failed, self.errors.get(failed, ""))

    def replay(self, rows: Iterable[JournalRow]) -> None:
        """Catch up with stored entries. What followed from each is among them."""
        for number, process, kind, data in rows:
            self.apply(number, journal.decode(process, kind, data))
        self.progress.caught_up()

    def apply(self, number: int, entry: journal.Entry) -> None:
        self.last_entry = number
        match entry:
            case journal.ProcessChanged():
                if entry.shared:
                    self.shared |= entry.shared
                if entry.state in ("waiting", "end", "error"):
                    self.not_before = 0
                if entry.error is not None:
                    self.errors[entry.process] = entry.error
                self.progress.enter(self.chain.processes[entry.process], entry.state)
            case journal.ChildrenStarted(process, values):
                self.batches.setdefault(process, ChildBatch(number, values)).error = None
                self.open_batches.add(process)
            case journal.ChildFailed(process, error):
                self.batches[process].error = error
            case journal.ChildrenDone(process):
                self.open_batches.discard(process)
            case journal.Killed(reason):
                self.killed = reason
                self.progress.halted = True
            case journal.Retried(not_before):
                self.retries_count += 1
                self.not_before = not_before
                self._start_over()
            case journal.Resumed():
                self._resume()

    def _start_over(self) -> None:
        self.errors: dict[str, str] = {}
        self.batches: dict[str, ChildBatch] = {}
        """By the process that started them."""
        self.open_batches: set[str] = set()
        """The processes that have children yet to end."""
        self._reset_progress()

    def _reset_progress(self) -> None:
        self.progress = Progress(
            self.chain, may_retry=self.retries_count < self.chain.retries.count
        )
        self.progress.halted = "items" in self.inputs
        if only := set(self.inputs.get("only", ())):
            for process in self.chain.processes.values():
                if process.id not in only:
                    self.progress.enter(process, "bypassed")

    def _resume(self) -> None:
        before, self.killed = self.progress.states, None
        self._reset_progress()
        for process_id, state in before.items():
            # One that failed only through its children has run: they go on, it does not.
            if state == "end" or (process_id in self.batches and self.batches[process_id].error):
                kept: State = "end" if state == "end" else "waiting"
                self.progress.enter(self.chain.processes[process_id], kept)
