"""kill -9 at random points under load. `make soak` does it 100 times."""

import http.client
import itertools
import os
import random
import threading
from collections import Counter

import psutil

from support import chain, process, shell

KILLS = int(os.environ.get("SOAK_KILLS", "4"))


def test_crashes_lose_nothing_and_repeat_nothing(sandbox):
    def step(name, then="", **keys):
        return shell(name, f'echo "$RUNNER_ATTEMPT" >> started.txt; {then}', retries=200, **keys)

    lister = process(
        "LIST",
        "iterable",
        {"objects": [1, 2]},
        output_iterable="PROCESS_EXEC_DATA_OUTPUT",
        depends_process="A",
    )
    sandbox.write_served(
        chain(
            "go",
            step("A"),
            step("B", "sleep 0.02", depends_process="A"),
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
    )
    acknowledged, numbers, is_over = {}, itertools.count(), threading.Event()
    room = threading.Semaphore(0)

    def send():
        while room.acquire() and not is_over.is_set():
            key = str(next(numbers))
            while not is_over.is_set():  # as a client does that got no answer
                try:
                    acknowledged[key] = sandbox.post("/go", headers={"Idempotency-Key": key}).body[
                        "run_id"
                    ]
                    break
                except (OSError, http.client.HTTPException):
                    is_over.wait(0.02)

    senders = [threading.Thread(target=send, daemon=True) for _ in range(4)]
    for sender in senders:
        sender.start()
    choose = random.Random(2030)
    try:
        for _ in range(KILLS):
            daemon, target = (
                sandbox.start(),
                len(sandbox.lines("started.txt")) + choose.randrange(1, 120),
            )
            room.release(30)
            sandbox.wait(lambda target=target: len(sandbox.lines("started.txt")) >= target)
            daemon.kill()
    finally:
        is_over.set()
        room.release(len(senders))
    for sender in senders:
        sender.join()

    sandbox.start()
    sandbox.wait(
        lambda: not sandbox.query("SELECT 1 FROM runs WHERE ended_at IS NULL LIMIT 1"), timeout=150
    )
    runs = sandbox.runs("go")
    assert {run["status"] for run in sandbox.runs()} == {"success"}
    assert len(acknowledged) > 0
    assert acknowledged.items() <= {run["key"]: run["id"] for run in runs}.items()
    assert len({run["key"] for run in runs}) == len(runs) == len(sandbox.runs("item")) / 2

    attempts = sandbox.query(
        "SELECT id, number, process, a.status FROM attempts a JOIN runs ON run = seq"
    )
    assert {one["status"] for one in attempts} == {"success", "lost"}
    successes = Counter(
        (one["id"], one["process"]) for one in attempts if one["status"] == "success"
    )
    assert (set(successes.values()), len(successes)) == ({1}, 6 * len(runs))
    started = sandbox.lines("started.txt")
    recorded = {f"{one['id']}.{one['number']}": one for one in attempts if one["process"] != "LIST"}
    assert len(started) == len(set(started))
    assert (
        {name for name, one in recorded.items() if one["status"] == "success"}
        <= set(started)
        <= recorded.keys()
    )
    left = [
        p
        for p in psutil.process_iter(["environ"])
        if (p.info["environ"] or {}).get("RUNNER_ATTEMPT") in recorded
    ]
    assert left == []
