"""What to send a waiting `sh -s`, so that it does all that `sh -c` would do with a script.

The shell gets one compound command, and so runs none of it unless it can read all of it. It sends
`BEGUN` just before the script. If it ends without that, the script can still start the plain way.
`eval` and `.` would be simpler, but they put their names in the shell's messages.
"""

import os
import re

from runner.keeper.spawn import Program

BEGUN = b"\n"
BEGUN_ON = 3
"""Not standard output: a script that read `BEGUN` back from there would be run again."""
_LINE = (
    b"%b && set +s && trap - INT"  # only without -s does dash put off a SIGINT while it waits
    b" && exec </dev/null && echo >&3 && exec 3>&- || exit; case x in x) %b\nesac; "
    b"{ exit; } 2>&-\n"  # or it would go on to run what the script has made its input
)
_MAX_BYTES = 4096
"""What an empty pipe is sure to take at once."""
_LEAVES_WRAPPER = re.compile(rb"esac|;[;&]|\\\Z|\0")
_MAY_BE_BAD_DESCRIPTOR = re.compile(rb"[<>]&(?![0-9-](?:[ \t\n;&|)]|\Z))")
"""Its error gives the line that the shell has read up to, and a spare has read them all."""
_MAY_BREAK_EXIT = re.compile(rb"ulimit")
"""The wrapper's `exit` needs a descriptor above 9."""
_MAY_SET_ALIAS = re.compile(rb"alias|eval|(?<![\w./*-])\.(?![\w./])")
"""An alias changes how `sh -c` reads the later lines."""
_PLAIN_NAME = re.compile(
    rb"(?!(?:IFS|OPTIND|PPID|PWD|OLDPWD|LINENO|PS\d|_|LANG)\Z|LC_|LD_|GLIBC_|MALLOC_)[A-Za-z_]\w*"
)
"""Of a variable that means the same whether the shell starts with it or sets it."""


def line_for(program: Program, shell: str) -> bytes | None:
    """The text for a shell that has only the inherited variables. None if no text is the same."""
    argv = program.argv
    if len(argv) != 3 or argv[0] != shell or argv[1] != "-c":
        return None
    script = os.fsencode(argv[2])
    if not _can_be_wrapped(script):
        return None
    variables = program.own.copy()
    if program.cwd is None:
        enter = b'[ "$PWD" -ef . ]'  # the folder may have been moved while the shell waited
    else:
        folder = variables.pop(b"PWD", b"")
        if not folder.startswith(b"/"):
            return None
        enter = _entering(os.fsencode(program.cwd), folder, program.inherited.get(b"OLDPWD"))
    if not all(map(_PLAIN_NAME.fullmatch, variables)):
        return None
    exports = b"".join([b" && export %b=%b" % (k, _quoted(v)) for k, v in variables.items()])
    prelude = enter + exports
    if b"\n" in prelude or b"\0" in prelude:  # the script must begin on line 1
        return None
    line = _LINE % (prelude, script)
    return line if len(line) <= _MAX_BYTES else None


def _can_be_wrapped(script: bytes) -> bool:
    joined = script.replace(b"\\\n", b"")
    if script.startswith((b"-", b"+")) or _LEAVES_WRAPPER.search(joined):
        return False
    if _MAY_BE_BAD_DESCRIPTOR.search(joined) or _MAY_BREAK_EXIT.search(joined):
        return False
    return b"\n" not in script.rstrip() or not _MAY_SET_ALIAS.search(joined)


def _entering(cwd: bytes, absolute: bytes, old: bytes | None) -> bytes:
    """Commands that enter a folder by its absolute name, and leave no trace in `OLDPWD`."""
    restore = b"unset OLDPWD" if old is None else b"OLDPWD=" + _quoted(old)
    folder = _quoted(absolute)
    return b"[ %b -ef %b ] && cd %b && %b" % (folder, _quoted(cwd), folder, restore)


def _quoted(text: bytes) -> bytes:
    return b"'%b'" % text.replace(b"'", b"'\\''")
