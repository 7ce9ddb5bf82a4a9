"""`runner circuits`."""

import click

from runner.admin.circuits import list_circuits, reset_circuit
from runner.cli.operate import operate
from runner.cli.options import project_options
from runner.cli.output import json_option, local_time, print_json, print_table
from runner.plan.load import LoadOptions

_COUNTS = ("failure_count", "timeout_count", "overtime_count")


@click.group(invoke_without_command=True, subcommand_metavar="[reset NAME]")
@project_options
@json_option
def circuits(options: LoadOptions, as_json: bool) -> None:
    """List the circuit breakers, or reset one."""
    listed = operate(options, list_circuits, needs_plan=False)
    if as_json:
        return print_json(listed)
    rows = (
        (
            one.name,
            one.state,
            *(f"{getattr(one, count)}/{one.settings[f'max_{count}']}" for count in _COUNTS),
            local_time(one.retry_at),
            one.last_error,
        )
        for one in listed
    )
    headings = "CIRCUIT", "STATE", "FAILURES", "TIMEOUTS", "OVERTIME", "NEXT TRIAL", "LAST ERROR"
    return print_table(headings, rows, if_empty="no circuits")


@circuits.command()
@click.argument("name")
@project_options
def reset(name: str, options: LoadOptions) -> None:
    """Close a circuit and clear its counts."""
    operate(options, lambda context: reset_circuit(context, name), needs_plan=False)
    click.echo(f"{name} is closed")
