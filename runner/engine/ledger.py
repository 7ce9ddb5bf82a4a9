"""The engine's view of one transaction: the runs that it touches, and what is left to do."""

import json
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runner.engine.events import Event
from runner.engine.live import Inputs, LiveRun
from runner.expressions.values import Json, from_stored
from runner.plan.chains import build_chain
from runner.plan.model import Chain
from runner.store import ahead, lanes, runs, values
from runner.store.attempts import AttemptRow
from runner.store.runs import RunRow, Step
from runner.store.transaction import Transaction

if TYPE_CHECKING:
    from runner.engine.engine import Engine

_MOST_RUNS_KEPT = 2048
_MOST_INPUT_BYTES_KEPT = 2**14
_MOST_DEFINITIONS_KEPT = 256


class RunGoneError(LookupError):
    pass


@dataclass
class Cache:
    """What outlasts a transaction. All of it can be read again, and a rollback drops it."""

    runs: OrderedDict[int, LiveRun] = field(default_factory=OrderedDict)
    definitions: dict[str, Chain] = field(default_factory=dict)
    kept_versions: set[str] = field(default_factory=set)
    shared: dict[str, str] = field(default_factory=dict)
    shared_version: int = 0


class Ledger:
    """Changes put runs and lanes on the agenda; `advancing.settle` then works through it."""

    def __init__(self, engine: "Engine", tx: Transaction) -> None:
        self.engine = engine
        self.project = engine.project
        self.tx = tx
        self.now = tx.now
        self.chains = lanes.LockedRows(tx, lanes.CHAINS, tx.locked_chains)
        self.queues = lanes.LockedRows(tx, lanes.QUEUES)
        self.runs_to_advance: dict[LiveRun, None] = {}
        self.lanes_to_promote: dict[str, None] = {}
        self.process_queues_to_promote: dict[str, None] = {}
        self.events: list[Event] = []
        self.wakes_peers = False
        """Set when there is work that this node will not do itself."""
        self._cache = engine.cache
        self._runs: dict[int, LiveRun] = {}
        self._has_shared = False

    def read_ahead(self) -> None:
        """Take up the runs of the attempts that are expected, all together."""
        kept = self._cache.runs
        found = ahead.read(
            self.tx, {seq: kept[seq].last_step if seq in kept else 0 for seq, _ in self.tx.expected}
        )
        self._has_shared = found.shared_version == self._cache.shared_version
        for seq, steps in found.steps.items():
            self.run(seq, found.rows.get(seq), steps)

    def close(self) -> None:
        self.chains.save()
        self.queues.save()
        kept = self._cache.runs
        for seq, run in self._runs.items():
            if run.row.ended_at is None or (
                run.chain.notifications and len(run.row.inputs) < _MOST_INPUT_BYTES_KEPT
            ):
                kept[seq] = run
                kept.move_to_end(seq)
            else:
                kept.pop(seq, None)
        while len(kept) > _MOST_RUNS_KEPT:
            kept.popitem(last=False)

    def lock(self, family: str) -> None:
        if self.tx.locks_rows:
            self.chains[family]

    def row(self, seq: int) -> RunRow:
        """A run's row as it stands, locked."""
        row = runs.by_seq(self.tx, seq)
        if row and self.tx.locks_rows:
            self.lock(row.family)
            row = runs.by_seq(self.tx, seq)
        if row is None:
            raise RunGoneError(seq)
        return row

    def run(self, seq: int, row: RunRow | None = None, steps: list[Step] | None = None) -> LiveRun:
        """A run, locked and up to date. `row`, and the `steps` that it lacks, save reading them."""
        if run := self._runs.get(seq):
            run.row = row or run.row
            return run
        run = self._cache.runs.get(seq)
        if run is None or run.row.status != "running":
            row = row or self.row(seq)
            if run is None or run.row.id != row.id:
                run = LiveRun(row, self.definition(row))
        self.lock(run.row.family)
        if steps is None:
            steps = runs.steps_after(self.tx, seq, run.last_step)
        if steps:
            for number, process, kind, data in steps:
                run.apply(number, process, kind, data and json.loads(data))
            run.progress.caught_up()
            row = row or self.row(seq)
        run.row = row or run.row
        return self._enter(run)

    def new_run(self, row: RunRow, chain: Chain, inputs: Inputs | None = None) -> LiveRun:
        """A run that is known to have no steps."""
        return self._enter(LiveRun(row, chain, inputs))

    def _enter(self, run: LiveRun) -> LiveRun:
        self._runs[run.row.seq] = run
        if run.row.parent is not None:
            run.parent = self.run(run.row.parent)
        return run

    def record(self, run: LiveRun, process: str | None, kind: str, data: Json = None) -> int:
        """Add a step to a run, and return its number."""
        number = run.last_step + 1
        runs.add_step(
            self.tx, run.row.seq, number, process, kind, json.dumps(data) if data else None
        )
        run.apply(number, process, kind, data)
        self.runs_to_advance[run] = None
        return number

    def keep_definition(self, chain: Chain) -> str:
        if chain.version not in self._cache.kept_versions:
            document = self.project.concealer.chain(chain.document)
            runs.keep_definition(self.tx, chain.version, json.dumps(document))
            self._cache.kept_versions.add(chain.version)
        return chain.version

    def definition(self, row: RunRow) -> Chain:
        """The chain as it was when the run was accepted."""
        current, known = self.project.chains.get(row.chain), self._cache.definitions
        if current and row.definition in (current.version, None):
            return current
        if row.definition is None:
            raise RunGoneError(row.seq)
        if row.definition not in known:
            if len(known) >= _MOST_DEFINITIONS_KEPT:
                known.clear()
            document = json.loads(runs.definition(self.tx, row.definition))
            language = self.project.registry.language
            known[row.definition] = build_chain(document, language, self.project.zone)
        return known[row.definition]

    def shared(self) -> dict[str, str]:
        """The latest shared value of each name, from any run."""
        cache = self._cache
        if not self._has_shared:
            self._has_shared = True
            for name, version, stored in values.shared_after(self.tx, cache.shared_version):
                cache.shared[name] = from_stored(stored)
                cache.shared_version = max(cache.shared_version, version)
        return cache.shared

    def share(self, stored: dict[str, Json]) -> None:
        values.share(self.tx, stored)
        self._has_shared = False

    def announce(self, row: RunRow, attempt: AttemptRow | None = None) -> None:
        subject = attempt or row
        started, ended = subject.started_at, subject.ended_at
        self.events.append(
            Event(
                "attempt" if attempt else "run",
                row.chain,
                row.id,
                subject.status,
                attempt.process if attempt else None,
                attempt.error if attempt else row.reason,
                ended - started if started and ended else None,
                row.trigger,
                bool(row.quiet),
                row.parent is not None,
                row.pinned,
            )
        )
