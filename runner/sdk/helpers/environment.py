"""The `env` key of executors that start programs."""

import re
from collections.abc import Mapping

from runner.expressions.values import Json, authored, is_outside, show

MAX_ARGUMENT_BYTES = 100 * 2**10
"""Linux takes 128 KB in one argument or variable."""

_CODE_VARIABLE = re.compile(
    r"""
    # Shells: start-up files, prompts, word splitting, and what bash evaluates as arithmetic
    ENV | BASH_\w+ | BASHOPTS | BASHPID | SHELLOPTS | SHELL | ZDOTDIR | HOME | XDG_CONFIG_\w+
    | IFS | PS[0-4] | PROMPT_COMMAND | GLOBIGNORE | EXECIGNORE | OPTIND | S?RANDOM | HISTCMD
    | SECONDS | MAILCHECK
    # Loaders and search paths
    | (?:|CD|F|CLASS|LOC|NLS|AWK|AWKLIB|GCONV_|NODE_|GEM_|LUA_C?)PATH
    | (?:LD|DYLD)_(?:PRELOAD|AUDIT|\w*(?:PATH|LIBRARIES|OUTPUT)) | GLIBC_TUNABLES
    | OPENSSL_(?:CONF|ENGINES|MODULES)
    # Interpreters
    | PYTHON(?:PATH|HOME|STARTUP|INSPECT|WARNINGS|BREAKPOINT|USERBASE|PLATLIBDIR|PYCACHEPREFIX)
    | PERL5?(?:LIB|OPT|DB) | RUBY(?:LIB|OPT) | LUA_INIT\w* | PHPRC | PHP_INI_SCAN_DIR | R_PROFILE\w*
    | (?:NODE|_JAVA|JAVA_TOOL|JDK_JAVA|TAR)_OPTIONS | JAVA_(?:OPTS|HOME) | MAKE(?:FLAGS|FILES)
    # Commands that other programs run
    | (?:GIT_|MAN|SUDO_|SYSTEMD_|PSQL_)?(?:EDITOR|PAGER) | VISUAL | BROWSER | LESS(?:OPEN|CLOSE)
    | (?:GIT|SSH|SUDO)_ASKPASS | RSYNC_RSH
    | GIT_(?:SSH|SSH_COMMAND|PROXY_COMMAND|EXTERNAL_DIFF|EXEC_PATH|TEMPLATE_DIR|CONFIG\w*)
    """,
    re.VERBOSE,
)


def is_code_variable(name: str) -> bool:
    """Whether shells, loaders or interpreters take a variable as code, or find code by it."""
    return _CODE_VARIABLE.fullmatch(name) is not None


def passable(text: str, instead: str) -> str:
    """Outside text, if it fits in an argument or a variable. `instead` says what else to do."""
    if "\0" in text:
        problem = "holds a NUL byte"
    elif len(encode(text)) > MAX_ARGUMENT_BYTES:
        problem = f"is over {MAX_ARGUMENT_BYTES >> 10} KB"
    else:
        return text
    raise ValueError(
        f"an outside value {problem}, so no argument or variable can carry it: {instead}"
    )


def encode(text: str) -> bytes:
    """Encode text as UTF-8. A file name that is not UTF-8 gets its own bytes back."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise ValueError("a value is not valid Unicode: it holds half a surrogate pair") from None


def environment(written: Mapping[str, Json], instead: str) -> dict[str, str]:
    """The variables that an evaluated `env` sets. Outside data may only fill harmless ones."""
    variables = {}
    for key, value in written.items():
        name = authored(key, "an environment variable")
        if not name or "=" in name:
            raise ValueError(f"env: {name!r} cannot be the name of a variable")
        if is_outside(value) and is_code_variable(name):
            raise ValueError(
                f"env: a value from outside cannot fill {name}, which decides what code runs: "
                "use another variable"
            )
        variables[name] = passable(show(value), instead) if is_outside(value) else show(value)
    return variables
