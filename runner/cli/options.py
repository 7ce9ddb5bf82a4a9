"""The options that say which project a command is about."""

import functools
import json
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from runner.plan.load import LoadOptions

_FILE = click.Path(dir_okay=False, readable=False)
_OPTIONS = {
    "config": click.option(
        "-c",
        "--config",
        type=_FILE,
        envvar="RUNNER_CONFIG",
        help="File or URL.  [default: config.json]",
    ),
    "plan": click.option(
        "-p",
        "--plan",
        type=_FILE,
        envvar="RUNNER_PLAN",
        help="File or URL.  [default: plan.json beside the config]",
    ),
    "env_file": click.option(
        "--env-file",
        type=click.Path(exists=True, dir_okay=False),
        help="Variables to add to the environment.  [default: .env]",
    ),
    "config_user": click.option("--config_user", help="Basic auth for a config or plan URL."),
    "config_password": click.option(
        "--config_password", envvar="RUNNER_CONFIG_PASSWORD", help="Its password."
    ),
}


def project_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and pass them as `options`. They may also precede the command's name."""

    @functools.wraps(command)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        context = click.get_current_context()
        given = {name: keywords.pop(name) for name in _OPTIONS}
        context.meta.update({name: value for name, value in given.items() if value is not None})
        if context.invoked_subcommand:
            return None
        return command(*arguments, options=load_options(context), **keywords)

    for option in reversed(_OPTIONS.values()):
        wrapper = option(wrapper)
    return wrapper


def console_options(command: Callable[..., Any]) -> Callable[..., Any]:
    verbose = click.option("--verbose", is_flag=True, help="Also show each process start and end.")
    log_format = click.option(
        "--log-format",
        type=click.Choice(["text", "json"]),
        default="text",
        envvar="RUNNER_LOG_FORMAT",
        help="How the console is written.",
    )
    return log_format(verbose(command))


def load_options(context: click.Context) -> "LoadOptions":
    from runner.plan.load import LoadOptions

    given = context.meta
    _load_env_file(given.get("env_file", ".env"))
    user = given.get("config_user")
    credentials = (user, given.get("config_password", "")) if user else None
    return LoadOptions(given.get("config"), given.get("plan"), credentials)


def _load_env_file(path: str) -> None:
    if os.path.exists(path) and not os.path.isdir(path):
        from dotenv import load_dotenv

        try:
            # As in Runnerty, `$` in a value is plain text.
            load_dotenv(path, interpolate=False, encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise click.UsageError(f"cannot read {path} as UTF-8 text: {error}") from None


class JsonText(click.ParamType[Any]):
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
