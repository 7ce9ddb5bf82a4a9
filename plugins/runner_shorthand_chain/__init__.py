"""Writes a process's `run`, and the options of `runner add` and `update`, as shell commands."""

from collections.abc import Mapping
from typing import ClassVar

from runner.sdk import Json, Shorthand, hookimpl
from runner.sdk.errors import InvalidError


class ChainShorthand(Shorthand):
    """A chain with one shell process and, if it has a schedule, one schedule trigger."""

    type = "chain"
    blank: ClassVar[Mapping[str, Json]] = {"processes": [{"id": "run", "exec": {"id": "shell"}}]}

    @classmethod
    def exec_of(cls, script: str) -> dict[str, Json]:
        return {"id": "shell", "command": script, "errexit": True}

    @classmethod
    def set_option(cls, entry: dict[str, Json], name: str, value: Json) -> None:
        match name:
            case "url":
                raise InvalidError("--url does not apply to a chain")
            case "schedule":
                _set_schedule(entry, value)
            case "alert":
                notification = {"id": "webhook", "url": value} if "://" in value else {"id": value}
                events = {"on_alert": [notification], "on_recover": [notification]}
                entry["notifications"] = entry.get("notifications", {}) | events
            case "command":
                if "run" in (process := _only_process(entry, name)):
                    process["run"] = value
                else:
                    process.setdefault("exec", {})["command"] = value
            case "timeout" | "retries":
                _only_process(entry, name)[name] = value
            case _:
                super().set_option(entry, name, value)


def _only_process(chain: dict[str, Json], option: str) -> Json:
    if len(chain.get("processes", ())) != 1:
        raise InvalidError(f"--{option} needs a chain of one process: use export and --file")
    return chain["processes"][0]


def _set_schedule(chain: dict[str, Json], expression: str) -> None:
    """Replace the chain's schedules with this one, or with none if it is empty."""
    triggers = chain.get("triggers", [])
    before = next((one for one in triggers if "schedule_interval" in one), {"id": "schedule"})
    schedule = [before | {"schedule_interval": expression}] if expression else []
    chain["triggers"] = schedule + [one for one in triggers if "schedule_interval" not in one]


@hookimpl
def runner_shorthands() -> list[type[Shorthand]]:
    return [ChainShorthand]
