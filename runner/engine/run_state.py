"""A run in memory: the replay of its journal."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from runner.engine import journal
from runner.expressions.values import Json
from runner.plan.model import Chain
from runner.rules.flow import Progress
from runner.store.queries.journal import JournalRow
from runner.store.queries.runs import RunRow

ITEMS = ""
"""Stands for the parent process of the items that an iterable chain was started with."""
WHOLE_RUN = ""
"""Stands for the run itself in its `deadlines`."""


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
    stored_items: bool
    """Whether those are in stored form. Otherwise they are outside data."""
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
    """The child runs that one process has started together. `BatchOpened` explains the fields."""

    number: int
    """That of the journal entry that opened it. Its rows carry it."""
    process: str
    parts: Sequence[journal.Part] = ()
    items: Sequence[Json] | None = None
    fields: dict[str, Json] | None = None
    values: Mapping[str, Json] | None = None
    attempt: int | None = None
    pools: Mapping[str, int] | None = None
    error: str | None = None
    """Why the first of them to fail did."""
    failures: str | None = None
    incomplete: journal.ChildIncomplete | None = None
    aborted: dict[str, journal.SeriesAborted] = field(default_factory=dict)
    """The chains whose series has been cut short."""
    is_requeuing: bool = False
    stopped_as: str | None = None
    """`killed` or `timeout`, if its runs are being killed."""
    is_stopped_twice: bool = False
    """Then their `finally` is stopped too."""
    killed_through: int = 0
    """The `seq` up to which this node has passed the stop on. Losing it only costs time."""

    @property
    def size(self) -> int:
        """How many runs it has, made or not. Older formats have them all, and give 0."""
        return sum(part["size"] for part in self.parts)

    @property
    def follows(self) -> bool:
        """Whether its runs follow a process that has succeeded, and do not do its work."""
        return self.attempt is None

    def stop(self, status: str) -> None:
        self.is_stopped_twice, self.killed_through = self.stopped_as == "killed", 0
        self.stopped_as = status

    def reopen(self) -> None:
        self.error = self.failures = self.stopped_as = None
        self.is_stopped_twice = self.is_requeuing = False
        self.aborted.clear()


class RunState:
    """How far a run has come: the state of each process, its shared values and its children."""

    def __init__(self, row: RunRow, chain: Chain, inputs: Inputs | None = None) -> None:
        self.row = row
        self.chain = chain
        self.definition = row.definition
        """The version that `chain` is of. A resume may give the row a later one."""
        self.inputs: Inputs = json.loads(row.inputs) if inputs is None else inputs
        self.parent: RunState | None = None
        self.last_entry = 0
        """The number of the last journal entry that was applied."""
        self.shared = dict(self.inputs.get("shared", {}))
        self.shared_by_children: set[str] = set()
        """The names in `shared` that a child run was the last to set."""
        self.retries_count = 0
        self.not_before = 0.0
        """The end of the delay before a retry of the chain, until that delay has been served."""
        self.has_timers = False
        self.was_resumed = False
        self._reset_ending()
        self._start_over()

    def _reset_ending(self) -> None:
        self.killed: str | None = None
        """Why, if it was killed or has run out of time."""
        self.killed_outcome: journal.Outcome = "killed"
        self.kills = 0
        """How often it was killed. Running out of time does not count."""
        self.is_stopping = False
        """Whether what runs now is being ended. That is not so of the `finally` after a kill."""
        self.outcome: journal.Outcome | None = None
        """How its processes ended, from the moment that `finally` begins."""
        self.reason: str | None = None
        self.deadlines: dict[str, float] = {}
        """Of the processes that repeat, and of the `WHOLE_RUN`."""
        self._failed_in_body: str | None = None

    def _start_over(self) -> None:
        self.errors: dict[str, str] = {}
        self.done_by_hand: dict[str, journal.DoneByHand] = {}
        self._left_out: set[str] = set()
        """What has been done by hand for the next resume."""
        self.results: dict[str, Json] = {}
        """By process, in stored form."""
        self.batches: dict[str, ChildBatch] = {}
        """The latest of each process."""
        self.open_batches: set[str] = set()
        """The processes that have children yet to end."""
        self._to_rerun: dict[str, None] = {}
        """The processes with `on_resume: rerun` that have succeeded, in the order that they did."""
        self._reset_progress()

    def _reset_progress(self) -> None:
        self.tries: dict[str, int] = {}
        """How many attempts each process has had since the run started, started over or resumed."""
        self.released: dict[str, None] = {}
        """The processes of a wide wave that have no attempt yet, in order."""
        self.progress = Progress(
            self.chain, may_retry=self.retries_count < self.chain.retries.count
        )
        self.progress.halted = "items" in self.inputs
        if only := set(self.inputs.get("only", ())):
            for process in self.chain.processes.values():
                if process.id not in only and not process.is_final:
                    self.progress.enter(process, "bypassed")

    @property
    def owner(self) -> "RunState":
        """The run whose values it reads: its parent if it is an item of a `for_each`."""
        return self.parent if self.parent and self.row.link == "item" else self

    @property
    def batch(self) -> ChildBatch | None:
        """The batch that its parent waits for it in. It has none if it was resumed by itself."""
        parent, process_id = self.parent, self.row.parent_process
        if parent is None or process_id is None or process_id not in parent.open_batches:
            return None
        return batch if (batch := parent.batches[process_id]).number == self.row.batch else None

    @property
    def failure(self) -> tuple[str, str] | None:
        """The process that fails the run, and why."""
        if (items := self.batches.get(ITEMS)) and items.error:
            return ITEMS, items.error
        if self.killed and self.killed_outcome == "failed":
            return "", self.killed
        if self.outcome == "failed" and self._failed_in_body is None:
            return "", self.reason or ""
        failed = self._failed_in_body or self.progress.failed
        return None if failed is None else (failed, self.errors.get(failed, ""))

    @property
    def has_reruns(self) -> bool:
        """Whether a process with `on_resume: rerun` has succeeded, and so holds something."""
        return bool(self._to_rerun)

    @property
    def has_failed_children(self) -> bool:
        """Whether a child run failed, at any depth, without failing the process above it."""
        return any(
            (batch.follows and batch.error)
            or (batch.incomplete and batch.incomplete.has_failed_children)
            for batch in self.batches.values()
        )

    def replay(self, rows: Iterable[JournalRow]) -> None:
        """Catch up with stored entries. What followed from each is among them."""
        for number, process, kind, data in rows:
            self.apply(number, journal.decode(process, kind, data))
        self.progress.caught_up()

    def apply(self, number: int, entry: journal.Entry) -> None:
        self.last_entry = number
        match entry:
            case journal.ProcessChanged():
                self._change_process(entry)
            case journal.DoneByHand(process):
                self._change_process(journal.ProcessChanged(process, "end"))
                self.batches.pop(process, None)
                self.done_by_hand[process] = entry
                if entry.for_resume:
                    self._left_out.add(process)
            case journal.ChildShared(shared):
                self.shared |= shared
                self.shared_by_children.update(shared)
            case journal.BatchOpened(process, parts, items, fields, values, attempt, pools):
                batch = ChildBatch(number, process, parts, items, fields, values, attempt, pools)
                if batch.follows and process in self.batches:  # after those of a call or a loop
                    batch.incomplete = self.batches[process].incomplete
                self._open(batch)
            case journal.BatchReopened(process, values):
                self._open(self.batches.get(process) or ChildBatch(number, process, values=values))
            case _ if isinstance(entry, journal.BatchEntry):
                self._change_batch(self.batches[entry.process], entry)
            case _ if isinstance(entry, journal.RunEntry):
                self._change_run(entry)

    def _change_process(self, entry: journal.ProcessChanged) -> None:
        if (process := self.chain.processes.get(entry.process)) is None:
            self.shared |= entry.shared or {}  # it was in the run's earlier definition
            return
        self.released.pop(process.id, None)
        if entry.state == "running":
            self.done_by_hand.pop(process.id, None)
            self.tries[process.id] = self.tries.get(process.id, 0) + 1
        elif entry.state != "ignored":
            self.not_before = 0
            self.deadlines.pop(process.id, None)
            if entry.shared:
                self.shared |= entry.shared
                self.shared_by_children.difference_update(entry.shared)
            if entry.result is not None:
                self.results[process.id] = entry.result
            if entry.error is not None:
                self.errors[process.id] = entry.error
            elif process.reruns_on_resume and not process.is_final:
                self._to_rerun[process.id] = None
        self.progress.enter(process, entry.state)

    def _open(self, batch: ChildBatch) -> None:
        batch.reopen()
        self.batches[batch.process] = batch
        self.open_batches.add(batch.process)
        if self.is_stopping:
            batch.stop("killed")

    def _change_batch(self, batch: ChildBatch, entry: journal.BatchEntry) -> None:
        match entry:
            case journal.BatchAdopted():
                batch.attempt, batch.pools = entry.attempt, entry.pools
            case journal.BatchStopped():
                batch.stop(entry.status)
            case journal.ChildFailed():
                batch.error = entry.error
            case journal.ChildIncomplete():
                batch.incomplete = entry
            case journal.SeriesAborted():
                batch.aborted[entry.chain] = entry
            case journal.BatchRequeuing():
                batch.is_requeuing, batch.parts = entry.has_more, entry.parts or batch.parts
            case journal.BatchClosed():
                batch.failures = entry.failures
                self.open_batches.discard(batch.process)
                if batch.items and not entry.failures:  # no resume will need them
                    batch.items = ()

    def _change_run(self, entry: journal.RunEntry) -> None:
        match entry:
            case journal.Released(names):
                for process in filter(None, map(self.chain.processes.get, names)):
                    self.released[process.id] = None
                    self.progress.enter(process, "running")
            case journal.TimerSet(at, deadline_of):
                self.has_timers = True
                if deadline_of is not None:
                    self.deadlines[deadline_of] = at
            case journal.Killed():
                self._kill(entry)
            case journal.Refused(reason):
                self.outcome, self.reason = "failed", reason
                self.progress.halted = True
            case journal.Finalizing(outcome, reason):
                self.outcome, self.reason, self.is_stopping = outcome, reason, False
                self._failed_in_body = self.progress.failed
                if not self.progress.wants_retry:
                    self.deadlines.clear()
                self.progress.finalize()
            case journal.Retried(not_before):
                self.retries_count += 1
                self.not_before = not_before
                self.outcome = self.reason = self._failed_in_body = None
                self._start_over()
            case journal.Resumed():
                self._resume()

    def _kill(self, entry: journal.Killed) -> None:
        """The first kill lets `finally` run, even one that comes while it does."""
        self.kills += entry.outcome == "killed"
        if self.kills > 1 or not (self.outcome or self.killed):
            self.is_stopping = self.progress.halted = True
            self.deadlines.clear()
            for process_id in self.open_batches:
                self.batches[process_id].stop("killed")
        if not self.killed:
            self.killed, self.killed_outcome = entry.reason, entry.outcome

    def _resume(self) -> None:
        before, self.was_resumed = self.progress.states, True
        left_out, self._left_out = self._left_out, set()
        for name in self.batches.keys() - self.chain.processes.keys() - {ITEMS}:
            del self.batches[name]
        self._reset_ending()
        self._reset_progress()
        for process_id, state in before.items():
            process, batch = self.chain.processes[process_id], self.batches.get(process_id)
            if (process.is_final or process_id in self._to_rerun) and process_id not in left_out:
                self.batches.pop(process_id, None)
                self.results.pop(process_id, None)
            # One that failed only through its children has run: they go on, it does not.
            elif state == "end" or (batch and batch.follows and batch.error):
                self.progress.enter(process, "end" if state == "end" else "waiting")
        reruns = (name for name in self._to_rerun if name not in left_out)
        self.progress.reruns = [self.chain.processes[name] for name in reruns]
