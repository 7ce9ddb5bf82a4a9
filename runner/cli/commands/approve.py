"""`runner approve`."""

from typing import Any

import click

from runner.cli.answering import answer, note_option, process_option
from runner.cli.options import project_options, run_argument, set_option, wait_option
from runner.cli.output import json_option


@click.command()
@run_argument
@set_option
@note_option
@process_option
@wait_option
@project_options
@json_option
def approve(assigned: dict[str, str], **given: Any) -> None:
    """Approve a run that is waiting for approval. `runner show RUN` shows the question.

    \b
    Example:
      runner approve 3fa9 --set amount=500 --note "checked against the ledger"
    """
    answer(approves=True, values=assigned, **given)
