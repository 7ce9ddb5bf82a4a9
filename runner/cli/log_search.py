"""The part of `runner logs` that searches all runs."""

import sys
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Any

import click

from runner.admin.context import Context
from runner.admin.log_search import MAX_MATCHES, LogMatches, search_logs
from runner.app.terminal import printable
from runner.cli.operate import operate
from runner.cli.options import complete_chain
from runner.cli.output import EXIT_FAILED, json_option, print_json
from runner.plan.load import LoadOptions

_DEFAULT_LIMIT = 100
_OPTIONS = (
    click.option(
        "--grep", "text", metavar="TEXT", help="Search the logs of all runs for this text."
    ),
    click.option("-i", "--ignore-case", is_flag=True, help="With --grep: ignore case."),
    click.option(
        "--chain",
        metavar="ID",
        shell_complete=complete_chain,
        help="With --grep: search only this chain's runs.",
    ),
    click.option(
        "--since",
        metavar="TIME",
        help="With --grep: only lines since this date or time, or from the last 2h, 7d...",
    ),
    click.option(
        "--limit",
        type=click.IntRange(1, MAX_MATCHES),
        metavar="N",
        help=f"With --grep: the most lines to print.  [default: {_DEFAULT_LIMIT}]",
    ),
    json_option,
)


def search_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def print_matches(
    options: LoadOptions,
    *,
    text: str | None,
    ignore_case: bool,
    chain: str | None,
    since: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Print the lines that hold a text, the newest last. With none, exit with 1, as grep does."""
    if text is None:
        raise click.UsageError("name a RUN, or search all runs with --grep TEXT")

    async def search(context: Context) -> tuple[LogMatches, tzinfo]:
        most = limit or _DEFAULT_LIMIT
        found = await search_logs(
            context, text, chain_id=chain, since=since, ignore_case=ignore_case, limit=most
        )
        return found, context.project.zone

    found, zone = operate(options, search, needs_plan=False)
    if as_json:
        print_json(found)
    else:
        for one in reversed(found.matches):
            # The chain of a loop's item is named after its process already.
            source = f"{one.chain.removesuffix(f'/{one.process}')}/{one.process}"
            at = datetime.fromisoformat(one.at).astimezone(zone).isoformat(" ", "seconds")
            click.echo(printable(f"{at} {source} {one.run_id} | {one.line}"))
        if found.has_more:
            click.echo("there are older matches: raise --limit, or narrow the search", err=True)
    if not found.matches:
        sys.exit(EXIT_FAILED)
