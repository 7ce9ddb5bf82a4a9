"""The shell's built-ins that set variables or take their names.

A name is code to bash, which runs the substitution in `a[$(command)]`.
"""

import re
from collections.abc import Callable
from itertools import pairwise

from runner_executor_shell import rules
from runner_executor_shell.findings import Findings, Input
from runner_executor_shell.marks import SPLIT, is_literal, leading, made_from, mark
from runner_executor_shell.options import Syntax, parse
from runner_executor_shell.scanner import with_variables

_COMPARISONS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_CONVERSION = re.compile(r"%[-\d.]*[a-z]")
_ECHO_OPTIONS = re.compile(r"(?:-[neE]+ )*")


def printed(words: list[str]) -> str | None:
    """Roughly what `echo` or `printf` prints. None for any other command."""
    if words[:1] == ["echo"]:
        text = _ECHO_OPTIONS.sub("", " ".join(words[1:]), count=1)
    elif words[:1] == ["printf"] and words[1:]:
        arguments = iter(words[2:])
        text = "\n".join([_CONVERSION.sub(lambda _: next(arguments, ""), words[1]), *arguments])
    else:
        return None
    return text.replace("\\n", "\n")


def _declare(findings: Findings, words: list[str], stdin: Input) -> None:
    for word in words:
        if not findings.note_assignment(word):
            findings.demand(word, rules.NAMES_VARIABLE)
    letters = "".join(word for word in words if word.startswith("-"))
    declared = "".join(mark(f"${name[0]}") for word in words if (name := re.match(r"\w+", word)))
    if "n" in letters:
        findings.demand(declared, rules.NAMES_VARIABLE)
    if "i" in letters:
        findings.calculate(declared)
    if "a" in letters.lower() or "n" in letters:
        findings.evaluate(declared, "a declaration with -a or -n", rules.IN_ENV)


def _read(findings: Findings, words: list[str], stdin: Input) -> None:
    parsed = findings.parse("read", words, Syntax(valued="a d i n N p t u"))
    for name in parsed.operands + parsed.values("a") or ["REPLY"]:
        findings.assign(name, made_from(stdin()))


def _mapfile(findings: Findings, words: list[str], stdin: Input) -> None:
    parsed = findings.parse("mapfile", words, Syntax(valued="c d n O s u", loads="C"))
    for name in parsed.operands or ["MAPFILE"]:
        findings.assign(name, made_from(stdin()))


def _for(findings: Findings, words: list[str], stdin: Input) -> None:
    for name in words[:1]:
        for text in words[2:] if words[1:] else [made_from(mark("$@"))]:
            findings.assign(name, text)


def _set(findings: Findings, words: list[str], stdin: Input) -> None:
    findings.bind(parse(words, Syntax(valued="o")).operands)


def _let(findings: Findings, words: list[str], stdin: Input) -> None:
    findings.calculate(with_variables(" ".join(words)))


def _unset(findings: Findings, words: list[str], stdin: Input) -> None:
    findings.demand("".join(words), rules.NAMES_VARIABLE)


def _getopts(findings: Findings, words: list[str], stdin: Input) -> None:
    _unset(findings, words[1:2], stdin)
    findings.assign("OPTARG", made_from("".join(words[2:]) or mark("$@")))


def _hash(findings: Findings, words: list[str], stdin: Input) -> None:
    findings.demand("".join(words), rules.NAMES_COMMAND)


def _wait(findings: Findings, words: list[str], stdin: Input) -> None:
    findings.parse("wait", words, Syntax(loads="p"))


def _printf(findings: Findings, words: list[str], stdin: Input) -> None:
    if words and (words[1:] or SPLIT in words[0]):
        parsed = findings.parse("printf", words, Syntax(valued="v"))
        for name in parsed.values("v"):
            findings.assign(name, printed(["printf", *parsed.operands]) or "")


def _test(findings: Findings, words: list[str], stdin: Input) -> None:
    findings.keep_whole("test", words)
    for before, word in pairwise(words):
        if before == "-v":
            findings.demand(word, rules.NAMES_VARIABLE)
        elif not is_literal(word):
            findings.demand(leading(before), rules.no_option("test"))


def _condition(findings: Findings, words: list[str], stdin: Input) -> None:
    findings.evaluate("".join(words), "[[", "use [ ] or case")
    for before, word, after in zip(["", *words], words, words[1:], strict=False):
        if word in _COMPARISONS:
            findings.calculate(with_variables(f"{before} {after}"))
        elif word == "-v":
            findings.demand(after, rules.NAMES_VARIABLE)


BUILT_INS: dict[str, Callable[[Findings, list[str], Input], None]] = {
    "[[": _condition,
    "declare": _declare,
    "echo": lambda *_: None,
    "for": _for,
    "getopts": _getopts,
    "hash": _hash,
    "let": _let,
    "mapfile": _mapfile,
    "printf": _printf,
    "read": _read,
    "set": _set,
    "test": _test,
    "unset": _unset,
    "wait": _wait,
}
