"""`runner reject`."""

from typing import Any

import click

from runner.cli.answering import answer, note_option, process_option
from runner.cli.options import project_options, run_argument, wait_option
from runner.cli.output import json_option


@click.command()
@run_argument
@note_option
@process_option
@wait_option
@project_options
@json_option
def reject(**given: Any) -> None:
    """Reject a run that is waiting for approval. The approval process fails."""
    answer(approves=False, **given)
