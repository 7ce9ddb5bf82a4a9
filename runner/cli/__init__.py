"""The `runner` command."""

from runner.cli.root import main

__all__ = ["main"]
