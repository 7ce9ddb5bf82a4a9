"""A plugin whose "remote system" is a folder of files. It writes what it sees to out.txt."""

import asyncio
import json
import os
import time
from datetime import datetime
from pathlib import Path

from runner.sdk import AttemptEvent, Executor, Observer, Parked, Result, hookimpl


def note(*words):
    with open("out.txt", "a") as file:
        print(*words, file=file)


def has(name):
    return Path(name).exists()


class Follow(Executor):
    """Submits a job, then waits for it inside `run`."""

    type = "follow"

    async def run(self, attempt):
        if "job" not in attempt.state:
            await attempt.save({"job": attempt.marker})
            note("submitted", attempt.chain_id, attempt.process_id, attempt.run_id)
            attempt.log.info("the job is on its way")
        try:
            while not has("done"):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        except asyncio.CancelledError:
            note("cancelled:", attempt.stop_reason)
            raise
        return Result(summary=f"followed {attempt.state['job']}")


class Recovering(Follow):
    type = "recovering"

    async def recover(self, attempt):
        note("recovering", *os.environ.get("PLACE", "").split())
        attempt.output.write("stdout", b"looked it up\n")
        match attempt.parameters["answer"]:
            case "result":
                return Result(summary=f"found {attempt.state['job']}")
            case "parked":
                return Parked(until=0)
            case "nonsense":
                return Result(summary=404)
            case "raise":
                raise ConnectionError("the cluster is down")
        return None

    async def on_stop(self, attempt):
        note("stopped:", attempt.stop_reason, attempt.state["job"])


class Poll(Executor):
    """Submits a job, then parks between looks."""

    type = "poll"

    async def run(self, attempt):
        looks = attempt.state.get("looks", 0) + 1
        attempt.output.write("stdout", f"look {looks}\n".encode())
        if looks == attempt.parameters.get("looks"):
            return Result()
        every = attempt.parameters.get("every")
        state = {"looks": looks, **attempt.parameters.get("state", {})}
        return Parked(every and time.time() + every, state, "waits for the job")

    async def on_stop(self, attempt):
        note("stopped:", attempt.stop_reason, "after", attempt.state["looks"])


class Unruly(Executor):
    type = "unruly"

    async def run(self, attempt):
        match attempt.parameters["does"]:
            case "cancel":
                raise asyncio.CancelledError
            case "keep an object":
                return Parked(state={"client": object()})
            case "park until a date":
                return Parked(datetime.now())
            case "park for a delay":
                return Parked(30)
            case "give a text code":
                return Result(code="E42")
            case "keep too much":
                await attempt.save({"all": "x" * 2**20})
        return None


class Trace(Observer):
    async def on_event(self, event):
        if has("observer fails"):
            raise RuntimeError("no collector")
        if has("observer hangs"):
            await asyncio.Event().wait()
        process = event.process_id if isinstance(event, AttemptEvent) else None
        self.write([event.chain_id, process, event.status, event.reason])

    async def close(self):
        self.write("closed")

    def write(self, line):
        with open("events.txt", "a") as file:
            print(json.dumps(line), file=file)


@hookimpl
def runner_executors():
    return [Follow, Recovering, Poll, Unruly]


@hookimpl
def runner_observers():
    return [Trace]
