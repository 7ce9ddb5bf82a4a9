"""From a handler's result, or its exception, to a response without secrets."""

import asyncio
import json
import logging
from collections.abc import Iterable, Mapping

from starlette.responses import Response

from runner.admin.editing import InvalidEditError
from runner.admin.results import json_fields
from runner.expressions.secrets import Secrets
from runner.expressions.values import Json
from runner.plan.chain_parameters import InvalidParametersError
from runner.plan.problems import Problem
from runner.sdk.api import JSON, RouteGroup, plain_error
from runner.sdk.errors import (
    AdminError,
    ConflictError,
    ForbiddenError,
    NotFoundError,
    UnavailableError,
)
from runner.sdk.http import Reply
from runner.servers.errors import RefusalError
from runner.store.db.connect import StoreError
from runner.web.api.routing import Endpoint

log = logging.getLogger("runner.api")

_STATUSES = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    UnavailableError: 503,
    StoreError: 503,
    AdminError: 400,
}

# Clients act on these. A password that happens to occur in one must not garble it, and the gap
# would give the password away. Operations mask documents and values whole, whatever their keys.
_NAMES_AND_TIMES = frozenset(
    {"id", "chain", "process", "run_id", "parent", "cause", "next", "after", "used_by"}
    | {"status", "state", "kind", "access", "stream", "test", "at", "day", "next_run", "timezone"}
    | {
        "started_by",
        "version",
        "call",
        "called_by",
        "called_run",
        "until",
        "deadline",
        "down_since",
    }
)


def encode(data: Json, secrets: Secrets) -> bytes:
    """Return data, which may hold the results of operations, as masked JSON."""
    raw = _compact(data)
    if secrets.mask_bytes(raw) == raw:
        return raw
    return _compact(secrets.mask_all(json.loads(raw), _is_name_or_time))


def json_response(
    data: Json, secrets: Secrets, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encode(data, secrets), status, headers, JSON)


def reply_response(reply: Reply, secrets: Secrets) -> Response:
    """Return a plugin's reply, masked. Raises `ValueError` for one that HTTP cannot carry."""
    status, body = reply.status, reply.body
    headers = {  # masking may change the length
        name: secrets.mask(value)
        for name, value in reply.headers.items()
        if name.lower() != "content-length"
    }
    if not 200 <= status <= 599 or not "".join((*headers, *headers.values())).isprintable():
        raise ValueError("a reply needs a status from 200 to 599, and headers of one line each")
    if body is None or status in (204, 304):
        return Response(None, status, headers)
    if isinstance(body, bytes):
        return Response(secrets.mask_bytes(body), status, headers, "application/octet-stream")
    if isinstance(body, str):
        return Response(secrets.mask(body), status, headers, "text/plain")
    return json_response(body, secrets, status, headers)


def error_response(error: BaseException, endpoint: Endpoint | None, secrets: Secrets) -> Response:
    """Return an error in the format of the endpoint's group. One that is unexpected is logged."""
    message, headers = str(error), None
    if isinstance(error, RefusalError):
        status, headers = error.reply.status, error.reply.headers
    else:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
    if status == 500:
        log.error("%s failed to answer", endpoint or "the admin API", exc_info=error)
        message = "runner failed to answer: see its log"
    body = error_body(endpoint.group, status, message) if endpoint else plain_error(status, message)
    if isinstance(error, InvalidEditError | InvalidParametersError):
        body["problems"] = describe_problems(error.problems)
    return json_response(body, secrets, status, headers)


def error_body(group: RouteGroup, status: int, message: str) -> dict[str, Json]:
    """Return an error in a group's format, or in the plain one if the group's function fails."""
    try:
        return dict(json.loads(_compact(group.error(status, message))))
    except (Exception, SystemExit, asyncio.CancelledError):
        log.exception("the routes %r failed to write an error", group.name, extra={"once": True})
        return plain_error(status, message)


def describe_problems(problems: Iterable[Problem]) -> list[dict[str, Json]]:
    return [
        {"file": one.file, "line": one.line, "path": one.path, "message": one.message}
        for one in problems
    ]


def _compact(data: Json) -> bytes:
    return json.dumps(data, separators=(",", ":"), default=json_fields).encode()


def _is_name_or_time(key: str) -> bool:
    return key in _NAMES_AND_TIMES or key.endswith("_at")
