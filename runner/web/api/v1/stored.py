"""Adding, changing and removing the chains and monitors that are kept in the store."""

import asyncio

from starlette.responses import JSONResponse

from runner.admin.editing import Kind
from runner.expressions.values import Json
from runner.plan.schema.editor import chain_schema
from runner.plan.values.parameters import note_secrets
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup
from runner.sdk.errors import ConflictError
from runner.store.queries.stored_chains import StoredRow
from runner.web.api.calls import CoreCall
from runner.web.api.responses import describe_problems
from runner.web.api.shapes import PROBLEMS, shape

STORED = RouteGroup("Stored chains and monitors", "/api/v1")


def _add_routes(kind: Kind) -> None:
    def of_this_kind(row: StoredRow) -> None:
        if row.kind != kind:
            raise ConflictError(f"{row.id} is a {row.kind}: use /api/v1/{row.kind}s")

    async def add(call: CoreCall) -> Json:
        documents = call.body if isinstance(call.body, list) else [call.body]
        return {"warnings": describe_problems(await call.services.editor.add(kind, documents))}

    async def replace(call: CoreCall) -> Json:
        def rewrite(before: StoredRow) -> Json:
            of_this_kind(before)
            return {"id": before.id} | call.body

        warnings = await call.services.editor.update(call.path["id"], rewrite)
        return {"warnings": describe_problems(warnings)}

    async def remove(call: CoreCall) -> Json:
        for row in await call.services.editor.export():
            if row.id == call.path["id"]:
                of_this_kind(row)
        await call.services.editor.remove(call.path["id"])
        return {"id": call.path["id"]}

    for handler in (add, replace, remove):
        handler.__name__ += f"_{kind}"
    document = s.mapping(description=f"A {kind}, as it would be written in the plan.")
    STORED.route(
        f"POST /{kind}s",
        f"Store a {kind}, or a list of them: all or none",
        body={**document, "type": ["object", "array"], "minItems": 1},
        status=201,
        answer=shape(warnings=PROBLEMS),
    )(add)
    STORED.route(
        f"PUT /{kind}s/{{id}}",
        f"Replace a stored {kind}. A secret that is sent back masked is kept",
        body=document,
        answer=shape(warnings=PROBLEMS),
    )(replace)
    STORED.route(
        f"DELETE /{kind}s/{{id}}",
        f"Remove a stored {kind}. Its history stays",
        answer=shape(id=str),
    )(remove)


_add_routes("chain")
_add_routes("monitor")


@STORED.route(
    "GET /stored",
    "All that is stored, disabled ones too",
    answer=shape(stored=s.array(shape(id=str, kind=Kind, document=dict[str, Json]))),
)
async def list_stored(call: CoreCall) -> Json:
    rows, project = await call.services.editor.export(), call.context.project

    def describe(row: StoredRow) -> Json:
        if row.id not in project.chains:  # what is not loaded has not made its secrets known
            note_secrets(row.document, {}, project.secrets)
        return {"id": row.id, "kind": row.kind, "document": project.secrets.mask_all(row.document)}

    return {"stored": await asyncio.to_thread(lambda: list(map(describe, rows)))}


@STORED.route("GET /schema/chain", "The JSON Schema of a chain", answer=s.mapping())
async def show_chain_schema(call: CoreCall) -> Json:
    return JSONResponse(await asyncio.to_thread(chain_schema, call.context.project))
