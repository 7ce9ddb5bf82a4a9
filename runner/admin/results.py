"""How the dataclasses that operations return become JSON.

A result's fields, in their order, are the fields of the API's answer and of `--json`.
"""

from dataclasses import fields
from functools import cache
from typing import Any

from runner.expressions.values import Json, to_json
from runner.timing.instants import iso_millis

OPTIONAL = {"optional": True}
"""The metadata of a field that is left out while it is None."""


def iso_or_none(instant: float | None) -> str | None:
    return None if instant is None else iso_millis(instant)


def seconds_of(started_at: float | None, ended_at: float | None) -> float | None:
    return round(max(0, ended_at - started_at), 3) if started_at and ended_at else None


def as_text(value: Json) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else to_json(value)


@cache
def optional_fields(result_type: type) -> tuple[str, ...]:
    """Return the names of the `OPTIONAL` fields. Raises `TypeError` for what is no dataclass."""
    return tuple(one.name for one in fields(result_type) if one.metadata == OPTIONAL)


def json_fields(result: Any) -> dict[str, Any]:
    """Return a result's fields, as the `default` of `json.dumps`.

    Unlike `dataclasses.asdict`, it copies no value, which matters in a long listing.
    """
    shown: dict[str, Any] = vars(result)
    if optional := optional_fields(result.__class__):
        shown = shown.copy()
        for name in optional:
            if shown[name] is None:
                del shown[name]
    return shown
