"""The shell text that is sent to another machine."""

import os
import re
import shlex
from itertools import takewhile
from pathlib import PurePosixPath

from runner.sdk import Piece, is_outside, join, pieces, show
from runner.sdk.helpers.environment import encode
from runner.sdk.helpers.process import KILL_AFTER
from runner_executor_shell.rendering import Invocation

GROUP_LINE = re.compile(rb"RUNNER_GROUP=([1-9][0-9]+|[2-9])\n")
"""Never 1: a signal to -1 goes to every process."""

_REPORT_GROUP = "echo RUNNER_GROUP=$$ >&2"
_PRELUDE = "RUNNER_NEWLINE='\n'; IFS= read -r RUNNER_SETUP && eval \"$RUNNER_SETUP\" || exit 126; "
"""Takes the assignments from the first line of input. On the command line they would show in `ps`,
and a login shell with other rules for quotes could run them."""


def remote_command(
    invocation: Invocation, folder: str | None, *, reports_group: bool
) -> tuple[str, bytes]:
    """The command, and the line of input that sets it up.

    A command that needs no such line is sent as written, since the server may have no shell.
    One that has it also prints `GROUP_LINE`.
    """
    steps, command = [], invocation.command
    for name, value in invocation.env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"env: a shell cannot set a variable named {name!r}")
        steps.append(f"export {name}={_quoted(value)}")
    if folder:
        steps.append(f"cd -- {_quoted(show(_confined(folder)))}")
    if isinstance(command, list):
        steps.append(f"set -- {' '.join(map(_quoted, command))}")
        command = 'exec "$@"'
    if not steps and not reports_group:
        return command, b""
    return _PRELUDE + command, encode(" && ".join([*steps, _REPORT_GROUP]) + "\n")


def ending_command(group: int) -> str:
    """Return the shell text that ends a process group.

    SIGTERM, then SIGKILL for what outlasts it. It finishes even if the connection closes.
    """
    return (
        f"exec 2>/dev/null; kill -s TERM -- -{group}; kill -s CONT -- -{group}; n=0; "
        f"while kill -s 0 -- -{group}; do "
        f"if [ $((n += 1)) -gt {round(KILL_AFTER * 10)} ]; then kill -s KILL -- -{group}; break; "
        "fi; sleep 0.1; done"
    )


def _quoted(text: str) -> str:
    return shlex.quote(text).replace("\n", "'\"$RUNNER_NEWLINE\"'")


def _is_authors(piece: Piece) -> bool:
    return not is_outside(piece)


def _confined(folder: str) -> str:
    """Return the folder, or raise if outside data takes it out of the author's.

    The other machine's links cannot be seen from here, so this goes by the spelling.
    """
    if is_outside(folder):
        written = os.path.dirname(show(join(takewhile(_is_authors, pieces(folder)))))
        rest = PurePosixPath(folder[len(written) :])
        if ".." in rest.parts or (not written and (rest.is_absolute() or folder == "-")):
            raise ValueError(f"a value from outside takes cwd out of the folder {written or '.'!r}")
    return folder
