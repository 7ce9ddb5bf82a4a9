"""Adding, changing and removing the chains and monitors that are kept in the store."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from starlette.responses import JSONResponse

from runner.admin import documents
from runner.admin.editing import InvalidEditError, Kind, StoredInfo, describe_stored
from runner.expressions.values import Json
from runner.plan.load import StoredChain
from runner.plan.problems import Problem, Problems
from runner.plan.schema.editor import chain_schema
from runner.plan.source.positions import Place, Source
from runner.plan.source.reading import parse_source
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup
from runner.sdk.errors import ConflictError, InvalidError
from runner.servers.errors import RefusalError
from runner.store.queries.stored_chains import StoredRow
from runner.threads import in_thread
from runner.web.api.calls import CoreCall
from runner.web.api.inputs import AS_TEXT
from runner.web.api.responses import describe_problems
from runner.web.api.shapes import PROBLEMS, schema_of, shape

STORED = RouteGroup("Stored chains and monitors", "/api/v1")


def _add_routes(kind: Kind) -> None:
    def check(call: CoreCall, row: StoredRow) -> None:
        if row.kind != kind:
            raise ConflictError(f"{row.id} is a {row.kind}: use /api/v1/{row.kind}s")
        wanted = call.headers.get("if-match", "*").strip()
        if wanted != "*" and row.version not in re.findall(r"[\w.]+", wanted):
            raise RefusalError(412, f"{row.id} has been changed since you read it")

    async def add(call: CoreCall) -> Json:
        body = Place(await _parse(call))
        found = body.value()
        places = [body / at for at in range(len(found))] if isinstance(found, list) else [body]
        if not places:
            raise InvalidError("the list is empty")
        editor = call.editor
        return await _saved(lambda: editor.add(kind, [one.value() for one in places]), kind, places)

    async def replace(call: CoreCall) -> Json:
        source, chain_id = await _parse(call), call.path["id"]
        if not isinstance(source.data, dict):
            raise InvalidError(f"expected one {kind}, as an object")
        source.data = {"id": chain_id} | source.data

        def rewrite(before: StoredRow) -> Json:
            check(call, before)
            return source.data

        editor = call.editor
        return await _saved(lambda: editor.update(chain_id, rewrite), kind, [Place(source)])

    async def remove(call: CoreCall) -> Json:
        await call.editor.remove(call.path["id"], lambda row: check(call, row))
        return {"id": call.path["id"]}

    for handler in (add, replace, remove):
        handler.__name__ += f"_{kind}"
    document = s.mapping(description=f"A {kind}, as it would be written in the plan.", **AS_TEXT)
    STORED.route(
        f"POST /{kind}s",
        f"Store a {kind}, or a list of them: all or none",
        access="full",
        is_scoped=True,
        body={**document, "type": ["object", "array"], "minItems": 1},
        status=201,
        answer=shape(warnings=PROBLEMS),
    )(add)
    STORED.route(
        f"PUT /{kind}s/{{id}}",
        f"Replace a stored {kind}, if it fits If-Match. A secret that is sent back masked is kept",
        access="full",
        is_scoped=True,
        body=document,
        answer=shape(warnings=PROBLEMS),
    )(replace)
    STORED.route(
        f"DELETE /{kind}s/{{id}}",
        f"Remove a stored {kind}, if it fits If-Match. Its history stays",
        access="full",
        is_scoped=True,
        answer=shape(id=str),
    )(remove)


_add_routes("chain")
_add_routes("monitor")


@STORED.route(
    "GET /stored",
    "All that is stored, disabled ones too",
    access="read",
    is_scoped=True,
    answer=shape(stored=list[StoredInfo]),
)
async def list_stored(call: CoreCall) -> Json:
    rows, project = await call.editor.export(), call.context.project
    return {"stored": await in_thread(lambda: [describe_stored(project, r) for r in rows])}


@STORED.route(
    "GET /stored/{id}",
    "A stored chain or monitor. Its version is also the ETag",
    access="read",
    is_scoped=True,
    answer=schema_of(StoredInfo),
)
async def show_stored(call: CoreCall) -> Json:
    row = await call.editor.find(call.path["id"])
    shown = await in_thread(describe_stored, call.context.project, row)
    return JSONResponse(vars(shown), headers={"etag": f'"{shown.version}"'})


@STORED.route(
    "POST /parse",
    "Read a document as the routes above do, and store nothing",
    access="full",
    is_scoped=True,
    body={"description": "JSON, with or without comments, or YAML.", **AS_TEXT},
    answer=shape(document=Json),
)
async def parse_document(call: CoreCall) -> Json:
    return JSONResponse({"document": (await _parse(call)).data})


@STORED.route(
    "GET /schema/chain",
    "The JSON Schema of a chain",
    access="read",
    is_scoped=True,
    answer=s.mapping(),
)
async def show_chain_schema(call: CoreCall) -> Json:
    return JSONResponse(await in_thread(chain_schema, call.context.project))


async def _parse(call: CoreCall) -> Source:
    """Read the body as a plan's file is read, with the same messages."""
    name = "body.yaml" if "yaml" in call.headers.get("content-type", "") else "body.json"
    problems = Problems()
    source = await in_thread(parse_source, name, call.body, problems)
    if source is None or problems.error_count:
        raise InvalidEditError(problems.all())
    return source


async def _saved(
    save: Callable[[], Awaitable[list[Problem]]], kind: Kind, places: list[Place]
) -> Json:
    try:
        return {"warnings": describe_problems(_with_lines(await save(), kind, places))}
    except InvalidEditError as error:
        raise InvalidEditError(_with_lines(error.problems, kind, places)) from None


def _with_lines(problems: list[Problem], kind: Kind, places: list[Place]) -> list[Problem]:
    """Give each problem of these documents its line in the request's body."""
    by_name = {StoredChain(kind, p.value()).name: p for p in places if isinstance(p.value(), dict)}

    def located(problem: Problem) -> Problem:
        if (place := by_name.get(problem.file)) is None:
            return problem
        keys = documents.keys_at(place.value(), problem.path)
        return replace(problem, line=place.source.line_of(place.keys + keys))

    return list(map(located, problems))
