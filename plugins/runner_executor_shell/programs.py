"""The programs that run other programs, and how they take their arguments."""

from dataclasses import dataclass

from runner_executor_shell.marks import is_literal
from runner_executor_shell.options import Syntax


@dataclass(frozen=True, slots=True)
class Wrapper(Syntax):
    """The syntax of a program that runs the command after its options and `operands`."""

    operands: int = 0
    assigns: str = ""
    """Options whose value is `NAME=value`."""
    inert: str = ""
    """Options with which it runs nothing."""


def program_name(word: str) -> str | None:
    """Return the usual name of the program that a word runs.

    `python` for `$VENV/bin/python3.12`. None if it is not known before the command runs.
    """
    name = word.rpartition("/")[2]
    if not is_literal(name):
        return None
    name = name.rstrip("0123456789.") or name
    return _OTHER_NAMES.get(name, name)


_OTHER_NAMES = {
    **dict.fromkeys(["ash", "dash", "yash", "csh", "tcsh", "fish"], "sh"),
    **dict.fromkeys(["zsh", "ksh", "mksh", "rbash"], "bash"),
    **dict.fromkeys(["gawk", "mawk", "nawk"], "awk"),
    **dict.fromkeys(["podman", "nerdctl", "docker-compose"], "docker"),
    **dict.fromkeys(["typeset", "local", "export", "readonly"], "declare"),
    "gsed": "sed",
    "gtimeout": "timeout",
    "gxargs": "xargs",
    "gfind": "find",
    "genv": "env",
    "pypy": "python",
    "nodejs": "node",
    "mariadb": "mysql",
    "oc": "kubectl",
    "runuser": "su",
    "source": ".",
    "[": "test",
    "select": "for",
    "readarray": "mapfile",
    "batch": "at",
}

SHELL = Syntax(valued="o O", loads="rcfile init-file")
SSH = Syntax(valued="B b c D E e F I i J L l m O o P p Q R S W w")
SCP = Syntax(valued="P", loads="e F J S rsh rsync-path", permutes=True)
SU = Syntax(
    valued="g G u w group supp-group user",
    code="c command session-command",
    loads="s shell",
    permutes=True,
)
XARGS = Wrapper(
    valued="a d E I J L n P R S s arg-file delimiter max-args max-procs max-chars",
    attached="e i l",
)
CONTAINER = Wrapper(
    flags="d i t T P q rm init detach tty interactive privileged read-only no-deps no-TTY quiet "
    "build service-ports remove-orphans publish-all",
    loads="entrypoint",
    assigns="e env",
    operands=1,
)
PROJECT_RUN = Wrapper(valued="n p name prefix project directory env-file extra group", loads="with")
"""What follows `run` or `exec` in `PROJECT_TOOLS`."""
PROJECT_TOOLS = {"uv", "poetry", "pipenv", "pdm", "pipx", "conda", "micromamba", "bundle"}

WRAPPERS = {
    **dict.fromkeys(
        ["builtin", "busybox", "chronic", "coproc", "nohup", "setsid", "unbuffer"],
        Wrapper(),
    ),
    **dict.fromkeys(["chrt", "taskset", "gosu", "su-exec", "setuidgid"], Wrapper(operands=1)),
    **dict.fromkeys(["npx", "uvx"], Wrapper(code="c call", loads="p package from with")),
    "caffeinate": Wrapper(valued="t w"),
    "chroot": Wrapper(valued="userspec groups", operands=1),
    "command": Wrapper(inert="v V"),
    "doas": Wrapper(valued="u C"),
    "env": Wrapper(valued="a u C P argv0 unset chdir", code="S split-string"),
    "exec": Wrapper(valued="a"),
    "flock": Wrapper(valued="w E wait timeout conflict-exit-code", code="c command", operands=1),
    "ionice": Wrapper(valued="c n class classdata"),
    "nice": Wrapper(valued="n adjustment"),
    "nsenter": Wrapper(valued="t S G target setuid setgid"),
    "script": Wrapper(code="c command", operands=1, permutes=True),
    "sshpass": Wrapper(valued="d f p P"),
    "stdbuf": Wrapper(valued="i o e input output error"),
    "strace": Wrapper(valued="a b e E I O p P s S u", loads="o"),
    "sudo": Wrapper(valued="C D g h p R r T t U u chdir chroot group host prompt role type user"),
    "systemd-run": Wrapper(
        valued="u E M unit setenv uid gid slice", loads="p property", assigns="E setenv"
    ),
    "time": Wrapper(valued="f o format output"),
    "timeout": Wrapper(valued="k s kill-after signal", operands=1),
    "unshare": Wrapper(valued="R w S G root wd setuid setgid"),
    "watch": Wrapper(valued="n interval"),
}

OPAQUE = {"alias", "bind", "compgen", "complete", "enable", "expect", "fc", "parallel"}
