"""Telling a program's options from its operands."""

import re
from dataclasses import dataclass, field

from runner_executor_shell.marks import MARK


@dataclass(frozen=True, slots=True)
class Syntax:
    """The options that a program takes.

    Options are listed with spaces between them, and without their dashes.
    """

    valued: str = ""
    """Options that take a value."""
    flags: str | None = None
    """If given, every option but these takes a value."""
    attached: str = ""
    """Options whose value, if any, is in the same word."""
    code: str = ""
    """Options whose value is code."""
    loads: str = ""
    """Options whose value names code to run."""
    final: str = ""
    """Options after which no more are read."""
    permutes: bool = False
    """Options may follow operands."""

    def takes_value(self, option: str) -> bool:
        if self.flags is not None:
            return option not in self.flags.split()
        return option in f"{self.valued} {self.code} {self.loads}".split()


@dataclass(slots=True)
class Arguments:
    """A command line, split into options and operands."""

    options: list[tuple[str, str]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    exposed: list[str] = field(default_factory=list)
    """Operands that would be options if they began with a dash."""

    def values(self, options: str) -> list[str]:
        return [value for name, value in self.options if name in options.split()]


_SHORT_OPTION = re.compile(rf"{MARK.pattern}|.", re.DOTALL)


def parse(words: list[str], syntax: Syntax) -> Arguments:
    """Split arguments as getopt would."""
    parsed, rest = Arguments(), iter(words)
    for word in rest:
        if word == "--":
            break
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            if not equals and syntax.takes_value(name):
                value = next(rest, "")
            parsed.options.append((name, value))
        elif word.startswith("-") and word != "-":
            for letter in _SHORT_OPTION.finditer(word, 1):
                name, value = letter[0], word[letter.end() :]
                if name in syntax.attached.split() or syntax.takes_value(name):
                    is_apart = not value and name not in syntax.attached.split()
                    parsed.options.append((name, next(rest, "") if is_apart else value))
                    break
                parsed.options.append((name, ""))
        else:
            parsed.operands.append(word)
            parsed.exposed.append(word)
            if not syntax.permutes:
                break
        if parsed.options and parsed.options[-1][0] in syntax.final.split():
            break
    parsed.operands += rest
    return parsed
