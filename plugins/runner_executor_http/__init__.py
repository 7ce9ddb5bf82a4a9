"""Makes an HTTP request."""

import asyncio
import re
from itertools import takewhile

from runner.sdk import (
    Attempt,
    Executor,
    ParameterError,
    Parameters,
    Result,
    authored,
    confined_path,
    encoding,
    hookimpl,
    is_outside,
    parse_duration,
    pieces,
    show,
)
from runner.sdk.web import Client, check_url
from runner_executor_http.parameters import SCHEMA
from runner_executor_http.reading import Reply
from runner_executor_http.sending import Request

_BEFORE_SERVER = re.compile(r"(https?://([^/?#]*[:.@-])?)?", re.IGNORECASE)
"""The start of a URL that stops short of its host or port, whatever its calls give."""
_UNSUPPORTED = ("pagination", "socketPath")
"""Runnerty's. Passing over them would quietly fetch something else than the plan asks for."""


class HttpExecutor(Executor):
    """The `http` executor, which sends one request and reads its reply."""

    type = "http"
    pool = "network"
    schema = SCHEMA

    def __init__(self) -> None:
        self._client = Client()

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        check_url(parameters, "url")
        for key in _UNSUPPORTED:
            if key in parameters:
                raise ParameterError(f"the http executor does not support {key}", key)
        if parameters.get("check_only") is True and "responseToFile" in parameters:
            raise ParameterError(
                "check_only and responseToFile do not go together: keep one", "check_only"
            )

    @classmethod
    def check_data(cls, parameters: Parameters) -> None:
        authored(parameters.get("method"), "the method")
        authored(parameters.get("httpsAgent"), "httpsAgent")
        url = parameters["url"]
        start = "".join(map(show, takewhile(lambda one: not is_outside(one), pieces(url))))
        if _BEFORE_SERVER.fullmatch(start):
            encoding.url(url)

    async def run(self, attempt: Attempt) -> Result:
        parameters = attempt.parameters
        try:
            request, reply = Request(parameters), Reply(parameters)
            file = confined_path(name) if (name := parameters.get("responseToFile")) else None
        except ValueError as error:
            return Result(str(error), is_own_fault=True)
        command = f"{request.method} {request.shown_url}"
        limit = parse_duration(
            parameters.get("timeout", "1h" if file or parameters.get("files") else "60s")
        )
        try:
            async with (
                asyncio.timeout(limit or None) as deadline,
                request.send(self._client) as response,
            ):
                await reply.read(response, file)
        except (OSError, ValueError) as error:
            reason = f"timeout of {limit * 1000:.0f}ms exceeded" if deadline.expired() else error
            return Result(str(reason), reply.status, command=command, summary=reply.summary)
        data, extras = reply.outputs()
        return Result(None, reply.status, data, extras, command, reply.summary)

    async def close(self) -> None:
        await self._client.close()


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [HttpExecutor]
