"""Programs that read a language other than the shell's."""

import re
from dataclasses import dataclass
from typing import Literal

from runner_executor_shell import rules
from runner_executor_shell.findings import Findings, Input
from runner_executor_shell.marks import is_literal, leading
from runner_executor_shell.options import Syntax


@dataclass(frozen=True, slots=True)
class Interpreter(Syntax):
    """The command-line syntax of a program that runs code in another language."""

    safe: str = ""
    """How to hand it a value as data."""
    first_operand: Literal["file", "code", "data"] = "file"
    """What that is when no option has given the script."""
    script_file: str = ""
    """Options that name the script."""
    is_query: bool = False
    """A bare name in its code, such as a table's, runs nothing."""
    runs_data: str = r"(?!)"
    """Finds, in a script, what would run its input or arguments."""


_SQL_EXECUTOR = "use the sql executor, which binds values"
INTERPRETERS = {
    "awk": Interpreter(
        valued="F v assign field-separator",
        code="e source",
        loads="f E i l file exec include load",
        script_file="f E file exec",
        first_operand="code",
        runs_data=r'\bsystem\s*\(|\|&?\s*getline|\bprintf?\b(?:"[^"]*"|[^;}\n"|])*+\|(?!\|)',
        safe="""pass it in a variable: V=@GV(name) awk '{ print ENVIRON["V"] }'""",
    ),
    "gnuplot": Interpreter(code="e", safe="pass it after the script: gnuplot -c plot.gp @GV(name)"),
    "jq": Interpreter(
        valued="indent",
        loads="f L from-file",
        script_file="f from-file",
        first_operand="code",
        safe="pass it as an argument: jq --arg v @GV(name) '.key = $v'",
    ),
    "lua": Interpreter(code="e", loads="l", safe="pass it as an argument of a script file"),
    "mongosh": Interpreter(
        valued="u p host port username password",
        code="eval",
        loads="f file",
        script_file="f file",
        first_operand="data",
        permutes=True,
        safe="pass it in a variable: V=@GV(name) mongosh --eval 'print(process.env.V)'",
    ),
    "mysql": Interpreter(
        valued="h P u D S",
        attached="p",
        code="e execute init-command",
        first_operand="data",
        permutes=True,
        is_query=True,
        safe=_SQL_EXECUTOR,
    ),
    "node": Interpreter(
        code="e p eval print",
        loads="r require import loader",
        safe="pass it after the script: node -e 'console.log(process.argv[1])' -- @GV(name)",
    ),
    "osascript": Interpreter(
        valued="l s", code="e", safe="pass it after the script, to an `on run argv` handler"
    ),
    "perl": Interpreter(
        attached="i F m M x",
        code="e E",
        loads="I m M",
        runs_data=r"(?<!<)<(?:ARGV)?>",
        safe="pass it in a variable: V=@GV(name) perl -e 'print $ENV{V}'",
    ),
    "php": Interpreter(
        code="r B R E",
        loads="c d f F z",
        script_file="f F",
        safe="pass it after the script: php -r 'echo $argv[1];' -- @GV(name)",
    ),
    "psql": Interpreter(
        valued="d h p U v F P R dbname host port username set variable",
        code="c command",
        loads="f o file output",
        script_file="f file",
        first_operand="data",
        permutes=True,
        is_query=True,
        safe=_SQL_EXECUTOR,
    ),
    "python": Interpreter(
        valued="W X",
        code="c",
        loads="m",
        script_file="m",
        final="c m",
        safe="pass it after the script: python3 -c 'import sys; print(sys.argv[1])' @GV(name)",
    ),
    "Rscript": Interpreter(code="e", safe="pass it as an argument of a script file"),
    "ruby": Interpreter(
        valued="C E",
        attached="i F x",
        code="e",
        loads="I r",
        safe="pass it after the script: ruby -e 'puts ARGV[0]' -- @GV(name)",
    ),
    "sed": Interpreter(
        valued="l",
        attached="i",
        code="e expression",
        loads="f file",
        script_file="f file",
        first_operand="code",
        permutes=True,
        runs_data=r"(?m)(?:^|[;{\d$/])\s*[gpiImM\d]*e[gpiImM\d]*\s*(?:$|[;}])",
        safe="""use awk, with the value in a variable: V=@GV(name) awk '{ print ENVIRON["V"] }'""",
    ),
    "sqlite": Interpreter(first_operand="data", is_query=True, safe=_SQL_EXECUTOR),
}


_SUBSTITUTION = r"(?<![A-Za-z])(?:s|y|tr)(?P<by>[^\w\s\0\\])(?:(?:\\.|(?!(?P=by)).)*+(?P=by)){2}"
_ENCLOSED = r"(?P<in>[{}])(?:\\.|(?!(?P=in)).)*+(?P=in)"
_SED_TEXT = r"(?<![A-Za-z])[aic][\\ ]\n?[^\n]*"
_SKIP_MARK = r"\0[^\0]*\0"
_STRINGS = {
    name: re.compile("|".join([_SKIP_MARK, *kinds]), re.DOTALL)
    for name, kinds in {
        "sed": [_SUBSTITUTION, _ENCLOSED.format("/"), _SED_TEXT],
        "perl": [_SUBSTITUTION, _ENCLOSED.format("/'\"")],
        "awk": [_ENCLOSED.format('/"')],
        "": [_ENCLOSED.format("'\"")],
    }.items()
}


def interpret(findings: Findings, name: str, words: list[str], stdin: Input) -> None:
    interpreter = INTERPRETERS[name]
    if name == "jq":
        words = _without_named_arguments(words)
    parsed = findings.parse(name, words, interpreter)
    scripts, arguments = parsed.values(interpreter.code), parsed.operands
    scripts += [findings.code_of_file(f, stdin) for f in parsed.values(interpreter.script_file)]
    if name == "sqlite":
        scripts, arguments = arguments[1:], []
    if not scripts:
        if interpreter.first_operand == "data" or not arguments:
            scripts = [stdin()] if interpreter.first_operand != "code" else []
        elif interpreter.first_operand == "code":
            scripts, arguments = arguments[:1], arguments[1:]
        else:
            scripts, arguments = [findings.code_of_file(arguments[0], stdin)], arguments[1:]
    code = "\n".join(scripts)
    if not is_literal(code):
        findings.evaluate(code, name, interpreter.safe)
        _confine(findings, name, code)
    elif re.search(interpreter.runs_data, code) or (name == "perl" and parsed.values("n p")):
        # Perl's -n and -p open their arguments in a way that runs `command|`.
        reached = "".join(words) + (stdin() if name != "perl" else "")
        findings.evaluate(reached, f"this {name} script", rules.IN_ENV)
    else:
        findings.pass_on(words)
    if name == "awk":
        rule = rules.without("\\", "awk -v reads escapes in it", interpreter.safe)
        findings.demand("".join(parsed.values("v assign")), rule)


def _confine(findings: Findings, name: str, code: str) -> None:
    """Add the rules for outside values that stand in an interpreter's code.

    Even a plain value can be a whole command, such as sed's `eid`, outside a string.
    """
    interpreter = INTERPRETERS[name]
    if leading(code) == code.strip():
        findings.demand(code, rules.never("the script", interpreter.safe))
    if interpreter.is_query:
        return
    for found in _STRINGS.get(name, _STRINGS[""]).finditer(code):
        if found[0].startswith("\0"):
            reason = f"{name} reads text outside its strings as code"
            findings.demand(found[0], rules.number(reason, interpreter.safe))
        elif delimiter := found.groupdict().get("by") or found["in"]:
            reason = f"it would end the pattern early, and {name} would read the rest as code"
            findings.demand(found[0], rules.without(delimiter, reason, interpreter.safe))


def _without_named_arguments(words: list[str]) -> list[str]:
    """Merge each of jq's `--arg name value` into one word, since all of it is data."""
    kept, rest = [], iter(words)
    for word in rest:
        if word in ("--arg", "--argjson", "--slurpfile", "--rawfile"):
            word = f"--arg={next(rest, '')}={next(rest, '')}"
        kept.append(word)
    return kept
