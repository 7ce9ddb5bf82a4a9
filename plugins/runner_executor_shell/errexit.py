"""Making a script stop at the first line that fails."""

import re
from functools import lru_cache
from itertools import pairwise

_ESCAPES_SET_E = re.compile(r"&&|!\s")
"""`set -e` goes on after `cd folder && make` has failed at `cd`, and after `! command`."""
_TEST = re.compile(r"\s*(\[\[?|test)\s")
"""`[ -e old ] && rm old` is an `if`, and no failure."""
_OPTS_OUT = re.compile(r"\bset\s+\+(\w*e|o\s+errexit)")
_SHEBANG = re.compile(r"#![ \t]*((?:\S*/env[ \t]+)?(?:\S*/)?(?:ba|da)?sh(?:[ \t]+-\w+)*)\s*")
_CHECK = "case $? in 0) ;; *) exit $? ;; esac; "


@lru_cache(maxsize=1024)
def with_errexit(script: str) -> str:
    """Return a script that exits with the code of its first line that fails.

    No line is added, so the shell's messages give the author's line numbers.
    """
    if not _ESCAPES_SET_E.search(script.rstrip().rpartition("\n")[0]) or _OPTS_OUT.search(script):
        return f"set -e; {script}"
    from runner_executor_shell.scanner import UnreadableError, scan  # most scripts never need it

    try:
        ends = scan(script)[0].line_ends
    except (UnreadableError, RecursionError):  # the shell will say what is wrong with it
        ends = []
    lines = (script[start:end] for start, end in pairwise([0, *ends]))
    checked = "".join(line + _CHECK * _needs_check(line) for line in lines)
    return f"set -e; {checked}{script[max(ends, default=0) :]}"


def _needs_check(line: str) -> bool:
    return bool(_ESCAPES_SET_E.search(line)) and not _TEST.match(line)


def shell_of(script: str) -> list[str] | None:
    """Return the shell that a script's `#!` line names. Raises `ValueError` for another program."""
    if not script.startswith("#!"):
        return None
    if found := _SHEBANG.fullmatch(script.partition("\n")[0]):
        return found[1].split()
    raise ValueError(
        "the #! line may name sh, bash or dash: put a script in another language in a file"
    )
