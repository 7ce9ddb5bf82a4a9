"""The triggers that read from another system, each against a real server on loopback."""

import contextlib
import sqlite3
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from benchmarks import plans
from benchmarks.contenders import Contender, UnavailableError
from benchmarks.figures import Figure, Readings, Workload
from benchmarks.job import CONCURRENCY, step_script
from benchmarks.marks import TrialError
from benchmarks.plans import RUNNER, Json
from benchmarks.trial import ROOT, Trial
from benchmarks.workloads.growth import FLAT

sys.path.append(str(ROOT / "tests"))  # for the tests' way of starting the servers

Source = Callable[[Trial, Sequence[int]], tuple[Json, str]]
"""Fills a source with these numbers. Returns its trigger, and the value that holds the number."""


def _start(trial: Trial, name: str) -> Any:
    from support import source_servers

    try:
        return trial.cleanup.enter_context(contextlib.closing(getattr(source_servers, name)()))
    except source_servers.NotInstalledError as error:
        raise UnavailableError(str(error)) from None


def sftp(trial: Trial, numbers: Sequence[int]) -> tuple[Json, str]:
    server = _start(trial, "Sshd")
    (folder := server.folder / "outgoing").mkdir()
    for number in numbers:
        (folder / str(number)).write_bytes(bytes(1000))
    url = f"sftp://127.0.0.1:{server.port}{folder}"
    trigger = {"id": "remote-files", "url": url, "download_to": "in", "settle": 0}
    return trigger | server.keys, "remote_name"


def s3(trial: Trial, numbers: Sequence[int]) -> tuple[Json, str]:
    server = _start(trial, "Minio")
    bucket, store = server.new_bucket()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: store.put(str(number), bytes(1000)), numbers))
    trigger = {"id": "remote-files", "url": f"s3://{bucket}", "download_to": "in"}
    return trigger | server.keys(), "remote_name"


def sql(trial: Trial, numbers: Sequence[int]) -> tuple[Json, str]:
    with contextlib.closing(sqlite3.connect(trial.folder / "rows.db")) as database, database:
        database.execute("CREATE TABLE t (n)")
        database.executemany("INSERT INTO t VALUES (?)", zip(numbers))
    return {
        "id": "sql",
        "url": f"sqlite:///{trial.folder}/rows.db",
        "command": "SELECT n FROM t",
        "key": "n",
    }, "n"


def mail(trial: Trial, numbers: Sequence[int]) -> tuple[Json, str]:
    from support.source_servers import PASSWORD

    server = _start(trial, "Dovecot")
    with server.client("user") as client:
        for number in numbers:
            client.append("INBOX", f"Subject: {number}\r\n\r\nHello")
    url = f"imap://user@127.0.0.1:{server.port}"
    return {"id": "mail", "url": url, "password": PASSWORD}, "subject"


def amqp(trial: Trial, numbers: Sequence[int]) -> tuple[Json, str]:
    from support.source_servers import PASSWORD

    server = _start(trial, "RabbitMq")
    queue = server.new_queue()
    server.publish(queue, *(b'{"n": %d}' % number for number in numbers))
    url = f"amqp://tester@127.0.0.1:{server.port}"
    return {"id": "amqp", "url": url, "password": PASSWORD, "queue": queue}, "n"


def _write_plan(trial: Trial, trigger: Json, value: str) -> None:
    process = plans.shell(0, step_script(f"@GV({value})"))
    chain = {"id": "step", "triggers": [trigger], "processes": [process]}
    plans.write_project(trial, [chain | {"max_concurrent_runs": CONCURRENCY}])


def items(source: Source, label: str, _: Contender, trial: Trial) -> Readings:
    numbers = range(trial.scaled(2000))
    trigger, value = source(trial, numbers)
    _write_plan(trial, trigger if source is amqp else trigger | {"initial": True}, value)
    daemon = trial.start([RUNNER])
    times, label = trial.marks.wait(numbers), f"{len(numbers):,} {label}, each with a command"
    yield Figure(f"{label}, a second"), (len(numbers) - 1) / (max(times) - min(times))
    yield Figure(f"{label}, the daemon's CPU s with its start"), daemon.cpu_seconds()


def unchanged(source: Source, label: str, _: Contender, trial: Trial) -> Readings:
    """The CPU time of a poll that finds nothing new, at two sizes."""
    costs = []
    for count in (trial.scaled(10_000), trial.scaled(100_000)):
        costs.append(_cost_of_a_poll(trial, source, count) / count)
    label = f"A poll of {count:,} unchanged {label}"
    yield Figure(f"{label}, CPU s"), costs[1] * count
    yield Figure(f"{label}, cost of each over that among a tenth", FLAT), costs[1] / costs[0]


def _cost_of_a_poll(trial: Trial, source: Source, count: int) -> float:
    """Note all that is there, then time another look, in this process and with no store."""
    from runner.app.discovery import discover
    from support.polling import Polled

    (trial.folder / "rows.db").unlink(missing_ok=True)
    trigger, _ = source(trial, range(count))
    bench = Polled(discover().find("trigger", trigger.pop("id")), trigger)
    bench.poll()
    noted, began = dict(bench.state), time.process_time()
    if bench.poll() or bench.state != noted or len(noted) <= count:
        raise TrialError("the items were not all noted by the first poll")
    return time.process_time() - began


_LABELS: dict[Source, str] = {
    sftp: "files by SFTP",
    s3: "objects in S3",
    sql: "rows",
    mail: "messages by IMAP",
    amqp: "messages by AMQP",
}
WORKLOADS = [
    *(Workload(one.__name__, partial(items, one, label)) for one, label in _LABELS.items()),
    *(
        Workload(f"{one.__name__}-unchanged", partial(unchanged, one, _LABELS[one]))
        for one in (sftp, s3, sql)
    ),
]
