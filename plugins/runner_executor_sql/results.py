"""What a command gives back: rows for the data output or for files, and counts."""

import contextlib
import math
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from runner.sdk import MAX_VALUE_BYTES, Json, Parameters, confined_path, encoding, to_json
from runner.sdk.helpers.atomic import atomic_write
from runner_executor_sql.exports import EXPORTS, Instant, Numeral, TakeRows

_BATCH = 100
_HANDED_BATCH = 1000


class Results:
    """The rows, counts and messages of a command. Of several row sets, the last one counts."""

    def __init__(self, parameters: Parameters, stopped: threading.Event) -> None:
        self.rows: list[Json] | None = None
        self.messages: list[str] = []
        self.values: dict[str, Json] = {"affectedRows": 0}
        """Become `PROCESS_EXEC_DB_*`."""
        self.on_rows: TakeRows | None = None
        """Takes each batch of rows, which are then not kept."""
        self._parameters, self._stopped = parameters, stopped
        self._temporary_files: dict[str, Path] = {}

    @contextlib.contextmanager
    def exporting(self) -> Iterator[None]:
        """Open the export files for a block, and put them in place once it succeeds."""
        with contextlib.ExitStack() as stack:
            for key in EXPORTS.keys() & self._parameters.keys():
                path = confined_path(self._parameters[key])
                self._temporary_files[key] = stack.enter_context(atomic_write(path))
            yield

    def take_count(self, affected: int, insert_id: int | None = None) -> None:
        self.values["affectedRows"] += max(affected, 0)
        if insert_id:
            self.values["insertId"] = insert_id

    def take_copy(self, blocks: Iterable[bytes]) -> None:
        with self._temporary_files.pop("fileExport").open("wb") as file:
            file.writelines(blocks)

    def take_rows(self, columns: list[str], rows: Iterable[Iterable[Any]]) -> None:
        names, rows = _distinct(columns), iter(rows)
        self.rows = None if self._temporary_files or self.on_rows else []
        self.values |= {"countRows": 0, "firstRow": None}
        room = MAX_VALUE_BYTES
        with contextlib.ExitStack() as stack:
            writers = [
                stack.enter_context(EXPORTS[key](temporary, names, self._parameters))
                for key, temporary in self._temporary_files.items()
            ]
            writers += [self.on_rows] if self.on_rows else []
            size, largest = 1, _HANDED_BATCH if self.on_rows else _BATCH
            while batch := [
                dict(zip(names, map(_plain, r), strict=True)) for r in islice(rows, size)
            ]:
                if self._stopped.is_set():
                    raise InterruptedError
                self.values["firstRow"] = self.values["firstRow"] or batch[0]
                self.values["countRows"] += len(batch)
                size = min(size * 2, largest)
                for write in writers:
                    write(batch)
                if self.rows is not None:
                    self.rows += batch
                    if (room := room - len(encoding.utf8(to_json(batch))) + 1) <= 0:
                        raise ValueError(
                            f"the rows are over {MAX_VALUE_BYTES >> 20} MB as JSON: select fewer,"
                            " or set csvFileExport or jsonFileExport"
                        )


def _distinct(columns: list[str]) -> list[str]:
    """Number repeated column names (`id`, `id_2`), since the keys of a row must differ."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for column in columns:
        name = column
        while name in names or (name != column and name in columns):
            repeats[column] += 1
            name = f"{column}_{repeats[column] + 1}"
        names[name] = None
    return list(names)


def _plain(value: Any) -> Json:
    match value:
        case None | str() | int() | dict():
            return value
        case float() if value.is_integer() and abs(value) < 2**53:
            return int(value)
        case float():
            return value if math.isfinite(value) else str(Decimal(value))
        case list() | tuple():
            return [_plain(item) for item in value]
        case Decimal():
            return Numeral(f"{value:f}")
        case date():
            return Instant(value.isoformat())
        case time():
            return value.isoformat()
        case timedelta():  # MySQL's TIME, which may be negative or over a day
            minutes, rest = divmod(abs(value), timedelta(minutes=1))
            clock = f"{minutes // 60:02}:{minutes % 60:02}:{rest.seconds:02}"
            fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
            return f"{'-' if value.days < 0 else ''}{clock}{fraction}"
        case bytes() | memoryview():
            return value.hex()
    return str(value)
