"""The least that durable Python can do: commit a row, spawn, and commit the exit code.

All writes that wait are committed together, with SQLite's `synchronous=FULL`.
"""

import asyncio
import os
import sqlite3
import subprocess
from collections import defaultdict
from collections.abc import Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor

import uvloop

from benchmarks.job import CONCURRENCY, seconds_until_due
from benchmarks.peers.adapter import command, job, serve

slots = asyncio.Semaphore(CONCURRENCY)
tasks: set[asyncio.Task[None]] = set()


def detach(work: Coroutine[None, None, None]) -> None:
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)


class Journal:
    def __init__(self) -> None:
        self._database = sqlite3.connect("journal.sqlite", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
            "CREATE TABLE IF NOT EXISTS events (tag, event)"
        )
        self._thread = ThreadPoolExecutor(1)
        self._rows: list[tuple[object, object]] = []
        self._next_commit: asyncio.Task[None] | None = None
        self._committing = asyncio.Lock()

    def write(self, tags: Iterable[object], event: object) -> asyncio.Task[None]:
        """Returns the commit that will hold these rows."""
        self._rows += [(tag, event) for tag in tags]
        self._next_commit = self._next_commit or asyncio.create_task(self._commit())
        return self._next_commit

    async def _commit(self) -> None:
        async with self._committing:
            rows, self._rows, self._next_commit = self._rows, [], None
            await asyncio.get_running_loop().run_in_executor(self._thread, self._insert, rows)

    def _insert(self, rows: list[tuple[object, object]]) -> None:
        with self._database:
            self._database.executemany("INSERT INTO events VALUES (?, ?)", rows)


journal = Journal()


async def spawn(tag: object) -> None:
    async with slots:
        process = subprocess.Popen(command(tag))  # noqa: ASYNC220 - the cheapest way
        loop, exited, pidfd = (
            asyncio.get_running_loop(),
            asyncio.Event(),
            os.pidfd_open(process.pid),
        )
        loop.add_reader(pidfd, exited.set)
        await exited.wait()
        loop.remove_reader(pidfd)
        os.close(pidfd)
        journal.write([tag], process.wait())


async def accept(*tags: object) -> None:
    await journal.write(tags, "accepted")
    for tag in tags:
        detach(spawn(tag))


async def run_in_series(steps: int) -> None:
    for tag in range(steps):
        await journal.write([tag], "accepted")
        await spawn(tag)
    await journal.write(["chain"], "ended")


async def accept_chain(_: str) -> None:
    if job.shape == "serial":
        detach(run_in_series(job.steps))
    else:
        await accept(*range(job.steps))


async def schedule() -> None:
    due: defaultdict[str, list[int]] = defaultdict(list)
    for tag, expression in enumerate(job.schedules):
        due[expression].append(tag)
    await journal.write(range(len(job.schedules)), "scheduled")
    for expression, tags in due.items():
        asyncio.get_running_loop().call_later(
            seconds_until_due(expression), lambda tags: detach(accept(*tags)), tags
        )


def watch(settle: float) -> None:
    from watchdog.events import FileSystemEvent, FileSystemEventHandler
    from watchdog.observers import Observer

    loop = asyncio.get_running_loop()

    class Handler(FileSystemEventHandler):
        def on_closed(self, event: FileSystemEvent) -> None:
            loop.call_soon_threadsafe(
                loop.call_later, settle, lambda: detach(accept(event.src_path))
            )

    observer = Observer()
    observer.schedule(Handler(), "inbox")
    observer.start()


async def run_server() -> None:
    await schedule()
    if job.settle is not None:
        watch(job.settle)
    await serve(job.port, step=accept, chain=accept_chain)


if __name__ == "__main__":
    uvloop.run(run_in_series(1) if job.role == "one-shot" else run_server())
