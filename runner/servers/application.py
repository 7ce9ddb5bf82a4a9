"""One server's ASGI application: from a request to a trigger's `on_request`, and back."""

import json
import logging
from collections.abc import Iterable, Mapping

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from runner.expressions.values import Json
from runner.plan.listeners import Server
from runner.sdk.http import Reply, Request
from runner.sdk.trigger import Outcome, Trigger
from runner.servers import bodies, guards
from runner.servers.errors import RefusalError
from runner.servers.routing import Router
from runner.store.db.connect import StoreError

log = logging.getLogger("runner.server")

_IGNORED = Outcome("ignored").reply()


class TriggerServer:
    """The ASGI application of one entry of `general.servers`."""

    def __init__(self, server: Server, triggers: Iterable[Trigger]) -> None:
        self._server = server
        self._router = Router(server.endpoint)
        for trigger in triggers:
            for route in trigger.routes():
                if route.server == server.id:
                    self._router.add(route, trigger)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = _response(await self._answer(scope, receive))
        except RefusalError as refusal:
            response = _response(refusal.reply)
        except StoreError:
            response = _response(Reply(503, {"error": "the store cannot be reached"}))
        except (Exception, SystemExit):
            log.exception("a trigger failed to answer %s %s", scope["method"], scope["path"])
            response = _response(Reply(500, {"error": "the trigger failed: see runner's log"}))
        await response(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> Reply:
        server, method = self._server, scope["method"]
        headers = {
            name.decode("latin-1"): value.decode(errors="replace")
            for name, value in scope["headers"]
        }
        query = bodies.parse_fields(scope["query_string"], "query") if scope["query_string"] else {}
        guards.check_caller(server, headers, query)
        matches = self._router.match(method, scope["raw_path"].decode(errors="replace"))
        body = await bodies.read_body(receive, headers, server.max_body_bytes)
        if server.hmac:
            guards.check_signature(server.hmac, headers, body)
        body = bodies.inflate(body, headers, server.max_body_bytes)
        data = await bodies.parse_body(body, headers.get("content-type", ""))
        if server.api_key:
            query.pop("api_key", None)

        # A signature covers the body alone, so then nothing else may override it.
        sent = query | _keys_of(data) if server.hmac else _keys_of(data) | query
        key, visible = (
            headers.get(server.idempotency_header) or None,
            guards.without_credentials(server, headers),
        )
        for trigger, segments in matches:
            values = segments | sent if server.hmac else sent | segments
            request = Request(
                method, scope["path"], visible, query, segments, body, data, values, key
            )
            reply = await trigger.on_request(request)
            if reply != _IGNORED:
                break
        return reply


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
