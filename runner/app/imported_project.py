"""Writing a project from another scheduler's jobs. Bad input raises `InvalidError`."""

import contextlib
import json
import os
import pwd
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from runner.app.discovery import discover
from runner.app.terminal import printable
from runner.importers import formats
from runner.importers.imported import Note, SourceError
from runner.importers.verifying import leave_out_unsound
from runner.sdk.errors import InvalidError

_NOTES_FILE = "import-notes.txt"


@dataclass(frozen=True)
class ImportResult:
    """What an import carried over and wrote."""

    format: str
    taken: int
    left_out: int
    files: list[Path]
    notes: list[str]
    """What could not be carried over, in the order of the source."""


def own_crontab() -> bytes:
    """Return what `crontab -l` prints."""
    try:
        return subprocess.run(["crontab", "-l"], capture_output=True, check=True).stdout
    except OSError as error:
        cause = error.strerror
    except subprocess.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace").strip()
    raise InvalidError(f"`crontab -l` failed ({cause}): name a file, after the project's folder")


def write_imported(
    source: str, raw: bytes, config: Path, plan: Path, named: str | None, timezone: str | None
) -> ImportResult:
    """Convert a source, whose format is recognised unless it is `named`, and write new files."""
    try:
        text = raw.decode("utf-8-sig", errors="replace")
        named, imported = formats.convert(text, os.path.abspath(source), _own_user(), named)
    except SourceError as error:
        raise InvalidError(printable(f"{source}: {error}")) from None
    imported.timezone = timezone
    leave_out_unsound(imported, discover())
    notes = [printable(str(note)) for note in sorted(imported.notes, key=_place_in_source)]
    if not imported.jobs:
        raise InvalidError("\n".join([f"{source} has no job that can be imported", *notes]))

    files = [(config, _as_json(imported.config())), (plan, _as_json(imported.plan()))]
    if notes:
        files.append((plan.with_name(_NOTES_FILE), "\n".join(notes)))
    _write_new(files)
    left_out = sum(note.left_out for note in imported.notes)
    return ImportResult(named, len(imported.jobs), left_out, [path for path, _ in files], notes)


def _own_user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # A container may run under a number that has no name.
        return str(os.geteuid())


def _place_in_source(note: Note) -> int:
    number = re.search(r"\d+", note.where)
    return int(number[0]) if number else 0


def _as_json(document: object) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False)


def _write_new(files: list[tuple[Path, str]]) -> None:
    """Write all of the files or none. Only their owner may read them: crontabs hold passwords."""
    with contextlib.ExitStack() as undo:
        for path, text in files:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(path, "xb", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                    undo.callback(path.unlink)
                    file.write(f"{text}\n".encode(errors="backslashreplace"))
            except FileExistsError as error:
                raise InvalidError(
                    f"{error.filename} exists, so nothing was written: name another folder"
                ) from None
            except OSError as error:
                raise InvalidError(f"cannot write {path}: {error.strerror}") from None
        undo.pop_all()
