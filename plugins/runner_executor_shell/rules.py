"""What a value must look like to be harmless at its place."""

import re
from dataclasses import dataclass, replace

_NUMBER = r"[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_PLAIN = rf"(?!-)[\w./:@+-]*|{_NUMBER}"
_NOTHING = "(?!)"
_BE_PLAIN = "must be plain (letters, digits and _./:@+- with no leading dash) or a number"
_MAX_SHOWN_LENGTH = 40

AFTER_THE_SCRIPT = """pass it after a literal script: sh -c 'echo "$1"' sh @GV(name)"""
IN_ENV = """give it in the "env" key, and keep that variable out of what is evaluated"""
CHOOSE = "let it choose among names that you wrote: case @GV(name) in a) ./a ;; b) ./b ;; esac"


@dataclass(frozen=True, slots=True)
class Rule:
    """A pattern that an outside value must match, and the words for refusing one that does not."""

    pattern: str
    demand: str
    reason: str
    safe: str
    is_exact: bool = False
    """It is about the value itself, and says nothing of what a program makes from it."""
    secret_pattern: str | None = None
    """What a secret must match instead. Its owner chose it, and means no harm."""

    def allows_any(self) -> bool:
        return self.pattern != _NOTHING

    def loosened(self) -> "Rule":
        return plain(self.reason, self.safe) if self.is_exact else self

    def sparing_secrets(self) -> "Rule":
        return replace(self, secret_pattern=".*")

    def check(self, value: str, *, is_secret: bool) -> None:
        pattern = (self.secret_pattern or self.pattern) if is_secret else self.pattern
        if not re.fullmatch(pattern, value, re.DOTALL):
            # A long value is left out whole, since a secret cut in two would not be masked.
            is_shown = self.allows_any() and len(value) <= _MAX_SHOWN_LENGTH
            outside = f"the outside value {value!r}" if is_shown else "an outside value"
            subject = "a secret" if is_secret else outside
            raise ValueError(f"{subject} {self.demand}: {self.reason}. To be safe, {self.safe}")


def plain(reason: str, safe: str) -> Rule:
    return Rule(_PLAIN, _BE_PLAIN, reason, safe)


def number(reason: str, safe: str) -> Rule:
    return Rule(f"{_NUMBER}|", "must be a number", reason, safe, is_exact=True)


def without(characters: str, reason: str, safe: str) -> Rule:
    pattern = f"[^{re.escape(characters)}]*"
    return Rule(pattern, f"cannot hold {' or '.join(characters)}", reason, safe, is_exact=True)


def never(role: str, safe: str = CHOOSE) -> Rule:
    return Rule(_NOTHING, "is refused", f"it would choose {role}", safe)


def host(role: str) -> Rule:
    return replace(never(role), secret_pattern=_PLAIN)


def option_of(program: str) -> Rule:
    """Digits name no option that runs code, and are a count in the likes of `git log -5`."""
    return replace(never(f"an option of {program}"), pattern="[0-9]+", is_exact=True)


def no_option(program: str) -> Rule:
    reason = f"{program} would take it for an option"
    return Rule(f"(?!-).*|{_NUMBER}", "cannot start with a dash", reason, "put ./ or -- before it")


NAMES_COMMAND = never("the command")
NAMES_VARIABLE = never("a variable")
