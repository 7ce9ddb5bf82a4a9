"""What commands give back: tables for people, JSON for programs, and exit codes."""

import json
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from runner.admin.results import json_fields
from runner.app.terminal import coloured, printable
from runner.timing.durations import brief

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_NARROWEST_LAST_COLUMN = 24


def print_json(data: object) -> None:
    """Print data, which may hold the results of operations. A terminal gets it indented."""
    click.echo(json.dumps(data, indent=2 if sys.stdout.isatty() else None, default=json_fields))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, if_empty: str = ""
) -> None:
    """Print a table without its empty columns. On a terminal the last column is cut to fit."""
    cells = [
        ["" if cell is None else " ".join(printable(str(cell)).split()) for cell in row]
        for row in rows
    ]
    if not cells:
        click.echo(if_empty, err=True, nl=bool(if_empty))
        return
    columns = [column for column in zip(headings, *cells, strict=True) if any(column[1:])]
    widths = [max(map(_width, column)) for column in columns[:-1]]
    room = None
    if sys.stdout.isatty():
        used = sum(widths) + 2 * len(widths)
        room = max(shutil.get_terminal_size().columns - used, _NARROWEST_LAST_COLUMN)
    lines = []
    for number, (*first, last) in enumerate(zip(*columns, strict=True)):
        last = last if room is None or len(last) <= room else f"{last[: room - 1]}…"
        padded = [
            _styled(cell, number) + " " * (width - _width(cell))
            for cell, width in zip(first, widths, strict=True)
        ]
        lines.append("  ".join((*padded, _styled(last, number))).rstrip())
    click.echo("\n".join(lines))


def took(seconds: float | None) -> str:
    return "" if seconds is None else brief(seconds)


def local_time(moment: str | None) -> str:
    """Return an ISO instant as this machine's clock shows it."""
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}" if moment else ""


def _styled(cell: str, row_number: int) -> str:
    return coloured(cell) if row_number else click.style(cell, bold=True)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )
