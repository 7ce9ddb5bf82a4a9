"""Pauses a chain without holding a process slot."""

import asyncio
import time

from runner.sdk import Attempt, Executor, Result, hookimpl, parse_duration, schema, show

_LONGEST_SLEEP = 60.0
"""Timers stand still while the machine sleeps; the clock does not."""


class WaitExecutor(Executor):
    type = "wait"
    pool = "idle"
    resumable = True
    schema = schema.record(
        {
            "time": schema.duration("How long to wait. Default: 60s."),
            "seconds": schema.number("The same, in seconds.", minimum=0),
            "output": schema.anything("Becomes the process's output."),
            "error": schema.text("Fail with this text after the wait."),
        }
    )

    async def run(self, attempt: Attempt) -> Result:
        parameters = attempt.parameters
        if "time" not in parameters and "seconds" in parameters:
            seconds = float(parameters["seconds"])
        else:
            seconds = parse_duration(parameters.get("time", "60s"))
        while (left := attempt.started_at + seconds - time.time()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(min(left, _LONGEST_SLEEP))
        attempt.output.write("stdout", show(parameters.get("output")).encode(errors="replace"))
        return Result(error=parameters.get("error") or None, data=parameters.get("output"))


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [WaitExecutor]
