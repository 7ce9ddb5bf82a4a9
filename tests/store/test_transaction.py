"""Deferred and batched writes give what one statement at a time would."""

import asyncio
import contextlib
import pkgutil
import re
from dataclasses import replace
from importlib import import_module

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import text
from sqlalchemy.dialects import postgresql

import runner
from runner.store import tables
from runner.store.db.statements import Statement, upsert_into
from runner.store.queries import (
    attempts,
    journal,
    read_ahead,
    runs,
)
from runner.store.queries.attempts import AttemptRow
from runner.store.queries.runs import RunRow
from runner.store.queries.settings import load as load_setting
from runner.store.store import Store

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.sampled_from(
    ["\\u0000", '"}]', "%s", "$1", "NULL", "'", "\\"]
)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/runner.db"
    return request.getfixturevalue("postgres").new_database()


@contextlib.contextmanager
def writing(url):
    """Gives a function that does work in a transaction of its own."""

    async def write(work, attempt):
        return await store.write(work, attempt=attempt)

    with asyncio.Runner() as loop, contextlib.closing(Store(url, migrates=True)) as store:
        yield lambda work, attempt=None: loop.run(write(work, attempt))


def new_run(**more):
    return RunRow("MAIN", "queued", "manual", 1.5, 1.5, "MAIN", **more)


def start_attempt(tx):
    runs.insert(tx, run := new_run())
    journal.append(tx, run.seq, 1, "P1", "running", None)
    attempt = AttemptRow(run.seq, 1, "P1", "running", 0, 0, "process", "default", "", 1, None, 0)
    attempt.node = "here"
    attempts.insert(tx, attempt)
    return attempt


def look_ahead(tx, last_step=0):
    return read_ahead.read(tx, {seq: last_step for seq, _ in tx.expected}) if tx.expected else None


def test_a_read_sees_every_write_before_it(url):
    changes = st.tuples(st.sampled_from(["insert", "save", "read"]), st.integers(0), TEXT, FLOATS)

    @settings(max_examples=40)
    @given(st.lists(changes))
    def check(script):
        def work(tx):
            model = []
            for action, which, reason, at in script:
                if action == "insert" or not model:
                    model.append(new_run(reason=reason, priority=at, inputs=reason))
                    runs.insert(tx, model[-1])
                elif action == "save":
                    which %= len(model)
                    model[which] = replace(runs.by_seq(tx, model[which].seq), reason=reason)
                    model[which].started_at = at
                    runs.save(tx, model[which])
                else:
                    assert runs._find(tx, tables.runs.c.seq >= model[0].seq) == model
            return model

        model = write(work)
        assert write(lambda tx: [runs.by_id(tx, row.id) for row in model]) == model

    with writing(url) as write:
        check()


def test_every_statement_knows_the_tables_that_it_names():
    """Otherwise it would run ahead of their deferred writes."""
    modules = [
        import_module(one.name)
        for one in pkgutil.walk_packages(runner.__path__, "runner.")
        if ".migrations." not in one.name and not one.name.endswith("__main__")
    ]
    statements = {v for one in modules for v in vars(one).values() if isinstance(v, Statement)}
    assert len(statements) > 40
    for statement in statements:
        sql, _, known = statement.compiled(postgresql.dialect())
        named = set(re.findall(r"(?:FROM|JOIN|INTO|UPDATE) (\w+)", sql))
        assert known == named & set(tables.metadata.tables), sql


def test_of_several_writes_to_a_row_the_last_counts(url):
    replacing, leaving = upsert_into(tables.settings), upsert_into(tables.settings, replace=False)

    def work(tx):
        for value in "abc":
            tx.defer(replacing, {"name": "replaced", "value": value})
            tx.defer(leaving, {"name": "left", "value": value})
            runs.save(tx, replace(run, reason=value))
        stored = [load_setting(tx, name, "") for name in ("replaced", "left")]
        return *stored, runs.by_seq(tx, run.seq).reason

    with writing(url) as write:
        run = new_run()
        write(lambda tx: runs.insert(tx, run))
        assert write(work) == ("c", "a", "c")


def test_many_rows_and_long_rows_keep_their_order(url):
    rows = [new_run(inputs="é" * (2**21 if n == 1500 else n)) for n in range(2500)]
    with writing(url) as write:
        write(lambda tx: [runs.insert(tx, row) for row in rows])
        assert write(runs._find) == rows


def test_a_result_is_not_undone_by_a_kill_in_the_same_transaction(url):
    def work(tx):
        look_ahead(tx)
        attempts.save(tx, replace(attempt, stop_requested=1))
        return attempts.finish(tx, replace(attempt, status="success", ended_at=2))

    with writing(url) as write:
        attempt = write(start_attempt)
        assert write(work, attempt.key)
        stored = write(lambda tx: attempts.by_key(tx, attempt.key))
    assert (stored.status, stored.ended_at) == ("success", 2)


@pytest.mark.parametrize("taken", [{"node": "elsewhere"}, {"status": "lost", "ended_at": 2}])
@pytest.mark.parametrize("in_the_same_transaction", [False, True])
def test_a_result_is_refused_once_the_attempt_is_taken_away(url, taken, in_the_same_transaction):
    def take(tx):
        attempts.save(tx, replace(attempt, **taken))

    def finish(tx):
        look_ahead(tx)
        if in_the_same_transaction:
            take(tx)
        return attempts.finish(tx, replace(attempt, status="success", ended_at=3))

    with writing(url) as write:
        attempt = write(start_attempt)
        if not in_the_same_transaction:
            write(take)
        assert not write(finish, attempt.key)
        assert write(lambda tx: attempts.by_key(tx, attempt.key)) == replace(attempt, **taken)


def test_reading_ahead_gives_only_what_the_reader_lacks(postgres):
    with writing(postgres.new_database()) as write:
        attempt = write(start_attempt)
        write(lambda tx: journal.append(tx, attempt.run, 2, None, "kill", "{}"))
        behind = write(lambda tx: look_ahead(tx, 1), attempt.key)
        up_to_date = write(lambda tx: look_ahead(tx, 2), attempt.key)
        assert behind.entries == {attempt.run: [(2, None, "kill", "{}")]}
        assert behind.rows == {attempt.run: write(lambda tx: runs.by_seq(tx, attempt.run))}
    assert (up_to_date.entries, up_to_date.rows) == ({attempt.run: []}, {})


def test_plans_made_for_a_nearly_empty_store_do_not_read_it_all_later(postgres):
    entries_read = Statement(
        lambda _: text(
            "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
            " WHERE relname ~ '^(runs|attempts|steps)'"
        )
    )

    def go_on(tx):
        (before,) = tx.one(entries_read)
        found = look_ahead(tx)
        attempts.save(tx, attempt)
        runs.save(tx, found.rows[attempt.run])
        assert tx.connection  # which writes them
        return tx.one(entries_read)[0] - before

    with writing(postgres.new_database()) as write:
        attempt = write(start_attempt)
        write(lambda tx: tx.connection.exec_driver_sql("ANALYZE runs, attempts, steps").close())
        for _ in range(20):  # by then each statement is prepared, and its plan is kept
            write(go_on, attempt.key)
        write(lambda tx: [start_attempt(tx) for _ in range(2000)])
        assert write(go_on, attempt.key) < 50


def test_a_long_transaction_does_not_look_frozen_to_postgres(postgres):
    """It would be ended after five seconds without a statement."""
    written = Statement(
        lambda _: text("SELECT pg_stat_get_xact_tuples_inserted('steps'::regclass)")
    )

    def work(tx):
        for number in range(5000):
            journal.append(tx, 1, number, None, "retry", None)
        return tx.one(written)[0]

    with writing(postgres.new_database()) as write:
        assert write(work) >= 4000
