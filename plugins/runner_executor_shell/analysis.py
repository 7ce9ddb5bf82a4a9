"""Follows a command through its pipes, wrappers and nested scripts.

Quoting keeps a value whole on its way to a program. This finds the places where that is not
enough: where text is read as code again, or names what is run.
"""

import re
import shlex
from collections.abc import Callable
from functools import partial
from itertools import pairwise, takewhile
from typing import NamedTuple

from runner_executor_shell import programs, rules
from runner_executor_shell.built_ins import BUILT_INS, printed
from runner_executor_shell.findings import Findings, Input
from runner_executor_shell.interpreters import INTERPRETERS, interpret
from runner_executor_shell.marks import (
    SPLIT,
    STDIN,
    VARIABLE,
    is_literal,
    leading,
    made_from,
    mark,
    sources,
)
from runner_executor_shell.options import parse
from runner_executor_shell.programs import Tool, Wrapper, program_name
from runner_executor_shell.rules import AFTER_THE_SCRIPT, NAMES_COMMAND, NAMES_VARIABLE, Rule
from runner_executor_shell.scanner import Command, Script, UnreadableError, scan

_MAX_NESTED_SCRIPTS = 500
_MAX_NESTED_LENGTH = 2**18
_MAX_DEPTH = 32
"""Of commands that run commands. Each level reads all the words below it again."""
_INDIRECT = "a variable used as a command", "write the command's name out"
_FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}
_FIND_CONNECTIVES = {"-o", "-a", "-or", "-and", "-not", "-H", "-L", "-P"}


class Analysis(NamedTuple):
    """A command made ready for its outside values, and the rules that those must meet."""

    script: str
    """With a reference in the place of each mark."""
    rules: dict[str, list[Rule]]
    """For each source: a value's number, `$NAME`, or `<` for standard input."""


def analyse(shape: str | tuple[str, ...], value_count: int) -> Analysis:
    """Work out what a command does with its outside values.

    `shape` is shell text, or a program and its arguments, with a mark for each value.
    """
    walk = _Walk()
    for number in range(value_count):
        for name in (VARIABLE.format(number + 1), "_"):  # bash keeps the last argument in $_
            walk.findings.assign(name, mark(number))
    try:
        script, text = scan(shape) if isinstance(shape, str) else (Script([Command([*shape])]), "")
        walk.read(script)
        walk.follow_indirect_commands()
    except (UnreadableError, RecursionError) as error:
        reason = error if isinstance(error, UnreadableError) else "it nests too deep"
        raise ValueError(
            f"outside values cannot be placed safely in this command: {reason}. "
            "Fix the command, or move it to a script file and pass the values as arguments"
        ) from None
    return Analysis(text, walk.findings.rules(value_count))


def _own_input() -> str:
    return STDIN


def _input_of(command: Command, commands: list[Command]) -> str:
    if command.document is not None:
        return command.document
    return "\n".join(map(_output_of, commands[command.upstream])) if command.upstream else STDIN


def _output_of(command: Command) -> str:
    if command.words == ["cat"] and not command.upstream:
        return STDIN if command.document is None else command.document
    text = printed(command.words)
    return made_from("".join(command.words) + (command.document or "")) if text is None else text


def _operands(words: list[str]) -> list[str]:
    return words[1:] if words[:1] == ["--"] else words


def _after(words: list[str], *openers: str) -> list[str]:
    return next((words[at + 1 :] for at, word in enumerate(words) if word in openers), [])


def _fill(words: list[str], placeholder: str, text: str) -> list[str]:
    # Cut at the marks, so that a placeholder such as `@` is not found in the name of one.
    return [
        "\0".join(
            part if at % 2 else part.replace(placeholder, text)
            for at, part in enumerate(word.split("\0"))
        )
        for word in words
    ]


class _Walk:
    """Visits every command of a script, and records findings about each."""

    def __init__(self) -> None:
        self.findings = Findings()
        self._functions: set[str] = set()
        self._indirect: list[tuple[str, list[str], bool]] = []
        self._is_bash = False
        self._nested_scripts = self._nested_text = self._depth = 0

    def read(self, script: Script) -> None:
        findings, commands = self.findings, script.commands
        self._functions |= script.functions
        for name, text in script.defaults:
            findings.assign(name, text)
        for hazard, text in script.hazards:
            if hazard == "arithmetic":
                findings.calculate(text)
            elif hazard == "descriptor":
                findings.demand(text, rules.number("bash expands a word after >& twice", "use >"))
            else:
                findings.demand(text, NAMES_VARIABLE)
        for command in commands:
            findings.shifts |= command.words[:1] == ["shift"]
            self._note_output(command, commands)
        for command in commands:
            self._run(command.words, partial(_input_of, command, commands))

    def _note_output(self, command: Command, commands: list[Command]) -> None:
        if command.is_piped:
            self.findings.flows["<"].append(_output_of(command))
        elif command.document:
            self.findings.flows["<"].append(command.document)
        for path in command.written_files:
            self.findings.write_file(path, _output_of(command))
        for path in command.words[1:] if command.words[:1] == ["tee"] else ():
            self.findings.write_file(path, _input_of(command, commands))

    def _run(self, words: list[str], stdin: Input = _own_input) -> None:
        if self._depth == _MAX_DEPTH:
            raise UnreadableError(f"it nests commands more than {_MAX_DEPTH} deep")
        self._depth += 1
        try:
            self._follow_command(words, stdin)
        finally:
            self._depth -= 1

    def _follow_command(self, words: list[str], stdin: Input) -> None:
        findings = self.findings
        words = words[len(list(takewhile(findings.note_assignment, words))) :]
        if not words:
            return
        word, arguments, name = words[0], words[1:], program_name(words[0])
        if word in self._functions:
            findings.bind(arguments)
        if name is None:
            findings.evaluate(word, *_INDIRECT)
            self._indirect.append((word, arguments, findings.is_nested))
            return
        findings.demand(word, NAMES_COMMAND)
        if "/" in word and (code := findings.code_of_file(word, stdin)):
            self._run_script(code, "a script that the command writes")
        if name == "[[" and not self._is_bash:
            self._refuse_alternatives(arguments)
        if name in BUILT_INS:
            BUILT_INS[name](findings, arguments, stdin)
        elif name in INTERPRETERS:
            interpret(findings, name, arguments, stdin)
        elif name in programs.WRAPPERS:
            self._wrap(name, arguments, programs.WRAPPERS[name], stdin)
        elif name in programs.TOOLS:
            self._tool(name, arguments, programs.TOOLS[name])
        elif name in programs.PROJECT_TOOLS and arguments[:1] in (["run"], ["exec"]):
            self._wrap(name, arguments[1:], programs.PROJECT_RUN, stdin)
        else:
            _LAUNCHERS.get(name, _Walk._unknown)(self, name, arguments, stdin)

    def _run_script(self, code: str, reader: str, safe: str = AFTER_THE_SCRIPT) -> None:
        """Follow shell code that a command hands to another shell, or back to its own."""
        findings = self.findings
        findings.evaluate(code, reader, safe)
        self._nested_scripts += 1
        self._nested_text += len(code)
        if self._nested_scripts > _MAX_NESTED_SCRIPTS or self._nested_text > _MAX_NESTED_LENGTH:
            raise UnreadableError("it nests too many scripts")
        try:
            script, _ = scan(code, is_spliced=True)
        except UnreadableError as error:
            role = f"code for {reader} that cannot be checked ({error})"
            findings.demand(code, rules.never(role, safe))
            return
        was_nested = findings.is_nested
        findings.is_nested |= reader not in ("eval", "trap")
        self.read(script)
        findings.is_nested = was_nested

    def follow_indirect_commands(self) -> None:
        """Try, in the place of each variable that is used as a command, all that it may hold."""
        findings, followed = self.findings, set()
        for word, arguments, findings.is_nested in self._indirect:
            rest = " ".join(map(shlex.quote, arguments))
            if (word, rest) in followed:
                continue
            followed.add((word, rest))
            for name in sources(word):
                if name.startswith("~"):
                    findings.demand(mark(name), NAMES_COMMAND)
                findings.demand_of_source(name, NAMES_COMMAND)
                for text in list(findings.flows.get(name, ())):
                    held = word.replace(mark(name), text.replace(mark(name), ""))
                    self._run_script(f"{held.replace(SPLIT, '')} {rest}", *_INDIRECT)
            is_unknown = not findings.flows.keys() & sources(word)
            if is_unknown and arguments and SPLIT in word and leading(word) == word:
                role = "the command if the variable before it is empty"
                safe = 'put that variable in quotes: "$PROGRAM" @GV(name)'
                findings.demand(leading(arguments[0]), rules.never(role, safe))
            self._unknown(word, arguments, _own_input)

    def _refuse_alternatives(self, condition: list[str]) -> None:
        for operator, word in pairwise(condition):
            if operator == "||":
                role = "the command after ||, where /bin/sh has no [["
                self.findings.demand(word, rules.never(role, "use [ ] || [ ], or case"))

    def _unknown(self, name: str, words: list[str], stdin: Input) -> None:
        """Search the arguments for the likes of `sh -c`, since any program may be a wrapper."""
        for at, (word, following) in enumerate(pairwise(words)):
            if following.startswith("-"):
                inner = program_name(word) or ""
                syntax = programs.SHELL if inner in ("sh", "bash") else INTERPRETERS.get(inner)
                if syntax and parse(words[at + 1 :], syntax).values(syntax.code or "c"):
                    self._run(words[at:], stdin)
                    return

    def _opaque(self, name: str, words: list[str], stdin: Input) -> None:
        """Record a program that runs text in a way that is not followed."""
        self.findings.evaluate("".join(words) + STDIN, name, AFTER_THE_SCRIPT)
        for word in words[:1] if name == "parallel" else words:
            self.findings.demand(leading(word.rpartition("=")[2]), NAMES_COMMAND)

    def _wrap(self, name: str, words: list[str], wrapper: Wrapper, stdin: Input) -> None:
        parsed = self.findings.parse(name, words, wrapper)
        if parsed.values(wrapper.inert):
            return
        for value in parsed.values(wrapper.assigns):
            if not self.findings.note_assignment(value):
                self.findings.demand(value, NAMES_VARIABLE)
        rest = _operands(parsed.operands[wrapper.operands :])
        if name == "flock" and rest[:1] in (["-c"], ["--command"]):
            self._run_script("".join(rest[1:2]), "flock -c")
        elif code := parsed.values(wrapper.code):
            self._run_script(" ".join([*code, *map(shlex.quote, rest)]), name)
        elif name == "watch" or (name == "sudo" and parsed.values("i s login shell")):
            self._run_script(" ".join(rest) or stdin(), name)
        else:
            self._run(parsed.values("entrypoint") + rest[rest[:1] == ["-"] :], stdin)

    def _tool(self, name: str, words: list[str], tool: Tool) -> None:
        findings = self.findings
        parsed = findings.parse(name, words, tool)
        for code in parsed.values(tool.code):
            self._run_script(code, f"an option of {name}", rules.IN_ENV)
        for setting in parsed.values(tool.settings):
            if not re.match(tool.harmless, setting):
                findings.demand(setting, rules.never(f"a setting of {name} that can run commands"))
        for word in parsed.operands if tool.expands else ():
            findings.note_assignment(word)
        if tool.expands:
            given = "".join([*parsed.operands, *(value for _, value in parsed.options)])
            findings.demand(given, rules.plain(f"{name} expands it as code", tool.expands))
        if tool.subcommand and parsed.operands:
            findings.demand(parsed.operands[0], NAMES_COMMAND)
            self._tool(name, parsed.operands[1:], tool.subcommand)

    def _shell(self, name: str, words: list[str], stdin: Input) -> None:
        words = [f"-{word[1:]}" if word.startswith("+") else word for word in words]
        parsed = self.findings.parse(name, words, programs.SHELL)
        operands, first = parsed.operands, 1
        if parsed.values("c"):
            code, reader, first = "".join(operands[:1]), f"{name} -c", 0
        elif parsed.values("s") or not operands:
            code, reader, operands = stdin(), f"| {name}", ["", *operands]
        else:
            code, reader = self.findings.code_of_file(operands[0], stdin), name
        if code:
            was_bash, self._is_bash = self._is_bash, name == "bash"
            self._run_script(code, reader)
            self._is_bash = was_bash
            self.findings.bind(operands[1:], first)
        if is_literal(code):
            self.findings.pass_on(operands[1:])

    def _eval(self, name: str, words: list[str], stdin: Input) -> None:
        safe = "leave eval out, or hand it a variable unexpanded: v=@GV(name); eval 'echo \"$v\"'"
        self._run_script(" ".join(_operands(words)), name, safe)

    def _trap(self, name: str, words: list[str], stdin: Input) -> None:
        safe = "keep it in a variable: v=@GV(name); trap 'rm -- \"$v\"' EXIT"
        self._run_script("".join(_operands(words)[:1]), name, safe)

    def _source(self, name: str, words: list[str], stdin: Input) -> None:
        for path in _operands(words)[:1]:
            self._run_script(self.findings.code_of_file(path, stdin), "a sourced script")

    def _at(self, name: str, words: list[str], stdin: Input) -> None:
        if not {"-l", "-r"} & set(words):
            self._run_script(stdin(), name)

    def _su(self, name: str, words: list[str], stdin: Input) -> None:
        parsed = self.findings.parse(name, words, programs.SU)
        if parsed.values("u user"):
            self._run(parsed.operands, stdin)
            return
        code = [word for value in parsed.values(programs.SU.code)[-1:] for word in ("-c", value)]
        self._shell("sh", code + [word for word in parsed.operands if word != "-"][1:], stdin)

    def _ssh(self, name: str, words: list[str], stdin: Input) -> None:
        before = parse(words, programs.SSH)
        after = parse(before.operands[1:], programs.SSH)
        safe = 'use the "host" key, which keeps values as data on the other machine'
        route = [*before.operands[:1], *map("".join, before.options + after.options)]
        self.findings.demand("".join(route), rules.host("the SSH host or how it is reached"))
        if after.operands or not before.values("n N"):
            self._run_script(" ".join(after.operands) or stdin(), name, safe)

    def _scp(self, name: str, words: list[str], stdin: Input) -> None:
        for word in self.findings.parse("scp or rsync", words, programs.SCP).operands:
            host, colon, path = word.partition(":")
            if colon and "/" not in host:
                self.findings.demand(host, rules.host("the SSH host"))
                reason = "the other machine's shell may read a remote path as code"
                self.findings.demand(path, rules.plain(reason, "copy to a fixed name"))
            elif leading(word):
                safe = "put ./ before it, or $PWD/"
                rule = rules.without(":", f"{name} would take it for a remote path", safe)
                self.findings.demand(word, rule)

    def _xargs(self, name: str, words: list[str], stdin: Input) -> None:
        parsed = self.findings.parse(name, words, programs.XARGS)
        item, command = made_from(stdin()), parsed.operands or ["echo"]
        if placeholders := parsed.values("I J i replace"):
            self.findings.demand(placeholders[-1], rules.never("what xargs replaces"))
            self._run(_fill(command, placeholders[-1].replace("\0", "") or "{}", item))
        else:
            self._run([*command, item + SPLIT * (not parsed.values("0 null d delimiter"))])

    def _find(self, name: str, words: list[str], stdin: Input) -> None:
        found = "./" + made_from("".join(takewhile(lambda word: word[:1] != "-", words)))
        rest, previous = iter(words), ""
        for word in rest:
            self.findings.keep_whole(name, [word])
            if word in _FIND_ACTIONS:
                command = list(takewhile(lambda word: word not in (";", "+"), rest))
                self._run(_fill(command, "{}", found))
                # A value of `;` would end the action, and one after it could start another.
                values = [word for word in command if leading(word)]
                for value in values[1:]:
                    self.findings.demand(leading(value), rules.no_option(name))
                word = ""
            elif not previous.startswith("-") or previous in _FIND_CONNECTIVES:
                self.findings.demand(leading(word), rules.no_option(name))
            previous = word

    def _docker(self, name: str, words: list[str], stdin: Input) -> None:
        self._wrap(name, _after(words, "run", "exec"), programs.CONTAINER, stdin)

    def _kubectl(self, name: str, words: list[str], stdin: Input) -> None:
        self._run(_after(words, "--"), stdin)


_LAUNCHERS: dict[str, Callable[[_Walk, str, list[str], Input], None]] = {
    **dict.fromkeys(programs.OPAQUE, _Walk._opaque),
    ".": _Walk._source,
    "at": _Walk._at,
    "bash": _Walk._shell,
    "crontab": _Walk._at,
    "docker": _Walk._docker,
    "eval": _Walk._eval,
    "find": _Walk._find,
    "kubectl": _Walk._kubectl,
    "rsync": _Walk._scp,
    "scp": _Walk._scp,
    "sh": _Walk._shell,
    "ssh": _Walk._ssh,
    "su": _Walk._su,
    "trap": _Walk._trap,
    "xargs": _Walk._xargs,
}
