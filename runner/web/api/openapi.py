"""The OpenAPI document, made from the table of routes."""

import re
from collections import Counter
from collections.abc import Iterable

from starlette.responses import JSONResponse

from runner import __version__
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import JSON, RouteGroup
from runner.sdk.schema import Schema
from runner.web.api import shapes
from runner.web.api.calls import CoreCall
from runner.web.api.responses import error_body
from runner.web.api.routing import Endpoint

OPENAPI = RouteGroup("Instance", "/api/v1")

_SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "query": {"type": "apiKey", "in": "query", "name": "token"},
}


@OPENAPI.route(
    "GET /openapi.json", "This document", access="read", is_scoped=True, answer=s.mapping()
)
async def show_openapi(call: CoreCall) -> Json:
    return JSONResponse(_document(call.table.endpoints))


def _document(endpoints: Iterable[Endpoint]) -> Json:
    paths: dict[str, dict[str, Json]] = {}
    uses: Counter[str] = Counter()
    for endpoint in endpoints:
        name = getattr(endpoint.route.handler, "__name__", "handler")
        uses[name] += 1  # an operation's id is unique, whatever plugins call their handlers
        operation = _operation(endpoint, name if uses[name] == 1 else f"{name}_{uses[name]}")
        paths.setdefault(endpoint.path, {}).setdefault(endpoint.route.method.lower(), operation)
    components: dict[str, Json] = {}
    return {
        "openapi": "3.1.0",
        "info": {"title": "runner's admin API", "version": __version__},
        "paths": _with_references(paths, components),
        "components": {"schemas": components, "securitySchemes": _SECURITY},
    }


def _operation(endpoint: Endpoint, operation_id: str) -> dict[str, Json]:
    group, route = endpoint.group, endpoint.route
    in_path = [
        {"name": segment[1:-1], "in": "path", "required": True, "schema": s.text()}
        for segment in endpoint.segments
        if segment.startswith("{")
    ]
    in_query = [{"name": name, "in": "query", "schema": one} for name, one in route.query.items()]
    ways_in = ["bearer", "query"] if group.takes_query_token else ["bearer"]
    answer = route.answer or ({} if route.media_type == JSON else s.text())
    error = shapes.ERROR if "error" in error_body(group, 400, "") else shapes.MESSAGE
    operation: dict[str, Json] = {
        "operationId": operation_id,
        "summary": route.summary,
        "tags": [group.name],
        "security": [] if route.is_open else [{way: []} for way in ways_in],
        **({} if route.is_open else {"x-access": route.needed_access, "x-scoped": route.is_scoped}),
        "parameters": in_path + in_query,
        "responses": {
            str(route.status): {"description": "Done.", **_content(answer, route.media_type)},
            "default": {"description": "Why it was not done.", **_content(error)},
        },
    }
    return operation | ({"requestBody": _content(route.body)} if route.body else {})


def _content(schema: Schema, media_type: str = JSON) -> dict[str, Json]:
    return {"content": {media_type: {"schema": schema}}}


def _with_references(node: Json, components: dict[str, Json]) -> Json:
    """Move each schema that has a title to the components, unless another has that title."""
    if isinstance(node, list):
        return [_with_references(child, components) for child in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _with_references(child, components) for key, child in node.items()}
    title = node.get("title")
    if not isinstance(title, str) or not re.fullmatch(r"[\w.-]+", title, re.ASCII):
        return copy
    if components.setdefault(title, copy) != copy:
        return copy
    return {"$ref": f"#/components/schemas/{title}"}
