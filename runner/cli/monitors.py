"""`runner monitors`."""

from functools import partial

import click

from runner.admin.monitors import STATES, list_checks, list_monitors
from runner.cli.completion import complete_chain
from runner.cli.operator import operate
from runner.cli.options import project_options
from runner.cli.output import json_option, local_time, print_json, print_table
from runner.expressions.values import Json
from runner.plan.load import LoadOptions
from runner.timing.durations import brief


def _latency(check: Json) -> str:
    return "" if check["latency_ms"] is None else brief(check["latency_ms"] / 1000)


@click.command()
@click.argument("monitor", required=False, shell_complete=complete_chain)
@click.option("--state", type=click.Choice(STATES), help="Only monitors in this state.")
@click.option("--limit", type=click.IntRange(1, 10**9), help="Default: all monitors, or 20 checks.")
@project_options
@json_option
def monitors(
    monitor: str | None, state: str | None, limit: int | None, options: LoadOptions, as_json: bool
) -> None:
    """List the monitors, or the checks of one. To make one: `runner add ID --url URL`."""
    if monitor:
        listed = operate(options, partial(list_checks, monitor_id=monitor, limit=limit or 20))
        headings: tuple[str, ...] = "RUN", "WHEN", "STATE", "CODE", "LATENCY", "ERROR OR REPLY"
        rows: Json = (
            (
                c["run_id"],
                local_time(c["at"]),
                "up" if c["ok"] else "down",
                c["code"],
                _latency(c),
                c["error"] or c["summary"],
            )
            for c in listed
        )
    else:
        listed = operate(options, partial(list_monitors, state=state, limit=limit))["monitors"]
        headings = "MONITOR", "STATE", "UPTIME", "LATENCY", "CHECKED", "ENDPOINT", "ERROR"
        rows = (
            (
                m["id"],
                m["state"],
                None if m["uptime"] is None else f"{m['uptime']:.2%}",
                _latency(m),
                local_time(m["checked_at"]),
                m["endpoint"],
                m["error"],
            )
            for m in listed
        )
    if as_json:
        print_json(listed)
    else:
        print_table(headings, rows, if_empty="no checks yet" if monitor else "no monitors")
