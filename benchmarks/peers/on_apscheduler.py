"""APScheduler with its SQLAlchemy job store on SQLite in WAL mode, and a thread pool.

It has no chains, so each step of a serial one adds the next as a job. It deletes a job when it
hands it to the pool and keeps no result, which is less than runner, DBOS and Restate write.
"""

import threading

from apscheduler.events import EVENT_JOB_EXECUTED
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler

from benchmarks.job import CONCURRENCY
from benchmarks.peers.adapter import in_wal_mode, job, run_step, serve

scheduler = BackgroundScheduler(
    jobstores={"default": SQLAlchemyJobStore(url=in_wal_mode("jobs.sqlite") + "?timeout=100")},
    executors={"default": ThreadPoolExecutor(CONCURRENCY)},
    job_defaults={"misfire_grace_time": None},  # by default a job one second late is dropped
    timezone="UTC",
)


def run_from(tag: int) -> None:
    run_step(tag)
    if tag + 1 < job.steps:
        scheduler.add_job(run_from, args=[tag + 1])


def add_chain() -> None:
    if job.shape == "serial":
        scheduler.add_job(run_from, args=[0])
    else:
        for tag in range(job.steps):
            scheduler.add_job(run_step, args=[tag])


def run_once() -> None:
    executed = threading.Event()
    scheduler.add_listener(lambda _: executed.set(), EVENT_JOB_EXECUTED)
    scheduler.add_job(run_step, args=[0])
    scheduler.start()
    executed.wait()
    scheduler.shutdown()


def run_server() -> None:
    import uvloop

    # Added before the start, as its guide does; each would otherwise wake the scheduler.
    for tag, expression in enumerate(job.schedules):
        at = dict(zip(("second", "minute", "hour"), expression.split(), strict=False))
        scheduler.add_job(run_step, "cron", [tag], id=str(tag), replace_existing=True, **at)
    scheduler.start()

    # These block the loop, which is faster here than threads that contend for SQLite's lock.
    async def step(tag: str) -> None:
        scheduler.add_job(run_step, args=[tag])

    async def chain(_: str) -> None:
        add_chain()

    uvloop.run(serve(job.port, step=step, chain=chain))


if __name__ == "__main__":
    run_once() if job.role == "one-shot" else run_server()
