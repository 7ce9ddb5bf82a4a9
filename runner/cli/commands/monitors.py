"""`runner monitors`."""

from functools import partial

import click

from runner.admin.monitors import STATES, MonitorInfo, list_checks, list_monitors
from runner.cli.operate import operate
from runner.cli.options import complete_chain, limit_option, project_options
from runner.cli.output import json_option, local_time, print_json, print_table
from runner.plan.load import LoadOptions
from runner.sdk.api import CheckInfo
from runner.timing.durations import brief


@click.command()
@click.argument("monitor", required=False, shell_complete=complete_chain)
@click.option("--state", type=click.Choice(STATES), help="Only monitors in this state.")
@limit_option(None, "The most rows to list. [default: all monitors, or 20 checks]")
@project_options
@json_option
def monitors(
    monitor: str | None, state: str | None, limit: int | None, options: LoadOptions, as_json: bool
) -> None:
    """List the monitors, or the checks of one. To make one: `runner add ID --url URL`."""
    if monitor:
        checks = operate(options, partial(list_checks, monitor_id=monitor, limit=limit or 20))
        return print_json(checks) if as_json else _print_checks(checks)
    listed = operate(options, partial(list_monitors, state=state, limit=limit)).monitors
    return print_json(listed) if as_json else _print_monitors(listed)


def _print_checks(checks: list[CheckInfo]) -> None:
    rows = (
        (
            check.run_id,
            local_time(check.at),
            "up" if check.ok else "down",
            check.code,
            _latency(check.latency_ms),
            check.error or check.summary,
        )
        for check in checks
    )
    headings = "RUN", "WHEN", "STATE", "CODE", "LATENCY", "ERROR OR REPLY"
    print_table(headings, rows, if_empty="no checks yet")


def _print_monitors(listed: list[MonitorInfo]) -> None:
    rows = (
        (
            one.id,
            one.state,
            None if one.uptime is None else f"{one.uptime:.2%}",
            _latency(one.latency_ms),
            local_time(one.checked_at),
            one.endpoint,
            one.error,
        )
        for one in listed
    )
    headings = "MONITOR", "STATE", "UPTIME", "LATENCY", "CHECKED", "ENDPOINT", "ERROR"
    print_table(headings, rows, if_empty="no monitors")


def _latency(milliseconds: float | None) -> str:
    return "" if milliseconds is None else brief(milliseconds / 1000)
