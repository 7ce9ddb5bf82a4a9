"""Many monitors on one node, a tenth of them hanging, beside an ordinary chain."""

import asyncio
import json
import resource
import socket
import time
from collections import defaultdict
from datetime import UTC, datetime

import uvloop

from benchmarks import plans
from benchmarks.contenders import Contender
from benchmarks.figures import AtLeast, Figure, Readings, Under, Workload, percentile
from benchmarks.job import step_script
from benchmarks.marks import TrialError
from benchmarks.plans import RUNNER
from benchmarks.trial import Trial

_OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
_GRACE = 2


class _Endpoint(asyncio.Protocol):
    """Notes when `GET /NAME` arrives, and never answers for a name that ends in 0."""

    def __init__(self, arrivals: dict[str, list[float]]) -> None:
        self._arrivals = arrivals

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._write = transport.write  # type: ignore[attr-defined]

    def data_received(self, data: bytes) -> None:
        name = data.split(maxsplit=2)[1][1:].decode()
        self._arrivals[name].append(time.time())
        if not name.endswith("0"):
            self._write(_OK)


def monitors(_: Contender, trial: Trial) -> Readings:
    count, window = trial.scaled(10_000), min(60, max(5, trial.scaled(60)))
    listener = trial.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    _write_plan(trial, count, listener.getsockname()[1])
    arrivals: defaultdict[str, list[float]] = defaultdict(list)

    async def serve_checks() -> tuple[int, float]:
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: _Endpoint(arrivals), sock=listener, backlog=4096)
        daemon = await asyncio.to_thread(trial.start, [RUNNER])
        first = int(time.time()) + 2
        await asyncio.sleep(first + window + _GRACE - time.time())
        megabytes = daemon.megabytes(peak=True)
        daemon.kill()
        server.close()
        return first, megabytes

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    first, megabytes = uvloop.run(serve_checks())
    due = _checks_due(trial, first, first + window)
    punctual = sum(any(0 <= seen - at < 1 for seen in arrivals[name]) for name, at in due)
    ticks = {datetime.fromisoformat(tag).timestamp(): at for tag, at in trial.marks.arrived.items()}
    seconds = range(first, first + window)
    lateness = [1000 * (ticks[second] - second) for second in seconds if second in ticks]
    if not due or not lateness:
        raise TrialError(f"{len(due)} checks were due, and {len(lateness)} ordinary runs ran")
    label = f"{count:,} monitors"
    share = Figure(f"{label}, % of checks started within their second", AtLeast(99))
    yield share, 100 * punctual / len(due)
    yield Figure(f"{label}, peak resident MB"), megabytes
    label += ", a once-a-second chain beside them"
    yield Figure(f"{label}, % of runs made", AtLeast(100)), 100 * len(lateness) / window
    yield Figure(f"{label}, median lateness, ms"), percentile(lateness, 50)
    yield Figure(f"{label}, worst lateness, ms", Under(1000)), max(lateness)


def _write_plan(trial: Trial, count: int, port: int) -> None:
    ordinary = {
        "id": "ordinary",
        "triggers": [{"id": "schedule", "schedule_interval": "* * * * * *"}],
        "processes": [plans.shell(0, step_script("@GV(SCHEDULED_AT)"))],
    }
    entries = [
        {"id": f"M{number}", "endpoint": f"http://127.0.0.1:{port}/M{number}", "spread": True}
        for number in range(count)
    ]
    plans.write_project(trial, [ordinary], entries)


def _checks_due(trial: Trial, start: int, end: int) -> list[tuple[str, float]]:
    """Each monitor's own instant within the minute is what `runner forecast` promises."""
    since, until = (datetime.fromtimestamp(bound, UTC).isoformat() for bound in (start, end))
    forecast = trial.spawn([RUNNER, "forecast", "--from", since, "--to", until, "--json"])
    forecast.finish()
    firings = json.loads(forecast.log.read_text())
    due = ((one["chain"], datetime.fromisoformat(one["at"]).timestamp()) for one in firings)
    return [(name, at) for name, at in due if name != "ordinary" and at < end]


WORKLOADS = [Workload("monitors", monitors)]
