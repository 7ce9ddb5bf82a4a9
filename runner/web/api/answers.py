"""From a handler's result, or its exception, to a response without secrets."""

import json
import logging
from collections.abc import Iterable, Mapping

from starlette.responses import Response

from runner.admin.editing import InvalidEditError
from runner.expressions.secrets import Secrets
from runner.expressions.values import Json
from runner.plan.problems import Problem
from runner.sdk.errors import AdminError, ConflictError, NotFoundError
from runner.servers.errors import RefusalError
from runner.store.db.connect import StoreError
from runner.web.api.routing import JSON, Family

log = logging.getLogger("runner.api")

_STATUSES = {NotFoundError: 404, ConflictError: 409, StoreError: 503, AdminError: 400}

# Clients act on these. A password that happens to occur in one must not garble it, and the gap
# would give the password away. Operations mask documents and values whole, whatever their keys.
_NAMES_AND_TIMES = frozenset(
    {"id", "chain", "process", "run_id", "parent", "cause", "next", "after", "used_by"}
    | {"status", "state", "kind", "access", "stream", "test", "at", "day", "next_run", "timezone"}
)


def encode(data: Json, secrets: Secrets) -> bytes:
    raw = _compact(data)
    return (
        raw
        if secrets.mask_bytes(raw) == raw
        else _compact(secrets.mask_all(data, _is_name_or_time))
    )


def json_response(
    data: Json, secrets: Secrets, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encode(data, secrets), status, headers, JSON)


def error_response(error: Exception, family: Family, secrets: Secrets) -> Response:
    message, headers = str(error), None
    if isinstance(error, RefusalError):
        status, headers = error.reply.status, error.reply.headers
    else:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
    if status == 500:
        log.error("the admin API failed to answer", exc_info=error)
        message = "runner failed to answer: see its log"
    body = family.error(status, message)
    if isinstance(error, InvalidEditError):
        body["problems"] = describe_problems(error.problems)
    return json_response(body, secrets, status, headers)


def describe_problems(problems: Iterable[Problem]) -> list[dict[str, Json]]:
    return [
        {"file": one.file, "line": one.line, "path": one.path, "message": one.message}
        for one in problems
    ]


def _compact(data: Json) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode()


def _is_name_or_time(key: str) -> bool:
    return key in _NAMES_AND_TIMES or key.endswith("_at")
