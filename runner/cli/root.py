"""`runner` itself, with Runnerty's flags, and the table of its commands."""

import gc
import importlib
import keyword
import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from runner import __version__
from runner.app.collector import without_collection
from runner.cli.options import JsonText, comma_separated, console_options, project_options

if TYPE_CHECKING:
    from runner.plan.load import LoadOptions

COMMANDS = (
    *("validate", "test", "render", "diff", "new", "schema", "plugins", "forecast"),
    *("import", "migrate-cron"),
    *("chains", "runs", "show", "why", "logs", "nodes", "pools"),
    *("start", "kill", "resume", "rerun", "pause", "unpause", "backfill", "prune"),
    *("approve", "reject", "audit"),
    *("add", "update", "remove", "export", "monitors", "circuits"),
    *("link", "hash-password", "completion", "restart", "worker", "migrate"),
)
"""In the order of `--help`. Each is the function of its name in the module of its name."""
_ALIASES = {"mc": "migrate-cron"}


def command_named(name: str) -> click.Command:
    with without_collection():
        module = importlib.import_module(f"runner.cli.commands.{_identifier(name)}")
    command: click.Command = getattr(module, _identifier(name))
    return command


def _docstring_of(name: str) -> str | None:
    """Read a command's help from its source, as importing every command takes ten times as long."""
    import ast

    function = _identifier(name)
    with open(os.path.join(os.path.dirname(__file__), "commands", f"{function}.py"), "rb") as file:
        defined = (one for one in ast.parse(file.read()).body if isinstance(one, ast.FunctionDef))
    return next(ast.get_docstring(one) for one in defined if one.name == function)


def _identifier(name: str) -> str:
    return name.replace("-", "_") + "_" * keyword.iskeyword(name)


class _Commands(click.Group):
    """A group that imports a command's module only when the command is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = _ALIASES.get(cmd_name, cmd_name)
        return command_named(name) if name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        outlines = [click.Command(name, help=_docstring_of(name)) for name in COMMANDS]
        room = formatter.width - 6 - max(map(len, COMMANDS))
        with formatter.section("Commands"):
            formatter.write_dl([(str(one.name), one.get_short_help_str(room)) for one in outlines])

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in (*COMMANDS, *_ALIASES) and not ctx.resilient_parsing:
            from runner.plan.problems import unknown

            if args[0] == "run":  # which is spelt like `runs`, and means something else
                ctx.fail(
                    "unknown command 'run': use `start CHAIN`, or `-f CHAIN --end` with no daemon"
                )
            ctx.fail(unknown("command", args[0], COMMANDS))
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND [ARGS]...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@project_options
@click.option("--ui", is_flag=True, help="Serve the web UI and the admin API.")
@click.option(
    "-f",
    "--force_chain_exec",
    "forced",
    metavar="A,B",
    callback=comma_separated,
    help="Run these chains now. No trigger fires.",
)
@click.option("--end", is_flag=True, help="With -f: exit when they have finished.")
@click.option(
    "-fd",
    "--force_chain_dependents",
    "chain_dependents",
    is_flag=True,
    help="With -f: also run dependent, child and iterable chains.",
)
@click.option(
    "-fp",
    "--force_process",
    "process",
    metavar="ID",
    help="With one -f chain: run only this process.",
)
@click.option(
    "-fpd",
    "--force_process_dependents",
    "process_dependents",
    is_flag=True,
    help="With -fp: also run the processes that depend on it.",
)
@click.option(
    "--custom_values",
    type=JsonText(dict),
    help="With -f: values that override the chain's custom_values.",
)
@click.option(
    "--input_values", type=JsonText(list, dict), help="With -f: the items for the chain's input."
)
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    metavar="A,B",
    callback=comma_separated,
    help="Load only these namespaces.",
)
@click.option(
    "-en",
    "--exclude_namespace",
    "excluded",
    metavar="A,B",
    callback=comma_separated,
    help="Leave these namespaces out.",
)
@console_options
@click.version_option(__version__, "-v", "--version", message="%(version)s")
def runner(
    options: "LoadOptions",
    ui: bool,
    forced: tuple[str, ...],
    end: bool,
    namespaces: tuple[str, ...],
    excluded: tuple[str, ...],
    log_format: str,
    verbose: bool,
    **manual_run: Any,
) -> None:
    """Run chains of processes when a schedule fires, a file arrives or a request comes in.

    With no command, runner is the daemon.

    \b
    Examples:
      runner new demo                  write a small project to start from
      runner -c config.json --ui       serve it, with the web UI
      runner -f BACKUP --end           run one chain and exit
      runner runs BACKUP               see what ran or was skipped
    """
    with without_collection():
        from runner.app.process import ConsoleOptions
        from runner.engine.firings import ManualRun

    if not forced and (end or any(value not in (None, False) for value in manual_run.values())):
        raise click.UsageError("these options need -f CHAIN")
    if manual_run["process"] and len(forced) > 1:
        raise click.UsageError("-fp needs exactly one -f chain")
    if manual_run["process_dependents"] and not manual_run["process"]:
        raise click.UsageError("-fpd needs -fp PROCESS")
    options = replace(
        options,
        namespaces=namespaces,
        excluded_namespaces=excluded,
        listens=not end,
        with_api=ui and not end,
        tolerates_broken_plugins=True,
    )
    console, asked = ConsoleOptions(log_format == "json", verbose), ManualRun(**manual_run)
    if end:
        from runner.app.one_shot import run_once
        from runner.cli.output import EXIT_FAILED

        sys.exit(0 if run_once(options, console, forced, asked) else EXIT_FAILED)
    from runner.app.daemon import run_daemon

    run_daemon(options, console, forced, asked)


def run() -> None:
    """Run the command line in this process."""
    gc.set_threshold(50_000)  # at the default 700, imports alone set off hundreds of collections
    try:
        runner(prog_name="runner")
    except Exception as error:
        sys.exit(_explain(error))


def _explain(error: Exception) -> int:
    """Print an error that is the user's to fix, and return the exit code. Raise any other again."""
    from runner.admin.editing import InvalidEditError
    from runner.cli.output import EXIT_BAD_INPUT, EXIT_FAILED
    from runner.plan.problems import PlanError
    from runner.sdk.errors import AdminError, ConflictError
    from runner.store.db.connect import StoreError

    if isinstance(error, PlanError | InvalidEditError):
        click.echo(error, err=True)
        # A service manager gives up on bad input, but must try again if only a server was down.
        is_temporary = isinstance(error, PlanError) and error.is_temporary
        return EXIT_FAILED if is_temporary else EXIT_BAD_INPUT
    if isinstance(error, StoreError | AdminError):
        click.echo(f"error: {error}", err=True)
        return EXIT_FAILED if isinstance(error, StoreError | ConflictError) else EXIT_BAD_INPUT
    if isinstance(error, OSError) and error.filename:
        click.echo(f"error: {error.filename}: {error.strerror}", err=True)
        return EXIT_FAILED
    raise error
