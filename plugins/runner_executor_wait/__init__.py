"""Pauses a chain, for a time or until a file is there, without holding a process slot."""

import re
import time
from datetime import datetime, timedelta
from datetime import time as clock_time

from runner.sdk import (
    Attempt,
    Executor,
    ParameterError,
    Parameters,
    Parked,
    Result,
    hookimpl,
    iso,
    parse_duration,
    parse_instant,
    schema,
    show,
)
from runner.sdk.helpers.files import DEFAULT_SETTLE
from runner_executor_wait.arrival import Arrival

_LAST_SHOWN = 2.5e11
"""Dates end with the year 9999."""
_DEFAULT_DEADLINE = "24h"
_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-")


class WaitExecutor(Executor):
    """Waits for a time, parked, or looks for a file until it is complete."""

    type = "wait"
    pool = "idle"
    resumable = True
    schema = schema.record(
        {
            "time": schema.duration("How long to wait. Default: 60s. With `file`: the deadline."),
            "seconds": schema.number("The same, in seconds.", minimum=0),
            "file": schema.text("Wait until this file, or one that matches it, is complete."),
            "deadline": {
                "type": ["string", "number"],
                "description": "When to give up on the file: a duration, a time of day such as"
                f' "06:00", or an ISO time. Default: {_DEFAULT_DEADLINE}.',
            },
            "settle": schema.duration(
                f"How long the file must stay unchanged. Default: {DEFAULT_SETTLE}."
            ),
            "output": schema.anything("Becomes the process's output."),
            "error": schema.text("Fail with this text after the wait."),
        }
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        deadline = parameters.get("deadline")
        if deadline is not None and "file" not in parameters:
            raise ParameterError(
                "it needs a `file` to wait for; a plain wait takes `time`", "deadline"
            )
        if "settle" in parameters and "file" not in parameters:
            raise ParameterError("it has no effect without `file`", "settle")
        if len(given := [key for key in ("time", "seconds", "deadline") if key in parameters]) > 1:
            raise ParameterError(f"it does not go with `{given[0]}`: keep one", given[1])
        if deadline is not None and "@" not in show(deadline):
            _instant(deadline, datetime.now().astimezone())

    async def run(self, attempt: Attempt) -> Result | Parked:
        parameters = attempt.parameters
        output = parameters.get("output")
        if "file" in parameters:
            deadline = _file_deadline(attempt)
            if not attempt.state:  # parked for a moment, so that its run shows what it waits for
                until = iso(min(deadline, _LAST_SHOWN), attempt.zone)
                summary = f"waits for {parameters['file']} until {until}"
                return Parked(attempt.started_at, {"is_announced": True}, summary)
            path = await _await_file(attempt, deadline)
            output = path if output is None else output
        else:
            # Kept, because the parameters are evaluated again when it wakes.
            seconds = attempt.state.get("seconds") or _seconds(parameters, "60s")
            if seconds and (ends_at := attempt.started_at + seconds) > time.time():
                until = f"waits until {iso(min(ends_at, _LAST_SHOWN), attempt.zone)}"
                return Parked(ends_at, {"seconds": seconds}, until)
        attempt.output.write("stdout", show(output).encode(errors="replace"))
        return Result(error=parameters.get("error") or None, data=output)


def _seconds(parameters: Parameters, default: str) -> float:
    if "time" not in parameters and "seconds" in parameters:
        return float(parameters["seconds"])
    return parse_duration(parameters.get("time", default))


def _instant(deadline: object, start: datetime) -> float:
    text = show(deadline).strip()
    if clock := _TIME_OF_DAY.fullmatch(text):
        hour, minute, second = (int(part or 0) for part in clock.groups())
        today = datetime.combine(start, clock_time(hour, minute, second), start.tzinfo)
        return (today if today > start else today + timedelta(1)).timestamp()
    try:
        if _DATE.match(text) and start.tzinfo:
            return parse_instant(text, start.tzinfo)
        return start.timestamp() + parse_duration(deadline)
    except ValueError:
        raise ParameterError(
            f'{text!r} is not a deadline: write "90m", "06:00" or "2030-01-31T06:00"', "deadline"
        ) from None


def _file_deadline(attempt: Attempt) -> float:
    parameters = attempt.parameters
    if not parameters["file"]:
        raise ValueError("`file` is empty")
    if "deadline" in parameters:
        start = datetime.fromtimestamp(attempt.started_at, attempt.zone)
        return _instant(parameters["deadline"], start)
    return attempt.started_at + _seconds(parameters, _DEFAULT_DEADLINE)


async def _await_file(attempt: Attempt, deadline: float) -> str:
    parameters, file = attempt.parameters, attempt.parameters["file"]
    arrival = Arrival(file, parse_duration(parameters.get("settle", DEFAULT_SETTLE)))
    if path := await arrival.wait(deadline):
        return path
    raise ValueError(f"{file} {arrival.obstacle} at the deadline, {iso(deadline, attempt.zone)}")


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [WaitExecutor]
