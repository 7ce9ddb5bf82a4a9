"""What has been learnt about a command, and the rules that follow for its outside values.

The order of commands is ignored: a variable holds all that it is ever given. That only adds rules.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeAlias

from runner.sdk.helpers.environment import is_code_variable
from runner_executor_shell import rules
from runner_executor_shell.marks import SPLIT, UNKNOWN, is_literal, leading, sources
from runner_executor_shell.options import Arguments, Syntax, parse
from runner_executor_shell.rules import Rule
from runner_executor_shell.scanner import with_variables

Input: TypeAlias = Callable[[], str]
"""Gives the text that a command may find on its standard input."""

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[.*?\])?\+?=(.*)", re.DOTALL | re.ASCII)
_INPUT_FILE = re.compile(r"-$|/dev/stdin|/dev/fd/|/proc/self/fd/")
_MAX_SHIFTS = 9
_NO_SUBSTITUTION = rules.without(
    "$`\\",
    "arithmetic reads a program's output as code, and the value could be in that",
    "use expr, which takes its operands as data",
)


class Findings:
    """Where text flows in a command, and which rules hold at the places that it reaches."""

    def __init__(self) -> None:
        self.flows: defaultdict[str, list[str]] = defaultdict(list)
        """The texts that each variable, and standard input, may hold."""
        self.is_nested = False
        """The code at hand runs in another shell, which sees only what it is handed."""
        self.shifts = False
        self._files: defaultdict[str, list[str]] = defaultdict(list)
        self._demands: list[tuple[str, Rule]] = []
        self._own_demands: list[tuple[str, Rule]] = []
        self._reader: Rule | None = None
        self._arithmetic: list[str] = []
        self._passed_on: set[str] = set()

    def rules(self, value_count: int) -> dict[str, list[Rule]]:
        """Return the rules for each source of text, the strictest first."""
        found: defaultdict[str, list[Rule]] = defaultdict(list)
        pending = [(name, rule) for text, rule in self._demands for name in sources(text)]
        for name, rule in pending:
            if name.startswith("~"):
                name, rule = name[1:], rule.loosened()
            if rule not in found[name]:
                found[name].append(rule)
                pending += [(s, rule) for text in self.flows.get(name, ()) for s in sources(text)]
        for name, rule in self._own_demands:
            found[name].append(rule)
        if overall := self._reader or (self._calculates_with_output() and _NO_SUBSTITUTION):
            for name in {*map(str, range(value_count))} - self._passed_on:
                found[name].append(overall.sparing_secrets())
        return {name: sorted(some, key=Rule.allows_any) for name, some in found.items()}

    def _calculates_with_output(self) -> bool:
        """Return whether arithmetic reads text whose origin is not followed, such as a file's."""
        texts = list(self._arithmetic)
        seen: set[str] = set()
        for text in texts:
            for name in {source.lstrip("~") for source in sources(text)} - seen:
                seen.add(name)
                texts += self.flows.get(name, ())
        return any(UNKNOWN in text for text in texts)

    def demand(self, text: str, rule: Rule) -> None:
        """Hold all that may reach a text to a rule."""
        if not is_literal(text):
            self._demands.append((text, rule))

    def demand_of_source(self, name: str, rule: Rule) -> None:
        """Hold a source to a rule, but not what the command itself puts into it."""
        self._own_demands.append((name, rule))

    def evaluate(self, text: str, reader: str, safe: str) -> None:
        """Note that a text is read as code.

        A value could get there in a way that is not followed, so this binds the whole command.
        """
        if not is_literal(text):
            rule = rules.plain(f"{reader} reads text as code", safe)
            self.demand(text, rule)
            if not self.is_nested:
                self._reader = self._reader or rule

    def pass_on(self, arguments: Iterable[str]) -> None:
        """Note the arguments that follow a literal script."""
        self._passed_on.update(sources("".join(arguments)))

    def calculate(self, text: str) -> None:
        # In bash, a name in arithmetic has its variable evaluated, subscripts and all.
        safe = "use expr, which takes its operands as data: expr @GV(name) + 1"
        self.demand(text, rules.number("arithmetic reads text as code", safe))
        self._arithmetic.append(text)

    def parse(self, program: str, words: list[str], syntax: Syntax) -> Arguments:
        """Parse the arguments of a program whose options can run code."""
        parsed = parse(words, syntax)
        for name, _ in parsed.options:
            self.demand(name, rules.option_of(program))
        for value in parsed.values(syntax.loads):
            self.demand(value, rules.never(f"the code that {program} runs"))
        for word in parsed.exposed:
            self.demand(leading(word), rules.no_option(program))
        self.keep_whole(program, [*(value for _, value in parsed.options), *parsed.exposed])
        return parsed

    def keep_whole(self, program: str, words: list[str]) -> None:
        for word in words:
            if SPLIT in word:
                reason = f"without quotes, it would be split into arguments of {program}"
                self.demand(word, rules.plain(reason, "put the expansion in double quotes"))

    def note_assignment(self, word: str) -> bool:
        """Record a `name=value` word. Returns False if the word is no assignment."""
        if found := _ASSIGNMENT.fullmatch(word):
            if found[2]:
                self.calculate(with_variables(found[2]))
            self.assign(found[1], found[3].replace(SPLIT, ""))
        return bool(found)

    def assign(self, name: str, text: str) -> None:
        self.demand(name, rules.NAMES_VARIABLE)
        self.flows[f"${name}"].append(text)
        if is_code_variable(name):
            self.demand(text, rules.never(f"what runs, through {name}", "use another variable"))

    def bind(self, arguments: list[str], first: int = 1) -> None:
        """Note the positional parameters of a function or a script."""
        for shifted in range(min(len(arguments), _MAX_SHIFTS) if self.shifts else 1):
            for number, argument in enumerate(arguments[shifted:], first):
                self.flows[f"${number}"].append(argument)
            self.flows["$@"].append(" ".join(arguments[shifted + 1 - first :]))

    def write_file(self, path: str, text: str) -> None:
        self._files[_file_name(path)].append(text)

    def code_of_file(self, path: str, stdin: Input) -> str:
        """What can be told of the code in a script file: nothing, unless the command gives it."""
        if _INPUT_FILE.match(path):
            return stdin() if is_literal(path) else path.removeprefix("/dev/fd/")
        self.demand(path, rules.never("the script"))
        return "\n".join(self._files.get(_file_name(path), ()))


def _file_name(path: str) -> str:
    return path.rpartition("/")[2].replace(SPLIT, "")
