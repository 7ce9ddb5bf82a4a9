"""What the peers' programs share: reading the job, running a step, and answering HTTP."""

import contextlib
import json
import sqlite3
import subprocess
import sys
from collections.abc import Awaitable, Callable

from benchmarks.job import READY, Job, program_command, step_command
from benchmarks.steps import mark

with open(sys.argv[1]) as _file:
    job = Job(**json.load(_file))


def command(tag: object) -> list[str]:
    return program_command(tag) if job.kind == "program" else step_command(tag)


def run_step(tag: object) -> None:
    """A function is called in the peer's own process, and a program is started with no shell."""
    if job.kind == "function":
        mark(tag)
    else:
        subprocess.run(command(tag), check=True)


def in_wal_mode(path: str) -> str:
    """The URL of a SQLite file that is as durable as runner's: `synchronous` stays at FULL."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
    return f"sqlite:///{path}"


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
