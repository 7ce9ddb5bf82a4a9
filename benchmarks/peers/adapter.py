"""What the peers' programs share: reading the job, running a step, and answering HTTP."""

import json
import subprocess
import sys
from collections.abc import Awaitable, Callable

from benchmarks.job import READY, Job, step_command


def read_job() -> Job:
    with open(sys.argv[1]) as file:
        return Job(**json.load(file))


def run_step(tag: object) -> None:
    subprocess.run(step_command(tag), check=True)


def announce() -> None:
    print(READY, flush=True)


async def serve(port: int, **accept: Callable[[str], Awaitable[object]]) -> None:
    """`POST /name` awaits `accept[name]` with the posted tag, on the stack that runner uses."""
    import socket

    import uvicorn
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    async def answer(request: Request) -> JSONResponse:
        await accept[request.path_params["name"]]((await request.json())["n"])
        return JSONResponse({"status": "accepted"})

    application = Starlette(routes=[Route("/{name}", answer, methods=["POST"])])
    config = uvicorn.Config(
        application, http="httptools", access_log=False, log_level="warning", timeout_keep_alive=600
    )
    config.load()
    listener = socket.create_server(("127.0.0.1", port))
    announce()
    await uvicorn.Server(config).serve([listener])
