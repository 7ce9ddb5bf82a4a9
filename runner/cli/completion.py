"""`runner completion`, and the completion of chain and run ids."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from runner.admin.context import Context


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script for shell completion.

    \b
    Examples:
      eval "$(runner completion bash)"      in ~/.bashrc
      runner completion fish | source
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    click.echo(completer(root, {}, "runner", "_RUNNER_COMPLETE").source())


def _completer(candidates: Callable[["Context"], Awaitable[list[str]]]) -> Callable[..., list[str]]:
    def complete(context: click.Context, _: click.Parameter, start: str) -> list[str]:
        from runner.cli.operator import operate
        from runner.cli.options import load_options

        for level in (context.find_root(), context):
            context.meta.update({key: value for key, value in level.params.items() if value})
        try:
            return [
                one for one in operate(load_options(context), candidates) if one.startswith(start)
            ]
        except Exception:  # a prompt is no place for an error
            return []

    return complete


async def _chain_ids(context: "Context") -> list[str]:
    return list(context.project.chains)


async def _run_ids(context: "Context") -> list[str]:
    from runner.admin.history import list_runs

    return [run["id"] for run in await list_runs(context, limit=100)]


complete_chain = _completer(_chain_ids)
chain_argument = click.argument("chain", shell_complete=complete_chain)
run_argument = click.argument("run", shell_complete=_completer(_run_ids))
