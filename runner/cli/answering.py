"""What `runner approve` and `runner reject` share."""

from typing import Any

import click

from runner.admin import approvals, history
from runner.admin.context import Context
from runner.cli.about import about_run
from runner.cli.operate import operate_on_run
from runner.plan.load import LoadOptions
from runner.sdk.api import RunInfo

note_option = click.option("--note", help="A note to keep with the run and in the audit trail.")
process_option = click.option(
    "--process", metavar="ID", help="The process to answer, if the run waits for several approvals."
)


def answer(options: LoadOptions, run: str, *, wait: bool, as_json: bool, **given: Any) -> None:
    async def action(context: Context) -> RunInfo:
        return await history.get_run(context, await approvals.answer(context, run, **given))

    operate_on_run(options, action, about=about_run(run), wait=wait, as_json=as_json)
