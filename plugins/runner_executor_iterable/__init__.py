"""Hands a list to the chains that iterate over it."""

import asyncio
from pathlib import Path

from runner.sdk import (
    MAX_VALUE_BYTES,
    Attempt,
    Executor,
    Json,
    Outside,
    Result,
    confined_path,
    hookimpl,
    parse_json,
    pieces,
    schema,
)


class IterableExecutor(Executor):
    """The `iterable` executor, whose output is a list from the plan or from a JSON file."""

    type = "iterable"
    pool = "idle"
    resumable = True
    schema = schema.record(
        {
            "objects": schema.keeping_types(
                {"type": ["array", "string"], "description": "The items, or their JSON."}
            ),
            "jsonFile": schema.text("A file that holds the items."),
        },
        anyOf=[{"required": ["objects"]}, {"required": ["jsonFile"]}],
        allOf=[{"not": {"required": ["objects", "jsonFile"]}}],
    )

    async def run(self, attempt: Attempt) -> Result:
        objects = attempt.parameters.get("objects")
        if objects is None:
            path = confined_path(attempt.parameters["jsonFile"])
            return Result(data=await asyncio.to_thread(_read, path))
        if isinstance(objects, list):
            return Result(data=objects, is_authored=True)
        parts = pieces(objects)
        if isinstance(objects, Outside):
            objects = objects.value
        items = _parse(objects, "objects") if isinstance(objects, str) else objects
        return Result(data=items, is_authored=Outside not in map(type, parts))


def _read(path: Path) -> Json:
    with path.open("rb") as file:
        raw = file.read(MAX_VALUE_BYTES + 1)
    if len(raw) > MAX_VALUE_BYTES:
        raise ValueError(f"{path} is over {MAX_VALUE_BYTES >> 20} MB")
    return _parse(raw, str(path))


def _parse(text: str | bytes, name: str) -> Json:
    try:
        return parse_json(text if isinstance(text, str) else text.decode("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{name} is not UTF-8 JSON: {error}") from None


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [IterableExecutor]
