"""The ASGI application: from a request, past the guards, to its route."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from runner.admin.actors import Actor
from runner.admin.context import Context
from runner.admin.editing import Editor
from runner.admin.for_plugins import PluginAdmin
from runner.admin.health import StoreProbe
from runner.expressions.values import Json
from runner.node.tasks import is_cancelling
from runner.sdk.api import Call
from runner.sdk.http import Reply
from runner.servers.bodies import parse_fields
from runner.servers.errors import RefusalError
from runner.threads import in_thread
from runner.timing.durations import parse_size
from runner.web import static
from runner.web.api import inputs, origins
from runner.web.api.access import check_access
from runner.web.api.built_in import BUILT_IN
from runner.web.api.calls import CoreCall, Services
from runner.web.api.responses import error_response, json_response, reply_response
from runner.web.api.routing import Endpoint, RouteTable, no_such_route
from runner.web.api.streams import Streams
from runner.web.auth import Authenticator, api_settings

_MAX_OPEN_BODY = 2**14
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": (
        "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self';"
        " frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


class Application:
    """The admin API and the web UI's files, as an ASGI application."""

    def __init__(
        self, context: Context, editor: Editor, reload_problems: Callable[[], list[str]]
    ) -> None:
        self._context = context
        self._auth = Authenticator(context)
        self._editor = editor
        self._probe = StoreProbe(context.store)
        self._services = Services(reload_problems, self._auth, Streams())
        self._table: RouteTable | None = None

    async def start(self) -> None:
        """Load the keys and the route plugins."""
        await self._auth.open()
        if api := self._context.project.config.api:
            self._current_table(api.settings)

    def close(self) -> None:
        """End the open event streams."""
        self._services.streams.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await origins.with_cors(self._serve, self._context.project.config.api)(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._answer(scope, receive)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        await response(scope, receive, send)

    def _current_table(self, settings: Mapping[str, Json]) -> RouteTable:
        """Return the table, built anew if a reload has changed `basePath` or the plugins."""
        source = self._context.project.registry, settings.get("basePath", "")
        if self._table is None or (self._table.registry, self._table.base_path) != source:
            self._table = RouteTable(BUILT_IN, *source)
        return self._table

    async def _answer(self, scope: Scope, receive: Receive) -> Response:
        context, endpoint = self._context, None
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        headers = {
            name.decode("latin-1"): value.decode(errors="replace")
            for name, value in scope["headers"]
        }
        try:
            settings, segments = api_settings(context), inputs.read_path(scope["raw_path"])
            table = self._current_table(settings)
            on_path = table.find(segments)
            if method == "GET" and not on_path and static.is_static(segments):
                return await static.static_file(segments, headers)
            endpoint, path = on_path.get(method, (None, {}))
            fields = parse_fields(scope["query_string"], "query")
            actor, token = await self._identify(endpoint, headers, fields)
            if endpoint is None:
                raise no_such_route(on_path)
            route, context = endpoint.route, context.acting_as(actor)
            path = await check_access(context, endpoint, path)
            limit = _MAX_OPEN_BODY if route.is_open else settings.get("limit_req", "1mb")
            query = inputs.read_query(route, fields)
            body, raw_body = await inputs.read_body(endpoint, receive, headers, parse_size(limit))
            if not route.is_open:
                headers.pop("authorization", None)
            address = (scope.get("client") or ("",))[0]
            editor = replace(self._editor, context=context)
            admin = PluginAdmin(context, editor, self._probe)
            request = admin, path, query, body, raw_body, headers, address
            if endpoint.is_built_in:
                call = CoreCall(*request, context, editor, self._services, table, settings, token)
                return await self._handle(endpoint, call)
            return await self._handle(endpoint, Call(*request))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancelling(error):
                raise
            return error_response(error, endpoint, context.project.secrets)

    async def _handle(self, endpoint: Endpoint, call: Call) -> Response:
        route = endpoint.route
        async with endpoint.long_turn if route.is_long else nullcontext():
            result = await route.handler(call)
        if endpoint.is_built_in and isinstance(result, Response):
            return result
        secrets = self._context.project.secrets
        # In a thread, as a long answer takes a while to search for secrets.
        if isinstance(result, Reply):
            return await in_thread(reply_response, result, secrets)
        return await in_thread(json_response, result, secrets, route.status)

    async def _identify(
        self, endpoint: Endpoint | None, headers: Mapping[str, str], fields: Mapping[str, Json]
    ) -> tuple[Actor, str]:
        """Return the caller and their token. Only an open route takes a caller who has none."""
        config = self._context.project.config
        assert config.api
        origins.check_origin(config.api, config.public_url, headers)
        if endpoint and endpoint.route.is_open:
            # It checks its callers itself, and acts under the name of its group.
            return Actor(endpoint.group.name, "full"), ""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            in_query = endpoint and endpoint.group.takes_query_token
            token = str(fields.get("token", "")) if in_query else ""
        if (actor := await self._auth.actor_of(token.strip())) is None:
            message = "this token is wrong or has expired" if token else "send a bearer token"
            raise RefusalError(401, message, {"www-authenticate": 'Bearer realm="runner"'})
        return actor, token.strip()
