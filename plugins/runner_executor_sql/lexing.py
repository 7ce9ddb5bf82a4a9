"""As much of SQL's grammar as it takes to tell code from literals, names and comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

HOLE = "\0"
"""Stands for an outside value in the text that is read."""

_COMMENT_MARK = re.compile(r"/\*|\*/")
_MYSQL_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
_MYSQL_ESCAPES |= {"%": r"\%", "_": r"\_"}
_POSTGRES_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


class Token(NamedTuple):
    """One token of a command, with the gap before it."""

    kind: str
    """`text`, `escaped_text`, `name`, `word`, `hole`, `mark` or `unclosed`."""
    text: str
    gap: str
    """The spaces and comments before it."""

    @property
    def key(self) -> str:
        return self.text.upper() if self.kind in ("word", "mark") else "?"


END = Token("mark", "", " ")


def _quoted(quote: str, *, backslashes: bool = False) -> str:
    inside = rf"[^{quote}\\]++|\\." if backslashes else rf"[^{quote}]++"
    return rf"{quote}(?:{inside}|{quote}{quote})*+{quote}"


@dataclass(frozen=True)
class Syntax:
    """How a database spells literals, names and comments."""

    dialect: str = "standard"
    """Or `postgresql` or `mysql`."""
    backslashes: bool = False
    """A backslash escapes in every literal."""
    text_quotes: str = "'"

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        texts = [f"[nN]?{_quoted(q, backslashes=self.backslashes)}" for q in self.text_quotes]
        kinds = {
            "gap": [r"\s+", r"--[^\n]*", r"/\*.*?(?:\*/|\Z)"],
            "escaped_text": texts if self.backslashes else [],
            "text": [] if self.backslashes else texts,
            "name": [_quoted('"'), _quoted("`"), r"\[[^\]]*\]?"],
            "word": [r"[\w$\x80-\U0010ffff]+"],
            "hole": [HOLE],
            "unclosed": [r"""['"`].*"""],
            "mark": ["[<>!=]=", "<>", "."],
        }
        if self.dialect == "postgresql":
            kinds["gap"] = [r"\s+", r"--[^\n\r]*", r"/\*"]
            kinds["escaped_text"] += ["[eE]" + _quoted("'", backslashes=True)]
            kinds["name"] = [_quoted('"'), r"(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)"]
        elif self.dialect == "mysql":  # it runs what is in /*! ... */
            kinds["gap"] = [r"\s+", r"(?:#|--(?=\s))[^\n]*", r"/\*(?!M?!).*?(?:\*/|\Z)"]
            kinds["name"].pop()
        groups = (f"(?P<{kind}>{'|'.join(forms)})" for kind, forms in kinds.items() if forms)
        # Whatever is not closed takes the rest, or each later opener would scan it all again.
        return re.compile("|".join(groups), re.DOTALL)

    def tokens(self, script: str) -> Iterator[Token]:
        at = gap_start = 0
        while found := self._pattern.match(script, at):
            at = _end_of_nested_comment(script, at) if found[0] == "/*" else found.end()
            if found.lastgroup != "gap":
                yield Token(str(found.lastgroup), found[0], script[gap_start : found.start()])
                gap_start = at
            elif found[0].startswith("/*") and not script.endswith("*/", 0, at):
                raise ValueError("a /* comment is not closed")

    def literal_parts(self, token: Token) -> list[str]:
        """What a literal says before, between and after its holes."""
        quote = token.text[-1]
        inside = token.text[token.text.index(quote) + 1 : -1]
        escape = rf"{quote}{quote}|\\(.?)" if token.kind == "escaped_text" else quote * 2

        def unescape(found: re.Match[str]) -> str:
            if found[0] == quote * 2:
                return quote
            if self.dialect == "mysql" and found[1]:
                return _MYSQL_ESCAPES.get(found[1], found[1])
            if found[1] in "xuU01234567":  # or nothing, before a hole
                raise ValueError(f"a value from outside cannot share a literal with {found[0]}")
            return _POSTGRES_ESCAPES.get(found[1], found[1])

        return [re.sub(escape, unescape, part, flags=re.DOTALL) for part in inside.split(HOLE)]


def _end_of_nested_comment(script: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(script, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise ValueError("a /* comment is not closed")


def statements(tokens: Iterator[Token]) -> Iterator[list[Token]]:
    """Split at each `;` that is not in brackets or in the body of a trigger or routine."""
    current: list[Token] = []
    depth, has_body = 0, False
    for token in tokens:
        key = token.key
        if key == ";" and depth <= 0:
            if current:
                yield current
            current, depth, has_body = [], 0, False
            continue
        if key in ("TRIGGER", "FUNCTION", "PROCEDURE") and 0 < len(current) < 4:
            has_body = current[0].key == "CREATE"
        opens, closes = (("(", "BEGIN", "CASE"), (")", "END")) if has_body else (("(",), (")",))
        if not current or current[-1].key != ".":
            depth += (key in opens) - (key in closes)
        current.append(token)
    if current:
        yield current
