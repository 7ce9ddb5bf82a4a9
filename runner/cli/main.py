"""The entry point. It imports next to nothing, since a command server may do the work."""

import sys

from runner.cli.warm.eligible import folder_to_ask


def main() -> None:
    """Run the `runner` command."""
    if folder := folder_to_ask(sys.argv[1:]):
        from runner.cli.warm.client import run_warm

        if (code := run_warm(folder)) is not None:
            sys.exit(code)
    from runner.cli.root import run

    run()
