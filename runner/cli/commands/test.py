"""`runner test`."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import click

from runner.app.plan_tests.cases import Case, find_test_files, project_folder_of, read_cases
from runner.app.plan_tests.judging import misses, notes
from runner.app.plan_tests.playing import Player, chain_id_of
from runner.app.terminal import printable
from runner.cli.options import project_options
from runner.cli.output import EXIT_FAILED, json_option, print_json
from runner.cli.project import read_files
from runner.plan.load import LoadOptions
from runner.plan.model import Project
from runner.timing.durations import brief

_MAX_ATTEMPTS_SHOWN = 20


@dataclass
class _Report:
    file: str
    line: int | None
    name: str
    passed: bool
    misses: list[str]
    notes: list[str]
    simulated_seconds: float
    attempts: list[str]


@click.command()
@click.argument(
    "paths", metavar="[FILE]...", nargs=-1, type=click.Path(exists=True, path_type=Path)
)
@project_options
@click.option(
    "-k",
    "wanted",
    metavar="TEXT",
    default="",
    help="Run only the tests whose name contains this text.",
)
@json_option
def test(paths: tuple[Path, ...], options: LoadOptions, wanted: str, as_json: bool) -> None:
    """Test the plan with mocks and a simulated clock.

    FILE is a *.test.yaml or *.test.json file, or a folder to search for them. The default is the
    config's folder. Nothing really runs. The exit code is 1 if a test fails.
    """
    reports = []
    for project, player, case in list(_cases(paths, options, wanted)):
        reports.append(report := _play(project, player, case))
        if not as_json:
            _print(report)
    if not reports:
        named = f" whose name holds {wanted!r}" if wanted else ": write one in NAME.test.yaml"
        raise click.UsageError(f"found no test{named}")
    failed = sum(not report.passed for report in reports)
    if as_json:
        print_json(list(map(asdict, reports)))
    else:
        click.echo(f"{len(reports) - failed} passed, {failed} failed")
    if failed:
        sys.exit(EXIT_FAILED)


def _cases(
    paths: tuple[Path, ...], options: LoadOptions, wanted: str
) -> Iterator[tuple[Project, Player, Case]]:
    """Yield the tests. Unless options name the project, each file belongs to the nearest one."""
    named = options.config or options.plan

    @cache
    def load(folder: Path) -> tuple[Project, Player]:
        with contextlib.chdir(folder):
            project = read_files(options)
        return project, Player(project)

    for file in dict.fromkeys(find_test_files(paths or [Path(named or ".").parent])):
        project, player = load(Path.cwd() if named else project_folder_of(file))
        cases = read_cases(file, project)
        yield from (
            (project, player, case) for case in cases if wanted.lower() in case.name.lower()
        )


def _play(project: Project, player: Player, case: Case) -> _Report:
    done, mask, source = player.play(case), project.secrets.mask, case.place.source
    found = [mask(miss) for miss in misses(case, done)]
    attempts = [
        f"+{brief(one.at - case.starts_at)} {chain_id_of(one, project.chains)}"
        f"/{one.process_id} {one.status}" + (f": {one.reason}" if one.reason else "")
        for one in done.attempts[-_MAX_ATTEMPTS_SHOWN:]
    ]
    remarks = list(notes(case, done, project, has_failed=bool(found)))
    line, seconds = source.line_of(case.place.keys), round(done.seconds, 1)
    return _Report(source.name, line, case.name, not found, found, remarks, seconds, attempts)


def _print(report: _Report) -> None:
    verdict = click.style("ok  ", fg="green") if report.passed else click.style("FAIL", fg="red")
    took = f" ({brief(report.simulated_seconds)} simulated)" if report.simulated_seconds else ""
    click.echo(f"{verdict} {report.file}:{report.line}: {printable(report.name)}{took}")
    for miss in (*report.misses, *(f"note: {note}" for note in report.notes)):
        click.echo(f"       {printable(miss)}")
    for attempt in () if report.passed else report.attempts:
        click.secho(f"         {printable(attempt)}", dim=True)
