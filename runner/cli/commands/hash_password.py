"""`runner hash-password`."""

import sys

import click

from runner.plan.values import passwords


@click.command("hash-password")
def hash_password() -> None:
    """Print a hash to use as a password in general.api.users.

    It asks for the password, or reads one line from a pipe.

    \b
      runner hash-password
      printenv ADMIN_PASSWORD | runner hash-password
    """
    if sys.stdin.isatty():
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        password = sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    if not password.strip():
        raise click.UsageError("the password is empty")
    click.echo(passwords.hash_password(password))
