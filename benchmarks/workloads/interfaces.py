"""What operators ask of a busy installation, by command and by the requests that the UI sends."""

import http.client
import json
import random
import secrets
import shutil
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import plans
from benchmarks.contenders import Contender
from benchmarks.figures import Figure, Readings, Under, Workload
from benchmarks.marks import PATIENCE, TrialError
from benchmarks.plans import RUNNER, Json
from benchmarks.trial import ROOT, Trial, new_trial

_TOKEN = secrets.token_hex(24)
_ZONES = ("UTC", "Europe/Madrid", "America/New_York", "Asia/Tokyo")
_RUNS_OF_EACH = 5

# WIDE, ASKING and WAITING stand for runs: a `for_each`, an approval, and the last in a pool's line.
_COMMANDS = (
    *("validate", "render LAST", "diff ../old", "test", "chains", "runs", "runs --status failed"),
    *("show WIDE", "show WAITING", "logs WIDE", "logs --grep absent", "why LAST", "why POOLED"),
    *("pools", "audit", "start ASK --set amount=1", "approve ASKING", "pause --all"),
    "unpause --all",
)
_REQUESTS = (
    *("instance", "chains?history=20", "chains?state=failed", "chains?limit=1000", "chains/LAST"),
    *("chains/LAST/why", "chains/POOLED/why", "board", "board?for=tomorrow", "runs"),
    *("runs?status=failed", "runs?parent=WIDE&process=Peach", "runs/WIDE", "runs/WIDE/log"),
    *("runs/WAITING", "runs/ASKING", "logs?grep=absent&ignore_case=true", "approvals", "pools"),
    *("audit", "audit?who=absent", "forecast?outlook=true", "/metrics"),
)


def _chains(count: int) -> Iterator[Json]:
    """Schedules in several zones, chains that follow others, and joins, with deadlines."""
    choose = random.Random(count)
    for number in range(count):
        command = "seq 20" if number % 25 else "seq 20; false"
        chain = {
            "id": f"C{number}" if number < count - 1 else "LAST",
            "timezone": choose.choice(_ZONES),
            "alerts": {"finish_by": f"{choose.randrange(24):02}:30"},
            "processes": plans.in_series([plans.shell(0, command), plans.shell(1, "true")]),
        }
        earlier = [f"C{one}" for one in choose.sample(range(number), min(number, 3))]
        if number % 10 == 9:
            chain["triggers"] = [{"id": "all_of", "chains": earlier}]
        elif number % 10 == 8:
            chain["depends_chains"] = earlier[:1]
        else:
            hours = choose.choice(["*", "*/6", *map(str, range(24))])
            schedule = f"{choose.randrange(60)} {hours} * * *"
            chain["triggers"] = [{"id": "schedule", "schedule_interval": schedule}]
            if number % 3 == 0:
                chain["calendars"] = {"disable": "weekends"}
        yield chain


def _write_project(trial: Trial, count: int) -> list[Json]:
    many = {"max_concurrent_runs": 10 * count}
    ask = {"id": "ASK", "exec": {"id": "approval", "message": "Pay @GV(amount)?"}}
    wide = plans.shell("each", "echo @GV(item)", for_each=list(range(5 * count)))
    chains = list(_chains(count))
    special = [
        {"id": "BATCH", "processes": [wide]},
        {
            "id": "ASK",
            "parameters": {"amount": {"type": "integer", "default": 5}},
            "processes": plans.in_series([ask, plans.shell(0, "true")]),
            **many,
        },
        {"id": "POOLED", "pools": "one", "processes": [plans.shell(0, "sleep 3600")], **many},
    ]
    api = {"port": trial.port, "tokens": [{"name": "bench", "token": _TOKEN, "access": "full"}]}
    general = {"api": api, "servers": [], "calendarsPath": str(ROOT / "calendars")}
    plans.write_project(trial, [*chains[:-1], *special], pools={"one": 1}, **general)
    shutil.copytree(trial.folder, trial.folder.with_name("old"), ignore=lambda *_: ["marks"])
    plans.write_project(trial, [*chains, *special], pools={"one": 1}, **general)
    trial.write_json("plan.test.json", [{"chain": "LAST"}])
    return chains


def _request(trial: Trial, path: str, method: str = "GET") -> bytes:
    connection = http.client.HTTPConnection("127.0.0.1", trial.port, timeout=PATIENCE)
    try:
        target = path if path.startswith("/") else f"/api/v1/{path}"
        connection.request(method, target, headers={"Authorization": f"Bearer {_TOKEN}"})
        answer = connection.getresponse()
        if answer.status >= 300:
            raise TrialError(f"{path} answered {answer.status} {answer.read(200)!r}")
        return answer.read()
    finally:
        connection.close()


def _start_runs(trial: Trial, chains: list[str]) -> str:
    """Returns the id of the last."""
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda one: _request(trial, f"chains/{one}/start", "POST"), chains))
    return json.loads(answers[-1])["id"]


def fill(trial: Trial, count: int) -> dict[str, str]:
    """Start a daemon and give it a history. Returns the runs that the questions name."""
    chains = _write_project(trial, count)
    trial.start([RUNNER])
    named = {"WIDE": _start_runs(trial, ["BATCH"])}
    _start_runs(trial, [chain["id"] for chain in chains[:-1]] * _RUNS_OF_EACH)
    while any(
        json.loads(_request(trial, f"runs?status={status}&limit=1"))["runs"]
        for status in ("queued", "running")
    ):
        time.sleep(0.5)
    named["WAITING"] = _start_runs(trial, ["POOLED"] * count)
    named["ASKING"] = _start_runs(trial, ["ASK"] * count)
    return named


def _milliseconds(scale: float, count: int) -> dict[str, float]:
    found = {}
    with new_trial(scale) as trial:
        named = fill(trial, count)

        def with_ids(text: str) -> str:
            for name, run in named.items():
                text = text.replace(name, run)
            return text

        for path in _REQUESTS:
            seconds = []
            for _ in range(3):
                began = time.perf_counter()
                _request(trial, with_ids(path))
                seconds.append(time.perf_counter() - began)
            found[f"GET {path}"] = 1000 * statistics.median(seconds)
        for command in _COMMANDS:
            child = trial.spawn([RUNNER, *with_ids(command).split()])
            found[f"runner {command}"] = 1000 * child.finish(1 if "--grep" in command else 0)
    return found


def interfaces(_: Contender, outer: Trial) -> Readings:
    count = outer.scaled(100)
    usual, large = (_milliseconds(outer.scale, size) for size in (count, 10 * count))
    for asked, value in large.items():
        target = Under(1000 if asked.startswith("GET") else 2000)
        label = f"`{asked}` with {10 * count:,} chains, ms"
        yield Figure(label, target, reference=f"with {count:,}"), value, usual[asked]


WORKLOADS = [Workload("interfaces", interfaces)]
