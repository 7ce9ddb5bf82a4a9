"""Huey on SQLite with `fsync=True`, and its consumer's threads in the process that takes requests.

Each idle worker polls every 20 ms, which is best for throughput, or every 4 ms where lateness is
timed. A serial step enqueues the next, because a pipeline would store the rest of the chain with
each step. Huey deletes a task when a worker takes it, and no result is kept here, which is less
than runner, DBOS and Restate write.
"""

import time
from datetime import UTC, datetime

import uvloop
from huey import SqliteHuey

from benchmarks.job import CONCURRENCY, POLLING_SECONDS, seconds_until_due
from benchmarks.peers.adapter import job, run_step, serve

huey = SqliteHuey(filename="huey.sqlite", fsync=True, results=False)
single = huey.task(name="single")(run_step)


@huey.task()
def run_from(tag: int) -> None:
    run_step(tag)
    if tag + 1 < job.steps:
        run_from(tag + 1)


async def accept_step(tag: str) -> None:
    single(tag)


async def accept_chain(_: str) -> None:
    if job.shape == "serial":
        run_from(0)
    else:
        single.map(range(job.steps))


if __name__ == "__main__":
    for tag, expression in enumerate(job.schedules):
        due = round(time.time() + seconds_until_due(expression))
        task = single.s(tag, eta=datetime.fromtimestamp(due, UTC).replace(tzinfo=None))
        huey.add_schedule(task)
    delay = 0.004 if job.is_urgent else POLLING_SECONDS
    consumer = huey.create_consumer(
        workers=CONCURRENCY, initial_delay=delay, max_delay=delay, backoff=1
    )
    if job.schedules:  # its scheduler looks once a second, so let that be on the second
        time.sleep(1 - time.time() % 1)
        consumer.scheduler = consumer._create_process(consumer._create_scheduler(), "Scheduler")
    consumer.start()
    uvloop.run(serve(job.port, step=accept_step, chain=accept_chain))
