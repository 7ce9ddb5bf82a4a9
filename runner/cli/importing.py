"""`runner import` and `runner migrate-cron`: a project from another scheduler's jobs."""

import contextlib
import copy
import json
import os
import pwd
import re
import shlex
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

import click

from runner.app.terminal import printable
from runner.cli.main import EXIT_BAD_INPUT
from runner.cli.options import project_options

if TYPE_CHECKING:
    from runner.importers.imported import Imported
    from runner.plan.load import LoadOptions

_FORMATS = ("crontab", "system-crontab", "mercury", "tilloo", "ruok")
_MAX_SOURCE_BYTES = 16 * 2**20
_NOTES_FILE = "import-notes.txt"


class _BadInput(click.ClickException):
    exit_code = EXIT_BAD_INPUT


def _zone_name(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    from runner.timing.instants import parse_zone

    try:
        return name and str(parse_zone(name))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


_timezone_option = click.option(
    "--timezone",
    metavar="ZONE",
    callback=_zone_name,
    help="The time zone that the jobs ran in.  [default: that of the machine runner runs on]",
)


@click.command("import")
@click.argument("source")
@click.argument("folder", default=".")
@click.option(
    "--format",
    "named",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="[default: recognised from the source]",
)
@_timezone_option
@project_options
def import_jobs(
    options: "LoadOptions", source: str, folder: str, named: str | None, timezone: str | None
) -> None:
    """Turn another scheduler's jobs into a config and a plan.

    SOURCE is a crontab, a Mercury cron.yaml, a Tilloo backup or RUOK job JSON; - reads standard
    input. The files are written to FOLDER, by default this one, and none is ever overwritten.
    Whatever cannot be carried over is listed.

    \b
    Examples:
      runner import /etc/crontab jobs
      tilloo-cli backup | runner import - jobs --timezone UTC
    """
    _import(source, _read(source), Path(folder), options, named, timezone)


@click.command("migrate-cron")
@click.argument("project", default=".")
@click.argument("crontab", required=False)
@_timezone_option
@project_options
def migrate_cron(
    options: "LoadOptions", project: str, crontab: str | None, timezone: str | None
) -> None:
    """Turn your crontab into a config and a plan.

    They are written to the folder PROJECT, by default this one. CRONTAB is a file to read in place
    of `crontab -l`. The crontab itself is left as it is.
    """
    if os.path.isfile(project):
        raise _BadInput(f"{project} is a file: name the new project's folder, then the crontab")
    if crontab:
        _import(crontab, _read(crontab), Path(project), options, None, timezone)
    else:
        _import("crontab -l", _own_crontab(), Path(project), options, "crontab", timezone)


mc = copy.copy(migrate_cron)
mc.name, mc.hidden = "mc", True


def _read(source: str) -> bytes:
    try:
        with click.open_file(source, "rb") as file:
            raw: bytes = file.read(_MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise _BadInput(f"cannot read {source}: {error.strerror}") from None
    if len(raw) > _MAX_SOURCE_BYTES:
        raise _BadInput(f"{source} is larger than {_MAX_SOURCE_BYTES >> 20} MB: split it")
    return raw


def _own_crontab() -> bytes:
    try:
        return subprocess.run(["crontab", "-l"], capture_output=True, check=True).stdout
    except OSError as error:
        cause = error.strerror
    except subprocess.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace").strip()
    raise _BadInput(f"`crontab -l` failed ({cause}): name a file, after the project's folder")


def _import(
    source: str,
    raw: bytes,
    folder: Path,
    options: "LoadOptions",
    named: str | None,
    timezone: str | None,
) -> None:
    from runner.app.discovery import discover
    from runner.importers import formats
    from runner.importers.imported import SourceError
    from runner.importers.verifying import leave_out_unsound

    try:
        text = raw.decode("utf-8-sig")
        named, imported = formats.convert(text, os.path.abspath(source), _own_user(), named)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _BadInput(f"{source}: line {line} is not UTF-8: save the file as UTF-8") from None
    except SourceError as error:
        raise _BadInput(printable(f"{source}: {error}")) from None
    imported.timezone = timezone
    leave_out_unsound(imported, discover())
    notes = [printable(str(note)) for note in sorted(imported.notes, key=_place_in_source)]
    if not imported.jobs:
        raise _BadInput("\n".join([f"{source} has no job that can be imported", *notes]))

    config = folder / (options.config or "config.json")
    plan = folder / options.plan if options.plan else config.with_name("plan.json")
    files = [(config, _as_json(imported.config())), (plan, _as_json(imported.plan()))]
    if notes:
        files.append((plan.with_name(_NOTES_FILE), "\n".join(notes)))
    _write_new(files)

    click.echo(f"Imported {_count(imported)} from {source} ({named}).")
    click.echo(f"Wrote {', '.join(str(path) for path, _ in files)}.")
    if notes:
        click.echo("\nTo look at:\n" + "\n".join(f"  {note}" for note in notes))
    flags = ["-c", str(config), *(["-p", str(plan)] if options.plan else [])]
    click.echo(f"\nCheck the times with: runner forecast {shlex.join(flags)}")
    click.echo("Switch the old jobs off before you start runner, or both will run them.")


def _own_user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # A container may run under a number that has no name.
        return str(os.geteuid())


def _place_in_source(note: tuple[str, str, bool]) -> int:
    number = re.search(r"\d+", note[0])
    return int(number[0]) if number else 0


def _count(imported: "Imported") -> str:
    taken, left_out = len(imported.jobs), sum(note.left_out for note in imported.notes)
    total = taken + left_out
    return f"{f'{taken} of ' if left_out else ''}{total} job{'s' * (total != 1)}"


def _as_json(document: object) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False)


def _write_new(files: list[tuple[Path, str]]) -> None:
    """All of the files or none. Only their owner may read them: crontabs hold passwords."""
    with contextlib.ExitStack() as undo:
        for path, text in files:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(path, "xb", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                    undo.callback(path.unlink)
                    file.write(f"{text}\n".encode(errors="backslashreplace"))
            except FileExistsError as error:
                raise _BadInput(
                    f"{error.filename} exists, so nothing was written: name another folder"
                ) from None
            except OSError as error:
                raise _BadInput(f"cannot write {path}: {error.strerror}") from None
        undo.pop_all()
