"""The programs that run other programs, and how they take their arguments."""

import re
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


@dataclass(frozen=True, slots=True)
class Tool(Syntax):
    """The syntax of a program that runs no command of its operands, but has options that do."""

    settings: str = ""
    """Those of `valued` whose value is `name=value`, where a setting can name a command."""
    harmless: str = r"(?!)"
    """Matches the start of the settings that cannot."""
    expands: str = ""
    """If it expands its operands as code: how to hand it a value as data."""
    subcommand: "Tool | None" = None
    """The syntax of what follows its first operand."""


def prints_number(words: list[str]) -> bool:
    """Return whether a command is known to print only a number, whatever it reads."""
    return _COUNTERS.fullmatch("\n".join(words)) is not None


_COUNTERS = re.compile(
    r"wc(\n-[lwcm])+|nproc|id\n-[ug]|date(\n-u)?\n\+(%-?[sYymdHMSNjuwVG])+|grep\n-c\n[\w ^.*]+"
)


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
    **dict.fromkeys(["gtar", "bsdtar"], "tar"),
    "gmake": "make",
    "gsplit": "split",
    "gsort": "sort",
    "ansible-playbook": "ansible",
    "duckdb": "sqlite",
    "mongo": "mongosh",
    "R": "Rscript",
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

_IN_RECIPE = """put it in "env", and write it in the recipe as a shell variable: "$$NAME\""""
TOOLS = {
    "ansible": Tool(
        valued="l t u limit tags user",
        loads="a i m M args inventory module-name module-path ssh-common-args ssh-extra-args",
        expands="write it to a file, and read that with lookup('file')",
        permutes=True,
    ),
    "git": Tool(
        valued="c C git-dir work-tree namespace",
        settings="c",
        harmless=r"(?i)(user|author|committer|http)\.",
        loads="config-env exec-path",
        subcommand=Tool(
            valued="b B c C F m n S author branch date file grep message",
            code="exec upload-pack receive-pack extcmd tree-filter index-filter msg-filter",
            loads="config template open-files-in-pager",
            permutes=True,
        ),
    ),
    "just": Tool(loads="c f command justfile shell", expands=_IN_RECIPE.replace("$$", "$")),
    "make": Tool(loads="E f I eval file makefile include-dir", expands=_IN_RECIPE, permutes=True),
    "rg": Tool(valued="e g r regexp glob replace", loads="pre hostname-bin", permutes=True),
    "sort": Tool(valued="k o S t T", loads="compress-program", permutes=True),
    "split": Tool(valued="a b C l n t", code="filter", permutes=True),
    "tar": Tool(
        valued="C f T X directory exclude file files-from",
        code="F I info-script new-volume-script to-command use-compress-program",
        loads="checkpoint-action rmt-command rsh-command",
        permutes=True,
    ),
    "wget": Tool(
        valued="o O P U header password post-data user",
        loads="e config execute use-askpass",
        permutes=True,
    ),
    "zip": Tool(valued="P password", code="unzip-command", permutes=True),
}

OPAQUE = {"alias", "bind", "compgen", "complete", "enable", "expect", "fc", "parallel"}
