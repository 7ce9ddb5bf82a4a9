"""One server's ASGI application: from a request to a trigger's `on_request`, and back."""

import asyncio
import json
import logging
import time
from collections.abc import Iterable, Mapping

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from runner.expressions.values import Json
from runner.plan.listeners import Server
from runner.sdk.http import Reply, Request
from runner.sdk.trigger import Outcome, Trigger
from runner.servers import bodies, guards, signatures
from runner.servers.errors import RefusalError
from runner.servers.routing import Router
from runner.store.db.connect import StoreError

log = logging.getLogger("runner.server")

RAW_BODY = "REQUEST_BODY"

_QUIET_SECONDS = 60
_IGNORED = Outcome("ignored").reply()


class TriggerServer:
    """The ASGI application of one entry of `general.servers`."""

    def __init__(self, server: Server, triggers: Iterable[Trigger]) -> None:
        self._server = server
        self._quiet_until: dict[str, float] = {}
        self._router = Router(server.endpoint)
        for trigger in triggers:
            for route in trigger.routes():
                if route.server == server.id:
                    self._router.add(route, trigger)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = _response(await self._answer(scope, receive))
        except RefusalError as refusal:
            if refusal.reply.status in (401, 403):
                self._log_refusal(scope, refusal)
            response = _response(refusal.reply)
        except StoreError:
            response = _response(Reply(503, {"error": "the store cannot be reached"}))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            log.exception("a trigger failed to answer %s %s", scope["method"], scope["path"])
            response = _response(Reply(500, {"error": "the trigger failed: see runner's log"}))
        await response(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> Reply:
        server, method, headers = self._server, scope["method"], _headers_of(scope)
        query = bodies.parse_fields(scope["query_string"], "query") if scope["query_string"] else {}
        user = guards.check_caller(server, headers, query)
        matches = self._router.match(method, scope["raw_path"].decode(errors="replace"))
        if not matches:  # a HEAD that only asks whether the path is there
            return Reply()
        body = await bodies.read_body(receive, headers, server.max_body_bytes)
        if signing := server.signing:
            signatures.check(signing, headers, body)
        body, label = (
            bodies.inflate(body, headers, server.max_body_bytes),
            headers.get("content-type", ""),
        )
        data, raw = await bodies.parse_body(body, label), {RAW_BODY: bodies.as_text(body, label)}
        if signing and (answer := signatures.handshake(signing, data)):
            return Reply(200, answer)
        if server.api_key:
            query.pop("api_key", None)

        key = signing and signatures.delivery_id(signing, headers, data)
        key = key or headers.get(server.idempotency_header) or None
        visible = guards.without_credentials(server, headers)
        for trigger, segments in matches:
            in_url = query | segments
            request = Request(
                method,
                scope["path"],
                visible,
                query,
                segments,
                body,
                data,
                values=_keys_of(data) | ({} if signing else in_url) | raw,
                idempotency_key=key,
                user=user,
                is_signed=signing is not None,
                fallbacks=in_url if signing else {},
            )
            reply = await trigger.on_request(request)
            if reply != _IGNORED:
                break
        return reply

    def _log_refusal(self, scope: Scope, refusal: RefusalError) -> None:
        """Log a caller who is not let in. Anyone can cause these, so each kind has a quiet time."""
        reason, now = str(refusal), time.monotonic()
        if now >= self._quiet_until.get(reason, now):
            self._quiet_until[reason] = now + _QUIET_SECONDS
            caller = scope["client"][0] if scope.get("client") else "its socket"
            request = f"{scope['method']} {scope['raw_path'][:200].decode(errors='replace')}"
            log.warning(
                "server %s refused %s from %s: %s", self._server.id, request, caller, reason
            )


def _headers_of(scope: Scope) -> dict[str, str]:
    """Return a request's headers by name. Repeated ones are joined, as HTTP says."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _keys_of(data: Json) -> dict[str, Json]:
    if isinstance(data, list):
        return {str(index): item for index, item in enumerate(data)}
    return data if isinstance(data, dict) else {}


def _response(reply: Reply) -> Response:
    body: Json = reply.body
    headers: Mapping[str, str] = {"x-content-type-options": "nosniff", **reply.headers}
    if body is None or reply.status in (204, 304):
        return Response(None, reply.status, headers)
    if isinstance(body, str | bytes):
        media_type = "text/plain" if isinstance(body, str) else "application/octet-stream"
        return Response(body, reply.status, headers, media_type)
    return Response(json.dumps(body), reply.status, headers, "application/json")
