"""What runner relies on in PGQueuer beyond its documentation. Run this before raising its bound."""

import asyncio
import contextlib
import inspect
from collections import Counter

import pytest
from pgqueuer import Queries, QueueManager

from runner.node.backends.postgres.consumer import JobConsumer
from runner.node.backends.postgres.install import install_queue
from runner.store.db.postgres_script import Script
from runner.store.queries import jobs
from runner.store.queries.cluster import NewJob
from runner.store.queries.job_session import JobQueries
from runner.store.queries.sessions import JobSession
from runner.store.store import Store


@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [
        *((JobConsumer, QueueManager, name) for name in ("fetch_jobs", "verify_structure")),
        *((JobQueries, Queries, name) for name in ("log_jobs", "aggregate_logs")),
    ],
)
def test_what_is_overridden_has_the_same_parameters(ours, theirs, name):
    def parameters(owner):
        return list(inspect.signature(vars(owner)[name]).parameters)

    assert parameters(ours) == parameters(theirs)


@pytest.fixture
def store(postgres):
    with contextlib.closing(Store(postgres.new_database(), migrates=True)) as opened:
        install_queue(opened.postgres)
        yield opened


def enqueue(store, *listed, ending="COMMIT"):
    with store.engine.connect() as connection:
        connection.exec_driver_sql("BEGIN")
        script = Script(connection.connection.cursor())
        jobs.enqueue([NewJob(*one) for one in listed], script.call)
        script.add(b"DEALLOCATE ALL")
        script.send()
        connection.exec_driver_sql(ending)


def rows_in(store, table):
    return store.read_now(lambda c: c.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar())


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def consuming(store, handle, limit=10):
    session = JobSession(store.postgres)
    consumer = JobConsumer(session, lambda: ["ours"], lambda: limit, handle)
    serving = asyncio.create_task(consumer.serve(1.0))
    yield consumer
    consumer.stop()
    await serving
    await session.close()


def test_jobs_commit_with_our_transaction_and_come_within_our_limit(store):
    enqueue(store, ("ours", b"undone", 0), ending="ROLLBACK")
    enqueue(store, *(("ours", b"%d" % n, 0) for n in range(100)), ("others", b"not ours", 0))
    enqueue(store, ("ours", b"soon", 0.2), ("ours", b"tomorrow", 86400))
    handled, in_hand, most = [], set(), 0

    async def handle(payload):
        nonlocal most
        in_hand.add(payload)
        most = max(most, len(in_hand))
        await asyncio.sleep(0.001)
        in_hand.remove(payload)
        handled.append(payload)

    async def consume():
        async with consuming(store, handle, limit=3) as consumer:
            await until(lambda: len(handled) == 101 and rows_in(store, "pgqueuer") == 2)
            assert rows_in(store, jobs.SETTINGS.queue_table_log) > 0
            await consumer.queries.aggregate_logs()

    asyncio.run(consume())
    assert sorted(handled) == sorted([b"soon", *(b"%d" % n for n in range(100))])
    assert most == 3
    assert rows_in(store, jobs.SETTINGS.queue_table_log) == 0


def test_a_job_that_raises_comes_again_and_one_in_hand_does_not(store):
    enqueue(store, ("ours", b"raises", 0), ("ours", b"slow", 0))
    tries = Counter()

    async def handle(payload):
        tries[payload] += 1
        if payload == b"slow":  # it outlasts the heartbeat's timeout twice over
            await until(lambda: tries[b"raises"] == 3)
        elif tries[payload] < 3:
            raise OSError("the store is down")

    async def consume():
        async with consuming(store, handle):
            await until(lambda: rows_in(store, "pgqueuer") == 0)

    asyncio.run(consume())
    assert tries == {b"raises": 3, b"slow": 1}
