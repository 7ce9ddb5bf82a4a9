"""The OpenAPI document, made from the table of routes."""

from collections.abc import Iterable, Mapping

from starlette.responses import JSONResponse

from runner import __version__
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.schema import Schema
from runner.web.api import shapes
from runner.web.api.calls import Call
from runner.web.api.routing import JSON, Family, Route

OPENAPI = Family("Instance", "/api/v1")

_SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "query": {"type": "apiKey", "in": "query", "name": "token"},
}


@OPENAPI.route("GET /openapi.json", "This document", answer=s.mapping())
async def show_openapi(call: Call) -> Json:
    return JSONResponse(_document(call.services.families, call.settings))


def _document(families: Iterable[Family], settings: Mapping[str, Json]) -> Json:
    paths: dict[str, dict[str, Json]] = {}
    for route in (route for family in families for route in family.routes):
        path = "/" + "/".join((*route.family.prefix_in(settings), *route.segments))
        paths.setdefault(path, {}).setdefault(route.method.lower(), _operation(route))
    components: dict[str, Json] = {}
    return {
        "openapi": "3.1.0",
        "info": {"title": "runner's admin API", "version": __version__},
        "paths": _with_references(paths, components),
        "components": {"schemas": components, "securitySchemes": _SECURITY},
    }


def _operation(route: Route) -> dict[str, Json]:
    in_path = [
        {"name": segment[1:-1], "in": "path", "required": True, "schema": s.text()}
        for segment in route.segments
        if segment.startswith("{")
    ]
    in_query = [{"name": name, "in": "query", "schema": one} for name, one in route.query.items()]
    ways_in = ["bearer", "query"] if route.family.is_lenient else ["bearer"]
    answer = route.answer or ({} if route.media_type == JSON else s.text())
    error = shapes.ERROR if "error" in route.family.error(400, "") else shapes.MESSAGE
    operation = {
        "operationId": route.handler.__name__,
        "summary": route.summary,
        "tags": [route.family.name],
        "security": [] if route.is_open else [{way: []} for way in ways_in],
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
    """Move each schema that has a title to the components."""
    if isinstance(node, list):
        return [_with_references(child, components) for child in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _with_references(child, components) for key, child in node.items()}
    if not isinstance(title := node.get("title"), str):
        return copy
    components[title] = copy
    return {"$ref": f"#/components/schemas/{title}"}
