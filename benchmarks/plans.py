"""Building blocks for runner's config.json and plan.json."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.job import CONCURRENCY, program_command, step_script
from benchmarks.trial import Trial

RUNNER = Path(sys.executable).with_name("runner")

Json = dict[str, Any]


def shell(name: object, command: str, **keys: object) -> Json:
    return {"id": f"P{name}", "exec": {"id": "shell", "command": command}, **keys}


def step(tag: object, **keys: object) -> Json:
    return shell(tag, step_script(tag), **keys)


def python(tag: object, function: str, **keys: object) -> Json:
    call = {"id": "python", "function": function, "parameters": {"tag": tag}, **keys}
    return {"id": f"P{tag}", "exec": call}


def step_of_kind(kind: str, tag: object) -> Json:
    if kind == "function":
        return python(tag, "benchmarks.steps:mark")
    return shell(tag, " ".join(program_command(tag))) if kind == "program" else step(tag)


def in_series(processes: Iterable[Json]) -> list[Json]:
    series: list[Json] = []
    for process in processes:
        series.append(process | {"depends_process": series[-1]["id"]} if series else process)
    return series


def served(name: str, processes: list[Json], *, wait: bool = False, **keys: object) -> Json:
    """A chain that `POST /name` starts."""
    trigger = {"id": "server", "server": {"id": "web", "path": f"/{name}", "wait": wait}}
    return {"id": name, "triggers": [trigger], "processes": processes, **keys}


def step_chain(concurrency: int = CONCURRENCY) -> Json:
    return served("step", [shell(0, step_script("@GV(n)"))], max_concurrent_runs=concurrency)


def scheduled(expressions: Iterable[str], **keys: object) -> list[Json]:
    return [
        {
            "id": f"S{index}",
            "triggers": [{"id": "schedule", "schedule_interval": expression}],
            "processes": [step(index)],
            **keys,
        }
        for index, expression in enumerate(expressions)
    ]


def write_project(
    trial: Trial,
    chains: Sequence[Json],
    monitors: Sequence[Json] = (),
    pools: Json | None = None,
    **general: object,
) -> None:
    servers = [{"id": "web", "port": trial.port}]
    settings = {"servers": servers, "max_parallel_processes": CONCURRENCY, **general}
    trial.write_json("config.json", {"general": settings, "pools": pools or {}})
    trial.write_json("plan.json", {"chains": chains, "monitors": monitors})


def prepare_cluster(trial: Trial, chains: Sequence[Json], url: str) -> None:
    """A project whose daemon leaves every process to the workers, and its store."""
    write_project(trial, chains, store=url, worker_groups=[])
    trial.spawn([RUNNER, "migrate"]).finish()
