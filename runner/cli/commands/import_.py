"""`runner import`."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from runner.cli.options import project_options
from runner.cli.output import EXIT_BAD_INPUT

if TYPE_CHECKING:
    from runner.plan.load import LoadOptions

_FORMATS = ("crontab", "system-crontab", "mercury", "tilloo", "ruok")
_MAX_SOURCE_BYTES = 16 * 2**20


class BadInputError(click.ClickException):
    """A source that cannot be imported, or files that cannot be written."""

    exit_code = EXIT_BAD_INPUT


def _zone_name(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    from runner.timing.instants import parse_zone

    try:
        return name and str(parse_zone(name))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


timezone_option = click.option(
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
    help="The format of SOURCE. [default: detected]",
)
@timezone_option
@project_options
def import_(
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
    import_source(source, lambda: read_source(source), Path(folder), options, named, timezone)


def read_source(source: str) -> bytes:
    """Return the content of a file, or of standard input for `-`."""
    try:
        with click.open_file(source, "rb") as file:
            raw: bytes = file.read(_MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise BadInputError(f"cannot read {source}: {error.strerror}") from None
    if len(raw) > _MAX_SOURCE_BYTES:
        raise BadInputError(f"{source} is larger than {_MAX_SOURCE_BYTES >> 20} MB: split it")
    return raw


def import_source(
    source: str,
    read: Callable[[], bytes],
    folder: Path,
    options: "LoadOptions",
    named: str | None,
    timezone: str | None,
) -> None:
    """Import what `read` returns into a folder, and print what was done."""
    from runner.app.imported_project import write_imported
    from runner.sdk.errors import InvalidError

    config = folder / (options.config or "config.json")
    plan = folder / options.plan if options.plan else config.with_name("plan.json")
    try:
        result = write_imported(source, read(), config, plan, named, timezone)
    except InvalidError as error:
        raise BadInputError(str(error)) from None

    total = result.taken + result.left_out
    count = f"{result.taken} of {total}" if result.left_out else total
    click.echo(f"Imported {count} job{'s' * (total != 1)} from {source} ({result.format}).")
    click.echo(f"Wrote {', '.join(map(str, result.files))}.")
    if result.notes:
        click.echo("\nTo look at:\n" + "\n".join(f"  {note}" for note in result.notes))
    flags = ["-c", str(config), *(["-p", str(plan)] if options.plan else [])]
    click.echo(f"\nCheck the times with: runner forecast {shlex.join(flags)}")
    click.echo("Switch the old jobs off before you start runner, or both will run them.")
