"""The engine's view of one transaction: the runs that it touches, and what is left to do."""

import json
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Protocol

from runner.engine.definitions import Definitions
from runner.engine.effects import Effects, marker_of
from runner.engine.events import ChangedEvent
from runner.engine.journal import Entry, encode
from runner.engine.node_state import NodeState
from runner.engine.run_state import Inputs, RunState
from runner.engine.values.latest import LatestCache
from runner.expressions.values import Json
from runner.plan.model import Chain, Project
from runner.rules.rivals import Rivals, rivals_in
from runner.sdk.events import AttemptEvent, RunEvent
from runner.store.db.transaction import Transaction
from runner.store.queries import counters, journal, read_ahead, runs, shared_values
from runner.store.queries.attempts import AttemptKey, AttemptRow
from runner.store.queries.journal import JournalRow
from runner.store.queries.runs import RunRow

_MAX_RUNS_KEPT = 2048
_MAX_INPUT_BYTES_KEPT = 2**14
SLICE = 256


class RunGoneError(LookupError):
    """The run has been pruned."""


@dataclass
class Cache:
    """What outlasts a transaction. All of it can be read again, and a rollback drops it."""

    runs: OrderedDict[int, RunState] = field(default_factory=OrderedDict)
    definitions: Definitions = field(default_factory=Definitions)
    shared: LatestCache = field(default_factory=LatestCache)
    rivals: tuple[Project, Rivals] | None = None


class Dispatcher(Protocol):
    """Has queued attempts claimed. The tables are the truth: offering one twice does no harm."""

    def submit(self, uow: "UnitOfWork", attempt: AttemptRow) -> None:
        """See that some node claims the attempt, from `due_at` on.

        The write of the attempt's row is still deferred, so a change made at once is part of it.
        """

    def occupy(self, uow: "UnitOfWork", attempt: AttemptRow) -> None:
        """Count an attempt that was adopted from a dead node against this node's slots."""

    def release(self, uow: "UnitOfWork", attempt: AttemptRow) -> None:
        """Free the slot of an attempt that no longer runs."""

    def review(self, uow: "UnitOfWork") -> None:
        """Look again: others may have queued attempts, or the limits may have changed."""

    def retire(self, uow: "UnitOfWork", node_id: str) -> None:
        """Forget a node that is gone. What was pinned to it has been submitted again."""

    def fill(self, uow: "UnitOfWork") -> None:
        """Claim what has fallen due or found a slot. It may add to the agenda."""

    def close(self, uow: "UnitOfWork") -> None:
        """Finish the transaction's dispatching. It is the engine's last call before the commit."""


class UnitOfWork:
    """One transaction, with the runs that it has loaded, its agenda and its effects.

    Changes put runs, batches and queues on the agenda, and `advance.settle` works through it. That
    keeps recursion out of long series.
    """

    def __init__(
        self,
        tx: Transaction,
        project: Project,
        node: NodeState,
        dispatcher: Dispatcher,
        cache: Cache,
    ) -> None:
        self.tx = tx
        self.now = tx.now
        self.project = project
        self.node = node
        self.dispatcher = dispatcher
        self.effects = Effects()
        self.chains = counters.LockedRows(tx, counters.CHAINS, tx.locked_chains)
        self.queues = counters.LockedRows(tx, counters.QUEUES)
        self.runs_to_advance: dict[RunState, None] = {}
        self.queues_to_promote: dict[str, None] = {}
        self.batches_to_tend: dict[tuple[RunState, str], None] = {}
        self.attempts_due: dict[AttemptKey, None] = {}
        """Those that the engine itself acts on."""
        self.budget = SLICE
        """How many more child runs it may start. Wide work goes in slices, between other work."""
        self.topped_up: set[str] = set()
        """The root chains that have had their share of the budget."""
        self.runs_to_continue: dict[RunState, None] = {}
        """Those that have work left for the next slice."""
        self._cache = cache
        self._runs: dict[int, RunState] = {}
        self._has_shared = False

    def read_ahead(self) -> None:
        """Load the runs of the attempts that the transaction expects, in one statement."""
        kept, expected = self._cache.runs, self.tx.expected
        known = {seq: kept[seq].last_entry if seq in kept else 0 for seq, _ in expected}
        found = read_ahead.read(self.tx, known)
        self._has_shared = found.shared_version == self._cache.shared.version
        for seq, entries in found.entries.items():
            self.run(seq, found.rows.get(seq), entries)

    def close(self) -> None:
        """Write the counters, and keep the runs that the next transactions are likely to need."""
        self.chains.save()
        self.queues.save()
        kept = self._cache.runs
        for seq, run in self._runs.items():
            is_small = len(run.row.inputs) < _MAX_INPUT_BYTES_KEPT and not (
                run.results or run.batches
            )
            if run.row.ended_at is None or (run.chain.notifications and is_small):
                kept[seq] = run
                kept.move_to_end(seq)
            else:
                kept.pop(seq, None)
        while len(kept) > _MAX_RUNS_KEPT:
            kept.popitem(last=False)

    def lock(self, root_chain: str) -> None:
        """Take the lock for all that happens to a chain's runs and to their children."""
        if self.tx.locks_rows:
            self.chains.lock(root_chain)

    def row(self, seq: int) -> RunRow:
        """A run's row as it stands, locked."""
        row = runs.by_seq(self.tx, seq)
        if row and self.tx.locks_rows:
            self.lock(row.root_chain)
            row = runs.by_seq(self.tx, seq)
        if row is None:
            raise RunGoneError(seq)
        return row

    def run(
        self, seq: int, row: RunRow | None = None, entries: list[JournalRow] | None = None
    ) -> RunState:
        """A run, locked and up to date. Pass its `row` and the `entries` it lacks, if at hand."""
        if (run := self._runs.get(seq)) and (row or run.row).definition == run.definition:
            run.row = row or run.row
            return run
        run = self._cache.runs.get(seq)
        if run is None or run.row.status != "running":
            row = row or self.row(seq)
        else:
            self.lock(run.row.root_chain)
            entries = journal.after(self.tx, seq, run.last_entry) if entries is None else entries
            row = row or (self.row(seq) if entries else run.row)
        if run is None or (run.row.id, run.definition) != (row.id, row.definition):
            entries = None if run else entries  # they follow on from what was kept
            run = RunState(row, self.definition(row))
        elif row.inputs != run.row.inputs:  # another node has bound its parameters again
            run.inputs = json.loads(row.inputs)
        self.lock(row.root_chain)
        run.row = row
        if entries := journal.after(self.tx, seq, run.last_entry) if entries is None else entries:
            run.replay(entries)
        return self._enter(run)

    def new_run(self, row: RunRow, chain: Chain, inputs: Inputs | None = None) -> RunState:
        """A run whose journal is known to be empty."""
        return self._enter(RunState(row, chain, inputs))

    def _enter(self, run: RunState) -> RunState:
        self._runs[run.row.seq] = run
        if run.row.parent is not None:
            run.parent = self.run(run.row.parent)
        return run

    def record(self, run: RunState, entry: Entry) -> int:
        """Add an entry to a run's journal, and put the run on the agenda. Returns its number."""
        number = run.last_entry + 1
        journal.append(self.tx, run.row.seq, number, *encode(entry))
        run.apply(number, entry)
        self.runs_to_advance[run] = None
        return number

    def tend(self, run: RunState) -> None:
        """Put all of a run's open batches on the agenda."""
        for process_id in sorted(run.open_batches):
            self.batches_to_tend[run, process_id] = None

    def keep_definition(self, chain: Chain) -> str:
        """Store this version of a chain for its runs, and return the version."""
        return self._cache.definitions.keep(self.tx, self.project, chain)

    def definition(self, row: RunRow) -> Chain:
        """The chain as it was when the run was accepted. For a skip, as it is now."""
        kept = self._cache.definitions.find(self.project, row, lambda: self.tx.connection)
        if chain := kept or self.project.chains.get(row.chain):
            return chain
        raise RunGoneError(row.seq)

    def rivals(self) -> Rivals:
        cache = self._cache
        if cache.rivals is None or cache.rivals[0] is not self.project:
            cache.rivals = self.project, rivals_in(self.project.chains)
        return cache.rivals[1]

    def shared(self) -> LatestCache:
        """The latest shared value of each name, from any run."""
        latest = self._cache.shared
        latest.enter(self.tx)
        if not self._has_shared:
            self._has_shared = True
            latest.catch_up(self.tx)
        return latest

    def share(self, stored: dict[str, Json]) -> None:
        shared_values.save(self.tx, stored)
        self._has_shared = False

    def announce_change(self) -> None:
        """Tell listeners and the other nodes of a change that has no event of its own."""
        self.effects.events.append(ChangedEvent())
        self.effects.wakes_peers = True

    def announce(self, row: RunRow, *, is_resume: bool = False) -> None:
        """Add the event for a run's new status."""
        event = RunEvent(
            status=row.status,
            is_resume=is_resume,
            at=self.now,
            chain_id=row.chain,
            run_id=row.id,
            reason=row.reason,
            seconds=_seconds(row),
            trigger=row.trigger,
            quiet=bool(row.quiet),
            is_child=row.parent is not None,
            pinned=row.pinned,
            traceparent=row.traceparent,
        )
        self.effects.events.append(event)

    def announce_attempt(self, row: RunRow, attempt: AttemptRow) -> None:
        """Add the event for an attempt that has started or ended."""
        assert attempt.status != "held"
        assert attempt.status != "queued"
        event = AttemptEvent(
            status=attempt.status,
            process_id=attempt.process,
            marker=marker_of(row.id, attempt),
            at=self.now,
            chain_id=row.chain,
            run_id=row.id,
            reason=attempt.error,
            seconds=_seconds(attempt),
            trigger=row.trigger,
            quiet=bool(row.quiet),
            is_child=row.parent is not None,
            pinned=row.pinned,
            traceparent=row.traceparent,
        )
        self.effects.events.append(event)


def _seconds(row: RunRow | AttemptRow) -> float | None:
    return row.ended_at - row.started_at if row.started_at and row.ended_at else None
