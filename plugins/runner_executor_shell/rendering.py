"""From evaluated parameters to what is run.

Outside values and secrets reach the shell in variables, so it never parses them. If the scanner
misjudges the quoting at some place, the value comes out garbled, but it does not run.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from runner.sdk import Json, Outside, Parameters, Piece, Text, authored, join, pieces, show
from runner.sdk.helpers.environment import encode, environment, passable
from runner_executor_shell.errexit import shell_of, with_errexit
from runner_executor_shell.marks import VARIABLE, mark

if TYPE_CHECKING:
    from runner_executor_shell.analysis import Analysis

_INSTEAD = 'give it in the "stdin" key'


@dataclass(frozen=True, slots=True)
class Invocation:
    """A command that is ready to run, with its environment and its input."""

    shown: str
    """The command line with its values in place, for people."""
    command: str | list[str]
    """A script for the shell, or a program and its arguments."""
    env: dict[str, str]
    stdin: bytes | None


def render(parameters: Parameters) -> Invocation:
    """Build the invocation for a process's parameters.

    Raises `ValueError` if an outside value could not stay data.
    """
    has_shell = "argv" not in parameters
    words = [parameters["command"]] if has_shell else parameters["argv"]
    words = [*words, *parameters.get("args", ())]
    line = words[0] if len(words) == 1 else join([p for word in words for p in (" ", word)][1:])
    env, stdin = parameters.get("env", {}), parameters.get("stdin")
    variables = environment(env, _INSTEAD) if env else {}
    named = {f"${name}": value for name, value in env.items() if isinstance(value, Text)}
    if isinstance(stdin, Text):
        named["<"] = stdin

    command: str | list[str]
    if not named and not isinstance(line, Text):
        command = line if has_shell else list(map(show, words))
    elif has_shell:
        values: list[Outside] = []
        command = _checked(_shape(line, values), values, named)
        variables |= {VARIABLE.format(at): one.verbatim for at, one in enumerate(values, 1)}
    else:
        values = []
        _checked(tuple(_shape(word, values) for word in words), values, named)
        command = ["".join(map(_verbatim, pieces(word))) for word in words]
    if isinstance(command, str) and parameters.get("errexit"):
        shell, command = shell_of(command), with_errexit(command)
        command = [*shell, "-c", command] if shell else command
    return Invocation(_shown(line), command, variables, None if stdin is None else encode(stdin))


def check_data(parameters: Parameters) -> None:
    """Raise `ValueError` if outside data or a secret stands where it cannot stay data."""
    for key in ("host", "port", "username", "privateKey", "agent", "known_hosts"):
        authored(parameters.get(key), f"the SSH {key}")
    render(parameters)


def _shown(line: Json) -> str:
    if not isinstance(line, Text):
        return show(line)
    return "".join("***" if _is_secret([piece]) else show(piece) for piece in line.pieces)


def _is_secret(parts: Iterable[Piece]) -> bool:
    """Return whether these pieces hold data, and all of it is secrets."""
    return {piece.is_secret for piece in parts if isinstance(piece, Outside)} == {True}


def _verbatim(piece: str | Outside) -> str:
    return piece.verbatim if isinstance(piece, Outside) else piece


def _shape(text: Json, values: list[Outside]) -> str:
    """The text with a mark for each outside value. Those are added to `values`."""
    parts = []
    for piece in pieces(text):
        if isinstance(piece, Outside):
            parts.append(mark(len(values)))
            passable(piece.verbatim, _INSTEAD)
            values.append(piece)
        elif "\0" in piece:
            raise ValueError("a command cannot hold a NUL byte")
        else:
            parts.append(piece)
    return "".join(parts)


def _checked(shape: str | tuple[str, ...], values: list[Outside], named: dict[str, Json]) -> str:
    script, rules = _analyse(shape, len(values))
    if rules:
        for source, value in (*enumerate(values), *named.items()):
            for rule in rules.get(str(source), ()):
                text = value.verbatim if isinstance(value, Outside) else show(value)
                rule.check(text, is_secret=_is_secret(pieces(value)))
    return script


@lru_cache(maxsize=1024)
def _analyse(shape: str | tuple[str, ...], value_count: int) -> "Analysis":
    from runner_executor_shell.analysis import analyse  # most plans never need it

    return analyse(shape, value_count)
