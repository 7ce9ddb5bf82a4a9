"""Starting the program of a simple `sh -c` command directly, as `make` does.

That saves the start of a shell, which costs as much as the rest of a step. It is done only where
`sh` is dash, whose ways are few and known, and only if nothing about the command is in doubt.
"""

import os
import re
import signal
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache

SHELL = "/bin/sh"

_PROGRAM = re.compile(r"(?:set -e; )?[ \t]*([A-Za-z0-9_+./-]+)(?=[ \t]|\Z)")
_PIECE = re.compile(
    r"""(?P<gap>[ \t]+) | ([A-Za-z0-9_@%+=:,./-]+) | '([^']*)' | "([^"$`\\]*)"
    | "\$\{(?P<name>RUNNER_VALUE_[0-9]+)\}\"""",
    re.VERBOSE,
)
_MAX_LINE = 4096
_NAME = re.compile(rb"(?!(?:IFS|OPTIND|PPID)\Z)[A-Za-z_][A-Za-z0-9_]*")
"""Of a variable that dash passes on as it is."""
_NOT_PROGRAMS = frozenset(
    """
    . alias bg break case cd chdir command continue do done echo elif else esac eval exec exit
    export false fc fg fi for getopts hash if in jobs kill local printf pwd read readonly return
    set shift test then times trap true type ulimit umask unalias unset until wait while
    """.split()  # noqa: SIM905
)


def passes_on(names: Iterable[bytes]) -> bool:
    """Whether the shell would give a program these variables unchanged."""
    return all(map(_NAME.fullmatch, names))


def words_of(argv: list[str], env: Mapping[bytes, bytes]) -> list[str] | None:
    """The program and arguments that a shell would start for `argv`, if that is all it would do."""
    if len(argv) != 3 or argv[:2] != [SHELL, "-c"] or len(argv[2]) > _MAX_LINE:
        return None
    words = _parse(argv[2])
    if words is None or not _is_plain_path(env.get(b"PATH", b"")) or _shell_waits() is None:
        return None
    return [
        "".join(os.fsdecode(env.get(one, b"")) if isinstance(one, bytes) else one for one in word)
        for word in words
    ]


@lru_cache(maxsize=1024)
def _parse(line: str) -> list[list[str | bytes]] | None:
    """The pieces of each word. A piece in bytes is the name of a variable."""
    program = _PROGRAM.match(line := line.rstrip(" \t\n"))
    # In the shell's place a program leads its group, and `setsid` would then not wait for its own.
    if not program or program[1] in _NOT_PROGRAMS or "setsid" in line:
        return None
    words: list[list[str | bytes]] = [[program[1]]]
    at = program.end()
    while piece := _PIECE.match(line, at):
        at = piece.end()
        if piece["gap"]:
            words.append([])
        else:
            words[-1].append(
                piece["name"].encode() if piece["name"] else piece[piece.lastindex or 0]
            )
    return words if at == len(line) else None


@lru_cache(maxsize=16)
def _is_plain_path(path: bytes) -> bool:
    return b"%" not in path and all(folder.startswith(b"/") for folder in path.split(b":"))


def working_folder(given: bytes) -> bytes:
    """The `PWD` that the shell sets, from the one that it is given."""
    try:
        if given.startswith(b"/") and os.path.samefile(given, "."):
            return given
    except OSError:
        pass
    return os.getcwdb()


def as_the_shell_reports(status: int) -> tuple[int, bytes]:
    """The shell's exit code, and what it prints, for the wait status of its program."""
    if not (os.WIFSIGNALED(status) and _shell_waits()):
        return os.waitstatus_to_exitcode(status), b""
    number = os.WTERMSIG(status)
    said = f"{signal.strsignal(number)}{' (core dumped)' * os.WCOREDUMP(status)}\n"
    return 128 + number, b"" if number in (signal.SIGINT, signal.SIGPIPE) else said.encode()


@cache
def _shell_waits() -> bool | None:
    """Whether this dash waits for its last program, or becomes it. None if `sh` is not dash."""
    if os.path.basename(os.path.realpath(SHELL)) != "dash":
        return None
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    pid = os.posix_spawn(SHELL, ["sh", "-c", f"{SHELL} -c 'kill -9 $$'"], {}, file_actions=quiet)
    return os.WIFEXITED(os.waitpid(pid, 0)[1])
