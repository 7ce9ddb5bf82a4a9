"""Commands for writing a project: `validate`, `new`, `schema`, `plugins`."""

import json
import shlex
import time
from importlib import resources
from pathlib import Path
from typing import Any

import click

from runner.app.discovery import discover
from runner.cli.main import EXIT_BAD_INPUT
from runner.cli.operator import loader_for_command, read_project
from runner.cli.options import project_options
from runner.cli.output import json_option, print_json, print_table
from runner.plan.load import LoadOptions
from runner.plan.model import Project
from runner.plan.problems import PlanError
from runner.plan.registry import KINDS
from runner.plan.schema import editor
from runner.timing.instants import iso

_MAX_SCHEDULES_SHOWN = 10


@click.command()
@project_options
@json_option
def validate(options: LoadOptions, as_json: bool) -> None:
    """Check the files and calendars, and run nothing.

    The exit code is 2 if there is an error. Warnings leave it at 0.
    """
    try:
        project = read_project(options, strictly=True)
    except PlanError as error:
        if not as_json:
            raise
        print_json([vars(problem) for problem in error.problems])
        raise SystemExit(EXIT_BAD_INPUT) from None
    if not project.chains and not any(file.exists() for file in project.files):
        raise click.UsageError("there is no config.json or plan.json here: pass --config")
    if as_json:
        return print_json([vars(warning) for warning in project.warnings])
    for warning in project.warnings:
        click.echo(warning, err=True)
    _show_next_firings(project)
    return click.echo(f"valid: {len(project.chains)} chain(s), {len(project.warnings)} warning(s)")


def _show_next_firings(project: Project) -> None:
    """A schedule can be valid and still not mean what its author thinks."""
    from runner.plan.timetables import next_firing

    timed = [e for entries in project.triggers.values() for e in entries if e.trigger.is_timed]
    for entry in timed[:_MAX_SCHEDULES_SHOWN]:
        at = next_firing(project, entry.chain, time.time())
        upcoming = f"next {iso(at, entry.zone)}" if at else "nothing is coming up"
        click.echo(f"{entry.chain}: {entry.trigger.describe()}; {upcoming}")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def new(folder: Path) -> None:
    """Write a small project to start from. Its schemas give editors completion."""
    files = {
        one.name: one.read_text() for one in (resources.files(__package__) / "starter").iterdir()
    }
    files[".gitignore"] = ".runner/\n.env\n"
    names = ("config.json", "plan.json", "config.schema.json", "plan.schema.json")
    if taken := [str(folder / name) for name in names if (folder / name).exists()]:
        raise click.UsageError(f"nothing was written, as this exists: {', '.join(taken)}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            if not (folder / name).exists():
                (folder / name).write_text(content)
        for which in ("config", "plan"):
            schema = _schema(which, LoadOptions(str(folder / "config.json")))
            (folder / f"{which}.schema.json").write_text(json.dumps(schema, indent=1))
    except OSError as error:
        raise click.UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    click.echo(f"Wrote a project to {folder}. Try it:\n")
    if folder != Path():
        click.echo(f"  cd {shlex.quote(str(folder))}")
    click.echo("  runner -f HELLO --end    run a chain once\n  runner --ui              serve it")


@click.command()
@click.argument("which", type=click.Choice(["plan", "config", "chain"]), default="plan")
@project_options
def schema(which: str, options: LoadOptions) -> None:
    """Print a JSON Schema for editors: plan, config or chain.

    It holds the parameters of the installed plugins and, for a plan, the ids of your config.

    \b
    Example:
      runner schema plan > plan.schema.json     then add "$schema": "./plan.schema.json"
    """
    click.echo(json.dumps(_schema(which, options), indent=1))


def _schema(which: str, options: LoadOptions) -> object:
    if which == "config":
        return editor.config_schema(discover())
    project = loader_for_command(options).settings()
    return (editor.plan_schema if which == "plan" else editor.chain_schema)(project)


@click.command()
@project_options
@json_option
def plugins(options: LoadOptions, as_json: bool) -> None:
    """List the installed plugins and functions."""
    registry = discover()
    found: list[tuple[str, str, list[str], Any]] = [
        (kind, one.type, list(one.aliases), one) for kind in KINDS for one in registry.all(kind)
    ]
    functions = dict.fromkeys(registry.functions.values())
    found += [("function", one.names[0], list(one.names[1:]), one) for one in functions]
    listed: list[dict[str, Any]] = [
        {
            "kind": kind,
            "type": name,
            "aliases": aliases,
            "package": registry.origins[one].distribution,
            "error": None,
        }
        for kind, name, aliases, one in found
    ]
    listed += [
        {
            "kind": "error",
            "type": provider.name,
            "aliases": [],
            "package": provider.distribution,
            "error": error,
        }
        for provider, error in registry.failures.items()
    ]
    if as_json:
        print_json(listed)
    else:
        by_package: dict[str, list[str]] = {}
        for one in (one for one in listed if one["kind"] == "function"):
            by_package.setdefault(one["package"], []).append(f"@{one['type']}")
        rows = [
            (o["kind"], o["type"], o["package"], o["error"] or ", ".join(o["aliases"]))
            for o in listed
        ]
        rows = [row for row in rows if row[0] != "function"]
        rows += [
            ("functions", len(names), name, " ".join(sorted(names)))
            for name, names in by_package.items()
        ]
        print_table(("KIND", "TYPE", "PACKAGE", "NOTES"), rows)
    for conflict in registry.conflicts:
        click.echo(f"error: {conflict}", err=True)
    if registry.conflicts:
        raise SystemExit(EXIT_BAD_INPUT)
