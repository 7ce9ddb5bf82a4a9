"""JSON Schemas of what /api/v1 answers, derived from the dataclasses that operations return.

Tests hold the real answers to them.
"""

from dataclasses import is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from runner.admin import (
    approvals,
    chains,
    circuits,
    forecast,
    history,
    instance,
    monitors,
    pools,
    processes,
)
from runner.admin.results import optional_fields
from runner.sdk import schema as s
from runner.sdk.api import CheckInfo, RunInfo
from runner.sdk.schema import Schema

_SCALARS = {str: s.text(), int: s.integer(), float: s.number(), bool: s.boolean(), Any: {}}
_COMPONENTS: dict[Any, str] = {
    RunInfo: "Run",
    CheckInfo: "Check",
    history.RunDetails: "RunInFull",
    processes.ProcessInfo: "Process",
    processes.ProcessInRun: "ProcessInRun",
    processes.AttemptInfo: "Attempt",
    chains.ChainInfo: "Chain",
    chains.ChainDetails: "ChainInFull",
    monitors.MonitorInfo: "Monitor",
    monitors.MonitorDetails: "MonitorInFull",
    circuits.CircuitInfo: "Circuit",
    forecast.FiringInfo: "Firing",
    instance.NodeInfo: "Node",
    approvals.Approval: "Approval",
    pools.PoolInfo: "Pool",
    pools.PoolUser: "PoolUser",
}
"""The results that have a name in the OpenAPI document, which generated clients use."""


def schema_of(annotation: Any) -> Schema:
    """Return the JSON Schema of a type.

    In `Annotated`, a string is the description, and a pair is a keyword with its value.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        notes = (("description", one) if isinstance(one, str) else one for one in arguments[1:])
        return {**schema_of(arguments[0]), **dict(notes)}
    if origin in (Union, UnionType):
        return {"anyOf": [{"type": "null"} if a is NoneType else schema_of(a) for a in arguments]}
    if origin is Literal:
        return s.choice(arguments)
    if origin is list:
        return s.array(schema_of(arguments[0]))
    if origin is dict:
        return s.mapping(schema_of(arguments[1]))
    if isinstance(annotation, type) and is_dataclass(annotation):
        return _dataclass_schema(annotation)
    return annotation if isinstance(annotation, dict) else _SCALARS[annotation]


def shape(title: str = "", optional: tuple[str, ...] = (), /, **fields: Any) -> Schema:
    """Return the schema of an object whose fields have these types or schemas.

    With a title it becomes a named component of the OpenAPI document.
    """
    return s.record(
        {name: schema_of(annotation) for name, annotation in fields.items()},
        required=[name for name in fields if name not in optional],
        **({"title": title} if title else {}),
    )


def field_types(result_type: Any) -> dict[str, Any]:
    """Return the type of each field of a dataclass. An optional one is absent, and never null."""
    optional = optional_fields(result_type)
    return {
        name: get_args(field.type)[0] if name in optional else field.type
        for name, field in result_type.__dataclass_fields__.items()
    }


@cache
def _dataclass_schema(result_type: Any) -> Schema:
    title = _COMPONENTS.get(result_type, "")
    return shape(title, optional_fields(result_type), **field_types(result_type))


PROBLEMS = s.array(shape("Problem", file=str, line=int | None, path=str, message=str))
ERROR = shape("Error", ("problems",), error=str, problems=PROBLEMS)
MESSAGE = shape("Message", message=str)
