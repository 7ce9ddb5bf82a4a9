"""Restate's server, which takes the requests itself, and a Python service on Hypercorn.

The server syncs its log before it answers, as it does by default. A run of one step is a handler
with no `ctx.run`, since the invocation is durable by itself. A schedule is a delayed message.
"""

import asyncio
import json
import socket
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import hypercorn.asyncio
import restate
import uvloop

from benchmarks.job import CONCURRENCY, seconds_until_due
from benchmarks.peers.adapter import announce, job, run_step

_SETTINGS = """
disable-telemetry = true
disable-prometheus = true
log-filter = "error"
default-num-partitions = 1
listen-mode = "tcp"
advertised-host = "127.0.0.1"
bind-address = "127.0.0.1:{node}"
[admin]
bind-address = "127.0.0.1:{admin}"
disable-web-ui = true
[ingress]
bind-address = "127.0.0.1:{ingress}"
"""

service = restate.Service("bench")


@service.handler()
async def step(_: restate.Context, request: dict) -> None:
    await asyncio.to_thread(run_step, request["n"])


@service.handler()
async def chain(context: restate.Context, _: dict) -> None:
    runs = (context.run_typed("step", run_step, tag=tag) for tag in range(job.steps))
    if job.shape == "serial":
        for run in runs:
            await run
    else:
        await restate.gather(*runs)


@service.handler()
async def schedule(context: restate.Context, _: dict) -> None:
    for tag, expression in enumerate(job.schedules):
        delay = timedelta(seconds=seconds_until_due(expression))
        context.service_send(step, {"n": tag}, send_delay=delay)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def post_when_up(port: int, path: str, body: object) -> None:
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while True:
        try:
            return (await asyncio.to_thread(opener.open, request)).close()
        except OSError:
            await asyncio.sleep(0.05)


async def main() -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(CONCURRENCY))
    own, admin = free_port(), free_port()
    settings = _SETTINGS.format(node=free_port(), admin=admin, ingress=job.port)
    await asyncio.to_thread(Path("restate.toml").write_text, settings)
    subprocess.Popen([sys.argv[2], "--no-logo", "--config-file", "restate.toml"])  # noqa: ASYNC220
    config = hypercorn.Config.from_mapping(
        bind=f"127.0.0.1:{own}", loglevel="WARNING", keep_alive_max_requests=10**9
    )
    config.h2_max_concurrent_streams, config.keep_alive_timeout = 2000, 600
    serving = asyncio.create_task(hypercorn.asyncio.serve(restate.app([service]), config))
    await post_when_up(admin, "/deployments", {"uri": f"http://127.0.0.1:{own}"})
    await post_when_up(job.port, "/bench/schedule", {})
    announce()
    await serving


if __name__ == "__main__":
    uvloop.run(main())
