"""The rows that `ls` and `stat` give."""

import os
import stat
from collections.abc import Iterable

from runner.sdk import Json, Parameters, iso_millis

_TIMES = ("mtime", "atime", "ctime")
FIELDS = (
    *("file", "path", "size", "sizeH", "isFile", "isDirectory", "exists"),
    *_TIMES,
    *(f"{name}Ms" for name in _TIMES),
)
_UNITS = ("B", "KB", "MB", "GB", "TB", "PB")


def row_of(path: str) -> dict[str, Json]:
    """Describe a file or a folder. One that is not there has `exists` 0, and no more than names."""
    row: dict[str, Json] = {"file": os.path.basename(path.rstrip("/")), "path": path}
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return row | {"exists": 0}
    times = {name: getattr(status, f"st_{name}") for name in _TIMES}
    return row | {
        **{f"{name}Ms": seconds * 1000 for name, seconds in times.items()},
        **{name: iso_millis(seconds) for name, seconds in times.items()},
        "size": status.st_size,
        "sizeH": _readable_size(status.st_size),
        "isFile": int(stat.S_ISREG(status.st_mode)),
        "isDirectory": int(stat.S_ISDIR(status.st_mode)),
        "exists": 1,
    }


def in_order(rows: Iterable[dict[str, Json]], parameters: Parameters) -> list[dict[str, Json]]:
    order = parameters.get("options", {}).get("orderBy", {})
    fields = order.get("attribute", [])
    fields = [fields] if isinstance(fields, str) else fields
    if unknown := set(fields) - set(FIELDS):
        raise ValueError(f"orderBy: {unknown.pop()!r} is not one of {', '.join(FIELDS)}")
    ordered = sorted(rows, key=lambda row: [(name not in row, row.get(name)) for name in fields])
    return ordered[::-1] if order.get("order") == "desc" else ordered


def _readable_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{round(size / 1024**power, 2):g}{_UNITS[power]}"
