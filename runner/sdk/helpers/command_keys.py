"""The keys that say how an executor's program runs: `user`, `limits` and `inherit_env`."""

import os
import pwd
from typing import Any

from runner.expressions.values import authored
from runner.sdk import schema
from runner.sdk.command import Limits
from runner.sdk.plugin import ParameterError, Parameters
from runner.timing.durations import parse_duration, parse_size

_MIN_MEMORY = 2**20

KEYS = {
    "user": schema.text(
        "Run it as this user, by name or number. runner must be root.", type=["string", "integer"]
    ),
    "limits": schema.record(
        {
            "memory": schema.size("End it when its processes together hold more memory."),
            "cpu_time": schema.duration("End it when its processes together have used more CPU."),
            "nice": schema.integer("Its priority: 19 is the lowest.", minimum=-20, maximum=19),
        }
    ),
    "inherit_env": schema.boolean("Give it runner's environment. Default: true."),
}


def check(parameters: Parameters) -> None:
    """Raise `ParameterError` for what this machine cannot do. Text with calls has to wait."""
    if "@" not in (user := str(parameters.get("user", "@"))):
        _user_name(user)
    limits = parameters.get("limits", {})
    _limits({key: value for key, value in limits.items() if "@" not in str(value)})


def settings(parameters: Parameters) -> dict[str, Any]:
    """The fields of a `Command` that these keys set."""
    found: dict[str, Any] = {"inherits_env": parameters.get("inherit_env", True)}
    if "user" in parameters:
        found["user"] = _user_name(str(authored(parameters["user"], "the user")))
    if "limits" in parameters:
        found["limits"] = _limits(parameters["limits"])
    return found


def _user_name(name: str) -> str:
    try:
        account = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, ValueError, OverflowError):
        raise ParameterError(f"there is no user {name!r} on this machine", "user") from None
    if os.geteuid() not in (0, account.pw_uid):
        raise ParameterError(f"runner cannot become the user {name}: it is not root", "user")
    return account.pw_name


def _limits(written: Parameters) -> Limits:
    memory = parse_size(written["memory"]) if "memory" in written else None
    cpu_time = parse_duration(written["cpu_time"]) if "cpu_time" in written else None
    nice = int(written["nice"]) if "nice" in written else None
    if memory is not None and memory < _MIN_MEMORY:
        problem = 'no program fits in under 1 MB: give "memory" a unit, as in "512mb"'
    elif cpu_time is not None and not (cpu_time and str(written["cpu_time"])[-1].isalpha()):
        problem = '"cpu_time" must be more than 0, with a unit, as in "60s"'
    elif nice is not None and os.geteuid() and nice < os.getpriority(os.PRIO_PROCESS, 0):
        problem = f'only root can raise a priority, as a "nice" of {nice} would'
    else:
        return Limits(memory, cpu_time, nice)
    raise ParameterError(problem, "limits")
