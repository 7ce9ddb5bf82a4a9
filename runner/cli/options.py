"""The options and arguments that several commands share, and their shell completion."""

import contextlib
import functools
import json
import os
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from datetime import tzinfo

    from runner.admin.context import Context
    from runner.plan.load import LoadOptions

_FILE = click.Path(dir_okay=False, readable=False)
_OPTIONS = {
    "config": click.option(
        "-c",
        "--config",
        type=_FILE,
        multiple=True,
        help="File or URL. A second one is merged into the first.  [default: config.json or .yaml]",
    ),
    "plan": click.option(
        "-p",
        "--plan",
        type=_FILE,
        help="File or URL.  [default: plan.json or .yaml, beside the config]",
    ),
    "env_file": click.option(
        "--env-file",
        type=click.Path(exists=True, dir_okay=False),
        help="Variables to add to the environment.  [default: .env]",
    ),
    "config_user": click.option(
        "--config_user", help="The user for a config or plan URL (Basic auth)."
    ),
    "config_password": click.option(
        "--config_password",
        envvar="RUNNER_CONFIG_PASSWORD",
        help="The password for a config or plan URL.",
    ),
}


def project_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that name a project, as `options`. They may precede the command's name."""

    @functools.wraps(command)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        ctx = click.get_current_context()
        _note_options(ctx, {name: keywords.pop(name) for name in _OPTIONS})
        if ctx.invoked_subcommand:
            return None
        return command(*arguments, options=load_options(ctx), **keywords)

    for option in reversed(_OPTIONS.values()):
        wrapper = option(wrapper)
    return wrapper


def _note_options(ctx: click.Context, given: dict[str, Any]) -> None:
    configs = (*ctx.meta.get("config", ()), *(given.get("config") or ()))
    ctx.meta.update({name: value for name, value in given.items() if value is not None})
    ctx.meta["config"] = configs


def _assignments(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    if any("=" not in one for one in given):
        raise click.BadParameter("expected NAME=VALUE")
    values: dict[str, list[str]] = {}
    for name, _equals, value in (one.partition("=") for one in given):
        values.setdefault(name, []).append(value)
    return {name: listed if len(listed) > 1 else listed[0] for name, listed in values.items()}


set_option = click.option(
    "--set",
    "assigned",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_assignments,
    help="The value of a parameter, or a custom value. A name given twice makes a list.",
)
wait_option = click.option("--wait", is_flag=True, help="Wait for the run to end.")


def console_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--log-format` and `--verbose`."""
    verbose = click.option("--verbose", is_flag=True, help="Also show each process start and end.")
    log_format = click.option(
        "--log-format",
        type=click.Choice(["text", "json"]),
        default="text",
        envvar="RUNNER_LOG_FORMAT",
        help="The format of the daemon's log lines.",
    )
    return log_format(verbose(command))


def load_options(ctx: click.Context) -> "LoadOptions":
    """Return the project options that were given, and load the file of variables."""
    from runner.plan.load import LoadOptions

    given = ctx.meta
    # Not click's `envvar`, which would split a URL at its colons.
    config, *overlays = given.get("config") or [os.environ.get("RUNNER_CONFIG") or None]
    plan = given.get("plan") or os.environ.get("RUNNER_PLAN") or None
    _load_env_file(given.get("env_file", ".env"))
    user = given.get("config_user")
    credentials = (user, given.get("config_password", "")) if user else None
    return LoadOptions(config, plan, credentials, tuple(overlays))


def _load_env_file(path: str) -> None:
    if os.path.exists(path) and not os.path.isdir(path):
        from dotenv import load_dotenv

        try:
            # As in Runnerty, `$` in a value is plain text.
            load_dotenv(path, interpolate=False, encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise click.UsageError(f"cannot read {path} as UTF-8 text: {error}") from None


class JsonText(click.ParamType[Any]):
    """An option's value that is JSON of one of the given types."""

    name = "JSON"

    def __init__(self, *kinds: type) -> None:
        self._kinds = kinds

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from runner.expressions.data import parse_json

        try:
            parsed = parse_json(value)
        except ValueError as error:
            self.fail(f"not valid JSON: {error}")
        if not isinstance(parsed, self._kinds):
            self.fail(f"expected {' or '.join(json.dumps(kind()) for kind in self._kinds)}")
        return parsed


class Duration(click.ParamType[str]):
    """An option's value that is a duration with a unit. It is passed on as written."""

    name = "DURATION"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from runner.timing.durations import parse_duration

        try:
            seconds = parse_duration(value)
        except ValueError as error:
            self.fail(str(error))
        # A plan would read it as milliseconds, which is never what was typed here.
        if seconds and not value[-1].isalpha():
            self.fail(f"{value} needs a unit, such as {value}s")
        return str(value)


def comma_separated(_: click.Context, __: click.Parameter, value: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, (value or "").split(",")))))


def read_time(option: str, written: str, zone: "tzinfo") -> float:
    """Return the instant that `--from` or `--to` names."""
    from runner.timing.instants import parse_instant

    try:
        return parse_instant(written, zone)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=option) from None


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    """Report an `InvalidError` as a mistake in the arguments, with the command's usage."""
    from runner.sdk.errors import InvalidError

    try:
        yield
    except InvalidError as error:
        raise click.UsageError(str(error)) from None


# Chain and run ids, which the shell completes


def _completer(
    candidates: Callable[["Context"], Awaitable[list[str]]], *, needs_chains: bool
) -> Callable[..., list[str]]:
    def complete(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
        from runner.cli.about import about_chains
        from runner.cli.operate import operate

        for level in (ctx.find_root(), ctx):
            _note_options(ctx, level.params)
        about = None if needs_chains else about_chains()
        try:
            found = operate(load_options(ctx), candidates, about=about)
            return [one for one in found if one.startswith(start)]
        except Exception:  # a prompt is no place for an error
            return []

    return complete


async def _chain_ids(context: "Context") -> list[str]:
    return list(context.project.chains)


async def _run_ids(context: "Context") -> list[str]:
    from runner.admin.history import list_runs

    return [run.id for run in await list_runs(context, limit=100)]


complete_chain = _completer(_chain_ids, needs_chains=True)
chain_argument = click.argument("chain", shell_complete=complete_chain)
complete_run = _completer(_run_ids, needs_chains=False)
run_argument = click.argument("run", shell_complete=complete_run)


def limit_option(default: int | None, help_text: str) -> Callable[..., Any]:
    """Add `--limit` to a command that lists things."""
    return click.option(
        "--limit", type=click.IntRange(1, 10**9), default=default, show_default=True, help=help_text
    )
