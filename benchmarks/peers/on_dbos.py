"""DBOS on SQLite in WAL mode, or on PostgreSQL with workers on a queue.

Its queues poll, so on one machine workflows are started directly and a fan-out is concurrent
steps of one workflow. Where a queue is the only way, it polls 50 times as often as by default.
It does not test a connection before each use, and on SQLite it has only one, because threads that
wait for the pool are quicker than threads that wait for the file's lock.
"""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from dbos import DBOS

from benchmarks.job import CONCURRENCY, POLLING_SECONDS
from benchmarks.peers.adapter import announce, in_wal_mode, job, run_step, serve

QUEUE = "steps"

is_due_soon = job.is_urgent and bool(job.schedules)
step = DBOS.step()(run_step)
slots = ThreadPoolExecutor(CONCURRENCY)


@DBOS.workflow()
def single(tag: object) -> None:
    step(tag)


@DBOS.workflow()
def scheduled(_: datetime, tag: int) -> None:
    step(tag)


@DBOS.workflow()
def serial() -> None:
    for tag in range(job.steps):
        step(tag)


@DBOS.step()
async def concurrent_step(tag: int) -> None:
    await asyncio.wrap_future(slots.submit(run_step, tag))


@DBOS.workflow()
async def fan_out() -> None:
    await asyncio.gather(*map(concurrent_step, range(job.steps)))


def launch() -> None:
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": job.postgres or in_wal_mode("dbos.sqlite"),
            "log_level": "WARNING",
            "db_engine_kwargs": {"pool_pre_ping": False, "pool_size": 20 if job.postgres else 1},
            "executor_id": str(os.getpid()),
            "max_executor_threads": CONCURRENCY,
            "scheduler_polling_interval_sec": 0.5 if is_due_soon else None,
        }
    )
    if job.postgres and job.role == "server":
        DBOS.listen_queues([])
    DBOS.launch()
    if job.postgres or is_due_soon:
        DBOS.register_queue(
            QUEUE, worker_concurrency=CONCURRENCY, polling_interval_sec=POLLING_SECONDS
        )
    if job.schedules:
        shared = {"workflow_fn": scheduled, "queue_name": QUEUE if is_due_soon else None}
        DBOS.apply_schedules(
            [
                {"schedule_name": str(tag), "schedule": expression, "context": tag, **shared}
                for tag, expression in enumerate(job.schedules)
            ]
        )


async def accept_step(tag: str) -> None:
    if job.postgres:
        await asyncio.to_thread(DBOS.enqueue_workflow, QUEUE, single, tag)
    else:
        await asyncio.to_thread(DBOS.start_workflow, single, tag)


async def accept_chain(_: str) -> None:
    if job.postgres:
        await asyncio.to_thread(DBOS.enqueue_workflow, QUEUE, serial)
    elif job.shape == "serial":
        await asyncio.to_thread(DBOS.start_workflow, serial)
    else:
        await DBOS.start_workflow_async(fan_out)


if __name__ == "__main__":
    launch()
    if job.role == "one-shot":
        single(0)
        DBOS.destroy()
    elif job.role == "worker":
        announce()
        threading.Event().wait()
    else:
        import uvloop

        uvloop.run(serve(job.port, step=accept_step, chain=accept_chain))
