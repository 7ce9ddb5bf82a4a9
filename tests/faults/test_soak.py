"""kill -9 at random points under load. `make soak` does it 100 times."""

import http.client
import itertools
import os
import random
import signal
import threading
from collections import Counter, defaultdict

import psutil
import pytest

from runner.keeper.frames import Label
from runner.keeper.spool import read_ledger
from support import chain, process, shell

KILLS = int(os.environ.get("SOAK_KILLS", "4"))
LINES = {"A": 3, "B": 30_000, "C": 1, "I": 1, "LONG": 20}


def step(name, command="", **keys):
    """A process that notes each start, and prints `LINES[name]` numbered lines."""
    command = command or f"seq {LINES[name]}"
    return shell(name, f'echo "$RUNNER_ATTEMPT" >> started.txt; {command}', retries=200, **keys)


def write_plan(sandbox):
    lister = process(
        "LIST",
        "iterable",
        {"objects": [1, 2]},
        output_iterable="PROCESS_EXEC_DATA_OUTPUT",
        depends_process="A",
    )
    slowly = f"for n in $(seq {LINES['LONG']}); do echo $n; sleep 0.15; done"
    sandbox.write_served(
        chain(
            "go",
            step("A"),
            step("B", f"seq {LINES['B']}; sleep 0.02", depends_process="A"),
            lister,
            step("C", depends_process=["B", "LIST"]),
            max_concurrent_runs=8,
        ),
        chain(
            "item",
            step("I"),
            triggers=[],
            iterable="serie",
            depends_chains={"chain_id": "go", "process_id": "LIST"},
        ),
        chain("long", step("LONG", slowly), max_concurrent_runs=20),
    )


def kill_keepers(sandbox):
    """Kill every keeper, and return the markers of the attempts that they held."""
    keepers = sandbox.keepers()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for keeper in keepers:
            try:
                keeper.send_signal(number)
            except psutil.NoSuchProcess:
                continue
        if number == signal.SIGSTOP:
            ledgers = sandbox.path.glob(".runner/*-keepers/*/ledger")
            held = [read_ledger(read_if_there(ledger))[1] for ledger in ledgers]
    return {Label.decode(frames[0][3]).marker for jobs in held for frames in jobs.values()}


def read_if_there(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


@pytest.mark.parametrize("kills_keeper", [False, True], ids=["daemon", "keeper-too"])
def test_crashes_lose_nothing_and_repeat_nothing(sandbox, kills_keeper):
    write_plan(sandbox)
    acknowledged, numbers, is_over = {}, itertools.count(), threading.Event()
    room = threading.Semaphore(0)

    def send():
        while room.acquire() and not is_over.is_set():
            number = next(numbers)
            path, key = "/go" if number % 10 else "/long", str(number)
            while not is_over.is_set():  # as a client does that got no answer
                try:
                    answer = sandbox.post(path, headers={"Idempotency-Key": key})
                    acknowledged[key] = answer.body["run_id"]
                    break
                except (OSError, http.client.HTTPException):
                    is_over.wait(0.02)

    def wait_for_starts(count):
        target = len(sandbox.lines("started.txt")) + count
        sandbox.wait(lambda: len(sandbox.lines("started.txt")) >= target)

    senders = [threading.Thread(target=send, daemon=True) for _ in range(4)]
    for sender in senders:
        sender.start()
    choose, held = random.Random(2030), set()
    try:
        for kill in range(KILLS):
            daemon = sandbox.start()
            room.release(30)
            wait_for_starts(choose.randrange(1, 100))
            if kills_keeper and kill % 2:  # under a daemon that goes on
                held |= kill_keepers(sandbox)
                wait_for_starts(choose.randrange(1, 10))
            daemon.kill()
            if kills_keeper and not kill % 2:
                held |= kill_keepers(sandbox)
    finally:
        is_over.set()
        room.release(len(senders))
    for sender in senders:
        sender.join()

    daemon = sandbox.start()
    sandbox.wait(
        lambda: not sandbox.query("SELECT 1 FROM runs WHERE ended_at IS NULL LIMIT 1"), timeout=150
    )
    runs, long_runs = sandbox.runs("go"), sandbox.runs("long")
    assert {run["status"] for run in sandbox.runs()} == {"success"}
    assert len(acknowledged) > 0
    assert acknowledged.items() <= {run["key"]: run["id"] for run in runs + long_runs}.items()
    assert len({run["key"] for run in runs}) == len(runs) == len(sandbox.runs("item")) / 2

    rows = sandbox.query("SELECT id, a.* FROM attempts a JOIN runs ON run = seq")
    attempts = {f"{one['id']}.{one['number']}": one for one in rows}
    done = {marker: one for marker, one in attempts.items() if one["status"] == "success"}
    lost = {marker for marker, one in attempts.items() if one["status"] == "lost"}
    assert attempts.keys() == done.keys() | lost
    assert lost <= held
    assert bool(lost) == kills_keeper
    successes = Counter((one["id"], one["process"]) for one in done.values())
    assert (set(successes.values()), len(successes)) == ({1}, 6 * len(runs) + len(long_runs))
    started = sandbox.lines("started.txt")
    assert len(started) == len(set(started))
    assert set(started) - lost == {name for name, one in done.items() if one["process"] != "LIST"}

    logs = defaultdict(bytes)
    for chunk in sandbox.query("SELECT run, attempt, data FROM logs ORDER BY seq"):
        logs[chunk["run"], chunk["attempt"]] += chunk["data"]
    whole = {name: b"".join(b"%d\n" % (n + 1) for n in range(LINES[name])) for name in LINES}
    for marker, one in attempts.items():
        log, printed = logs[one["run"], one["number"]], whole.get(one["process"], b"")
        assert printed.startswith(log) if marker in lost else printed == log, marker

    assert daemon.stop() == 0
    sandbox.wait(lambda: not sandbox.keepers())
    assert sandbox.keeper_files() == []
    left = [
        p
        for p in psutil.process_iter(["environ"])
        if (p.info["environ"] or {}).get("RUNNER_ATTEMPT") in attempts
    ]
    assert left == []
