"""The ASGI application: from a request, past the guards, to its route."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import nullcontext

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from runner.admin.context import Context
from runner.admin.editing import Editor
from runner.expressions.values import Json
from runner.servers.bodies import parse_fields
from runner.servers.errors import RefusalError
from runner.timing.durations import parse_size
from runner.web import static
from runner.web.api import inputs, origins
from runner.web.api.answers import error_response, json_response
from runner.web.api.calls import Call, Services
from runner.web.api.families import FAMILIES
from runner.web.api.probe import Probe
from runner.web.api.routing import Route, find_routes, no_such_route
from runner.web.api.streams import Streams
from runner.web.auth import Gate, api_settings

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
    def __init__(
        self, context: Context, editor: Editor, reload_problems: Callable[[], list[str]]
    ) -> None:
        self._context = context
        self._gate = Gate(context)
        self._long_turn = asyncio.Lock()
        self._services = Services(
            editor, reload_problems, self._gate, Streams(), Probe(context.store), FAMILIES
        )

    async def start(self) -> None:
        await self._gate.open()

    def login_link(self, base_url: str) -> str:
        """Browsers do not send a fragment, so the token reaches no proxy's log."""
        if self._gate.users:
            return base_url
        return f"{base_url.rstrip('/')}/#token={self._gate.generated_token}"

    def close(self) -> None:
        self._services.streams.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await origins.with_cors(self._serve, self._context.project.config.api)(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._answer(scope, receive)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        await response(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> Response:
        context, family = self._context, FAMILIES[0]
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        headers = {
            name.decode("latin-1"): value.decode(errors="replace")
            for name, value in scope["headers"]
        }
        try:
            settings, segments = api_settings(context), inputs.read_path(scope["raw_path"])
            on_path = find_routes(FAMILIES, settings, segments)
            if method == "GET" and not on_path and static.is_static(segments):
                return await static.static_file(segments, headers)
            route, path = on_path.get(method, (None, {}))
            family = route.family if route else family
            fields = parse_fields(scope["query_string"], "query")
            token = self._admit(route, headers, fields)
            if route is None:
                raise no_such_route(on_path)
            limit = _MAX_OPEN_BODY if route.is_open else settings.get("limit_req", "1mb")
            query = inputs.read_query(route, fields)
            body = await inputs.read_body(route, receive, headers, parse_size(limit))
            address = (scope.get("client") or ("",))[0]
            call = Call(
                context, self._services, settings, path, query, body, headers, address, token
            )
            async with self._long_turn if route.is_long else nullcontext():
                result = await route.handler(call)
            if isinstance(result, Response):
                return result
            secrets = context.project.secrets  # a long answer takes a while to search for them
            return await asyncio.to_thread(json_response, result, secrets, route.status)
        except Exception as error:
            return error_response(error, family, context.project.secrets)

    def _admit(
        self, route: Route | None, headers: Mapping[str, str], fields: Mapping[str, Json]
    ) -> str:
        """The caller's token, if the caller may have this route."""
        config = self._context.project.config
        assert config.api
        origins.check_origin(config.api, config.public_url, headers)
        if route and route.is_open:
            return ""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            token = str(fields.get("token", "")) if route and route.family.is_lenient else ""
        access = self._gate.access_of(token.strip())
        if access is None:
            message = "this token is wrong or has expired" if token else "send a bearer token"
            raise RefusalError(401, message, {"www-authenticate": 'Bearer realm="runner"'})
        if route and route.method != "GET" and access != "full":
            raise RefusalError(403, "this token may only read")
        return token.strip()
