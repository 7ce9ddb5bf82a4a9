"""Writing rows to files as they arrive."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import TypeAlias

from runner.sdk import Json, Parameters, require, show, to_json

TakeRows: TypeAlias = Callable[[list[dict[str, Json]]], None]

_FORMULA = re.compile(r"[=@\t\r\n]|[+-](?![\d\s().+-]*(?:[eE][+-]?\d+)?\Z)")
_DATE_FORMATS = ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")


class Numeral(str):
    """A decimal, kept as text so that no digit is lost."""


class Instant(str):
    """A date or a timestamp as ISO text."""


def _cell(value: Json) -> Json:
    return to_json(value) if isinstance(value, dict | list) else value


@contextlib.contextmanager
def _json(path: Path, names: list[str], parameters: Parameters) -> Iterator[TakeRows]:
    with path.open("w", encoding="utf-8") as file:
        separator = ""

        def write(rows: list[dict[str, Json]]) -> None:
            nonlocal separator
            file.write(separator + to_json(rows)[1:-1])
            separator = ","

        file.write("[")
        yield write
        file.write("]")


@contextlib.contextmanager
def _csv(path: Path, names: list[str], parameters: Parameters) -> Iterator[TakeRows]:
    import csv

    options = parameters.get("csvOptions", {})
    headers, guards = options.get("headers", True), options.get("escapeFormulas", True)
    if isinstance(headers, list):  # they pick the columns that they name, or else rename them all
        names = headers if set(headers) <= set(names) else names
    else:
        headers = names if headers else None

    def text(value: Json) -> str:
        shown = show(_cell(value))
        return f"'{shown}" if guards and _FORMULA.match(shown) else shown

    codec = "utf-8-sig" if options.get("writeBOM") else "utf-8"
    with path.open("w", encoding=codec, newline="") as file:
        row_end = options.get("rowDelimiter", "\n")
        # csv quotes a line break only if its terminator holds it, so the terminator holds both.
        terminator = f"\r\n{row_end}"
        writer = csv.writer(
            SimpleNamespace(write=lambda row: file.write(row.removesuffix(terminator) + row_end)),
            delimiter=options.get("delimiter", ","),
            quotechar=options.get("quote", '"'),
            lineterminator=terminator,
            quoting=csv.QUOTE_ALL if options.get("quoteColumns") else csv.QUOTE_MINIMAL,
        )
        if headers:
            writer.writerow(map(text, headers))
        yield lambda rows: writer.writerows([text(row[name]) for name in names] for row in rows)


@contextlib.contextmanager
def _xlsx(path: Path, names: list[str], parameters: Parameters) -> Iterator[TakeRows]:
    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with require("xlsxwriter", "xlsx").Workbook(path, options) as book:
        book.set_properties({"author": str(parameters.get("xlsxAuthorName", "runner"))})
        sheet, line = book.add_worksheet(parameters.get("xlsxSheetName", "Sheet")), 0
        sheet.set_column(0, len(names) - 1, 30)
        day, moment = (book.add_format({"num_format": one}) for one in _DATE_FORMATS)

        def add(values: Iterable[Json]) -> None:
            nonlocal line
            for column, written in enumerate(values):
                value = _sheet_value(_cell(written))
                put = sheet.write_string if isinstance(value, str) else sheet.write
                style = (moment if "T" in written else day) if type(value) is datetime else None
                if put(line, column, value, style):
                    raise ValueError("a sheet holds 1,048,576 rows, and a cell 32,767 characters")
            line += 1

        def write(rows: list[dict[str, Json]]) -> None:
            for row in rows:
                add(row.values())

        add(names)
        yield write


def _sheet_value(value: Json) -> Json:
    """Return a number or a date as a sheet holds it. What a sheet would spoil stays text.

    A sheet keeps 15 digits, so a long fraction is rounded if four decimals or more are left.
    """
    if isinstance(value, Numeral) and value[-1].isdigit() and "e" not in value.lower():
        whole, _, fraction = value.lstrip("-").partition(".")
        return float(value) if len(whole) + len(fraction[:4].rstrip("0")) <= 15 else value
    if isinstance(value, Instant):
        with contextlib.suppress(ValueError):  # such as `infinity`
            if (moment := datetime.fromisoformat(value)).year >= 1900:
                return moment.replace(tzinfo=None)
    return str(value) if isinstance(value, int) and abs(value) >= 10**15 else value


EXPORTS = {
    "fileExport": _json,
    "jsonFileExport": _json,
    "csvFileExport": _csv,
    "xlsxFileExport": _xlsx,
}
