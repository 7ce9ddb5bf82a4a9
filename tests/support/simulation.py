"""The engine on a store in memory, with a clock that the test sets. Nothing is really run."""

import contextlib
import json
import math
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from sqlalchemy import create_engine

from runner.app.discovery import discover
from runner.engine import attempts, review
from runner.engine.dispatch.local import LocalDispatcher
from runner.engine.engine import Engine
from runner.engine.node_state import NodeState
from runner.expressions.secrets import Secrets
from runner.plan.load import Loader, LoadOptions
from runner.store.db.transaction import Transaction
from runner.store.queries.nodes import NodeRow
from runner.store.tables import metadata

SLOTS = 2
POOLS = {"cpu": 2, "gpu": 1}
START = 1_900_000_800.0  # on the hour

_registry = cache(discover)


@cache
def _load(plan):
    config = {
        "general": {"max_parallel_processes": SLOTS, "timezone": "UTC", "plan": json.loads(plan)},
        "pools": POOLS,
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "config.json")
        file.write_text(json.dumps(config))
        return Loader(LoadOptions(str(file)), _registry(), Secrets()).project()


def load(chains):
    return _load(json.dumps({"chains": chains}))


class Simulation:
    """Stands in for the node: it opens the transactions, and keeps what they claim."""

    def __init__(self, chains):
        self.now = START
        self.running = {}
        """The claims that have neither ended nor parked, by their attempt's key."""
        self.claimed = []
        """Every claim, in order."""
        self.to_kill = set()
        self.redoes_work = False
        """While set, each transaction is rolled back once and done again, as after a conflict."""
        self._database = create_engine("sqlite://", isolation_level="AUTOCOMMIT")
        self._connection = self._database.connect()
        self._cursor = self._connection.connection.cursor()
        metadata.create_all(self._connection, checkfirst=False)
        self._start_node(load(chains))

    @property
    def project(self):
        return self._engine.project

    def close(self):
        self._connection.close()
        self._database.dispose()

    def transact(self, *works):
        """Commit some work together, then claim what is due. Returns the result of the first."""
        if self.redoes_work:
            with contextlib.suppress(_Conflict):
                self._commit(works, conflicts=True)
        results = self._commit(works)
        while self._dispatch_at <= self.now:
            self._dispatch_at = math.inf
            self._commit([lambda uow: None])
        return results[0]

    def rows(self, sql, *parameters):
        found = self._cursor.execute(sql, parameters)
        names = [column[0] for column in found.description]
        return [dict(zip(names, row, strict=True)) for row in found.fetchall()]

    def ending(self, key, status, items=(), *, not_yet=False):
        """The work that records a running attempt's result. A result from outside comes first."""
        claim = self._take(key)
        if claim.attempt.completion and status != "killed":
            status = "failed" if json.loads(claim.attempt.completion)["error"] else "success"
        error = None if status == "success" else status
        row = replace(claim.attempt, status=status, error=error, ended_at=self.now)
        result = attempts.AttemptResult(row, items=[*items])
        result.not_yet = not_yet and bool(claim.process.repeat and claim.process.repeat.until)
        return partial(attempts.record_result, result=result)

    def parking(self, key, until):
        """The work that parks a running attempt. With no time, it puts the attempt back."""
        how = attempts.Parking(until, None, leaves_node=until is None)
        return partial(attempts.park, claimed=self._take(key), how=how)

    def _take(self, key):
        self.to_kill.discard(key)
        return self.running.pop(key)

    def on_run(self, seq, change):
        self.transact(lambda uow: change(uow, uow.row(seq)))

    def set_clock(self, now):
        self.now = now
        if self._dispatch_at <= now:  # otherwise the node would sleep on
            self.transact(lambda uow: None)

    def reload(self, chains):
        self._engine.project = load(chains)
        self.transact(review.review)

    def crash(self, *, is_resumable=False):
        """Lose all that is in memory, and have a new node recover what was running."""
        self._start_node(self.project, self._engine.node.row.id, is_resumable)

    def _start_node(self, project, dead=None, is_resumable=False):
        node = NodeState(NodeRow("daemon"))
        self._engine = Engine(project, node, LocalDispatcher(), self._apply)
        self._dispatch_at = math.inf
        self.to_kill.clear()
        self.transact(review.list_node)
        if dead:
            claims = self.transact(partial(review.claims_of, node_id=dead))
            assert {claim.attempt.key for claim in claims} == self.running.keys()
            self.running = {claim.attempt.key: claim for claim in claims}
            for claim in claims:
                key, goes_on = claim.attempt.key, is_resumable or claim.attempt.completion
                self.transact(self.parking(key, None) if goes_on else self.ending(key, "lost"))
            self.transact(partial(review.retire, node_id=dead))
        node.is_working = True
        self.transact(review.review)

    def _commit(self, works, *, conflicts=False):
        self._cursor.execute("BEGIN")
        tx = Transaction(self._connection, self._cursor, self.now)
        try:
            results = [self._engine.perform(work, tx) for work in works]
            for finish in tx.before_commit:
                finish()
            if conflicts:
                raise _Conflict
            tx.commit()
        except BaseException:
            self._cursor.execute("ROLLBACK")
            for undo in reversed(tx.after_rollback):
                undo()
            raise
        for effect in tx.after_commit:
            effect()
        return results

    def _apply(self, effects):
        for claim in effects.claims:
            assert claim.attempt.key not in self.running, "an attempt was claimed while it ran"
            self.running[claim.attempt.key] = claim
            self.claimed.append(claim)
            if claim.attempt.stop_requested:
                self.to_kill.add(claim.attempt.key)
        self.to_kill.update(self.running.keys() & effects.to_kill)
        self._dispatch_at = min(self._dispatch_at, effects.dispatch_at)


class _Conflict(Exception):  # noqa: N818
    pass
