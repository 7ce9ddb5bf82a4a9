"""What a transaction sends PostgreSQL: values that arrive as they are, in few round trips."""

import asyncio
import contextlib
from dataclasses import replace

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import text

from runner.store.db.postgres_script import Script
from runner.store.db.statements import Statement
from runner.store.queries import attempts, journal, read_ahead
from runner.store.queries.attempts import AttemptRow
from runner.store.store import Store

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.sampled_from(
    ["'); SELECT 1; --", "\\'", '","', "%s", "%b", "$1", "NULL", "{}", "\\"]
)


@pytest.fixture
def script(postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        yield Script(connection.cursor())


def test_any_value_arrives_as_it_was_given(script):
    @settings(max_examples=100)
    @given(TEXT, st.lists(TEXT), st.lists(st.integers(-(2**63), 2**63 - 1)), st.binary())
    def check(one, texts, numbers, data):
        query = "SELECT $1::text, $2::text[], $3::bigint[], $4::bytea[]"
        script.call(query, one, texts, numbers, [data])
        assert script.send() == [[(one, texts, numbers, [data])]]

    check()


def test_statements_work_again_after_one_has_failed(script):
    script.add(b"BEGIN")
    script.call("SELECT 1 / $1::int", 0)
    script.call("SELECT $1::int", 1)  # which is never prepared
    with pytest.raises(psycopg.errors.DivisionByZero):
        script.send()
    script.roll_back()
    script.call("SELECT $1::int", 2)
    script.call("SELECT 1 / $1::int", 1)
    assert script.send() == [[(2,)], [(1,)]]


def test_the_end_of_an_attempt_takes_two_round_trips_however_long_its_run(postgres, monkeypatch):
    rows_read = Statement(
        lambda _: text(
            "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
            " WHERE relname ~ '^(attempts|steps)'"
        )
    )
    first = AttemptRow(1, 1, "P", "running", 0, 0, "process", "default", "", 1, None, 0, "here")

    def begin(tx, number):
        journal.append(tx, 1, number, "P", "running", None)
        attempts.insert(tx, replace(first, number=number))

    def step(tx):
        ((_, number),) = tx.expected
        read_ahead.read(tx, {1: number})
        assert attempts.finish(tx, replace(first, number=number, status="success", ended_at=2))
        attempts.add_output(tx, (1, number), [("stdout", 2, b"done\0\xff")])
        begin(tx, number + 1)

    def counted_step(tx):
        (before,) = tx.one(rows_read)
        step(tx)
        assert tx.connection  # which writes them
        return tx.one(rows_read)[0] - before

    async def run(store):
        await store.write(lambda tx: begin(tx, 1))
        for number in range(1, 20):
            await store.write(step, attempt=(1, number))
        await store.write(lambda tx: [begin(tx, number) for number in range(21, 1000)])
        assert await store.write(counted_step, attempt=(1, 999)) < 20

        sent, wait = [], psycopg.Connection.wait
        monkeypatch.setattr(psycopg.Connection, "wait", lambda *a: sent.append(a) or wait(*a))
        await store.write(step, attempt=(1, 1000))
        assert len(sent) == 2

    with contextlib.closing(Store(postgres.new_database(), migrates=True)) as store:
        asyncio.run(run(store))
