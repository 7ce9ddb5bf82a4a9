"""Writing rows to files as they arrive."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from runner.sdk import Json, Parameters, require, show, to_json

Write: TypeAlias = Callable[[list[dict[str, Json]]], None]

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d\s().+-]*(?:[eE][+-]?\d+)?\Z)")


class Numeral(str):
    """A decimal, kept as text so that no digit is lost."""


def _cell(value: Json) -> Json:
    return to_json(value) if isinstance(value, dict | list) else value


@contextlib.contextmanager
def _json(path: Path, names: list[str], parameters: Parameters) -> Iterator[Write]:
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
def _csv(path: Path, names: list[str], parameters: Parameters) -> Iterator[Write]:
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
        writer = csv.writer(
            file,
            delimiter=options.get("delimiter", ","),
            quotechar=options.get("quote", '"'),
            lineterminator=options.get("rowDelimiter", "\n"),
            quoting=csv.QUOTE_ALL if options.get("quoteColumns") else csv.QUOTE_MINIMAL,
        )
        if headers:
            writer.writerow(headers)
        yield lambda rows: writer.writerows([text(row[name]) for name in names] for row in rows)


@contextlib.contextmanager
def _xlsx(path: Path, names: list[str], parameters: Parameters) -> Iterator[Write]:
    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with require("xlsxwriter", "xlsx").Workbook(path, options) as book:
        book.set_properties({"author": str(parameters.get("xlsxAuthorName", "runner"))})
        sheet, line = book.add_worksheet(parameters.get("xlsxSheetName", "Sheet")), 0
        sheet.set_column(0, len(names) - 1, 30)

        def add(values: Iterable[Json]) -> None:
            nonlocal line
            for column, value in enumerate(map(_cell, values)):
                if isinstance(value, Numeral) and len(value) <= 15 and value[-1].isdigit():
                    value = float(value)  # a sheet keeps 15 digits
                elif isinstance(value, int) and abs(value) >= 10**15:
                    value = str(value)
                put = sheet.write_string if isinstance(value, str) else sheet.write
                if put(line, column, value):
                    raise ValueError("a sheet holds 1,048,576 rows, and a cell 32,767 characters")
            line += 1

        def write(rows: list[dict[str, Json]]) -> None:
            for row in rows:
                add(row.values())

        add(names)
        yield write


EXPORTS = {
    "fileExport": _json,
    "jsonFileExport": _json,
    "csvFileExport": _csv,
    "xlsxFileExport": _xlsx,
}
