"""Errors that are the user's to mend get a message and an exit code, not a traceback."""

import click

from runner.admin.editing import InvalidEditError
from runner.cli.main import EXIT_BAD_INPUT, EXIT_FAILED
from runner.plan.problems import PlanError
from runner.sdk.errors import AdminError, ConflictError
from runner.store.db.connect import StoreError


def explain(error: Exception) -> int:
    """Print the error and return the exit code. One that is not expected is raised again."""
    if isinstance(error, PlanError):
        click.echo(error, err=True)
        return EXIT_BAD_INPUT
    if isinstance(error, InvalidEditError):
        click.echo(error, err=True)
        return EXIT_BAD_INPUT
    if isinstance(error, StoreError | AdminError):
        click.echo(f"error: {error}", err=True)
        return EXIT_FAILED if isinstance(error, StoreError | ConflictError) else EXIT_BAD_INPUT
    raise error
