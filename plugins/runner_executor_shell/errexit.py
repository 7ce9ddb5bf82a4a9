"""Making a script stop at the first line that fails."""

import re
from functools import lru_cache
from itertools import pairwise

_ESCAPES_SET_E = re.compile(r"&&|!\s")
"""`set -e` goes on after `cd folder && make` has failed at `cd`, and after `! command`."""
_CHECK = "case $? in 0) ;; *) exit $? ;; esac; "


@lru_cache(maxsize=1024)
def with_errexit(script: str) -> str:
    """Return a script that exits with the code of its first line that fails.

    No line is added, so the shell's messages give the author's line numbers.
    """
    if not _ESCAPES_SET_E.search(script.rstrip().rpartition("\n")[0]):
        return f"set -e; {script}"
    from runner_executor_shell.scanner import UnreadableError, scan  # most scripts never need it

    try:
        ends = scan(script)[0].line_ends
    except (UnreadableError, RecursionError):  # the shell will say what is wrong with it
        ends = []
    lines = (script[start:end] for start, end in pairwise([0, *ends]))
    checked = "".join(line + _CHECK * bool(_ESCAPES_SET_E.search(line)) for line in lines)
    return f"set -e; {checked}{script[max(ends, default=0) :]}"
