"""Runnerty's expression grammar."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from runner.expressions.data import MAX_DEPTH
from runner.expressions.function import Function
from runner.expressions.scope import nearest
from runner.expressions.template import Call, Compiled, Template, unquote
from runner.expressions.values import ExpressionError, Json

_TOKEN = re.compile(
    r"""[ (),]
      | [0-9]+(?:\.[0-9]+)?
      | '(?:[^']++|(?<=\\)')*+'?
      | .[^ (),@]*""",
    re.VERBOSE | re.DOTALL,
)
_WORD = re.compile(r".[^ (),@]*", re.DOTALL)
_CALL_START = re.compile(r"@(\w+)\(")
_CALL_IN_CAPITALS = re.compile(r"(?<!@)@([A-Z][A-Z0-9_]+)\(")
_SPACES = re.compile(" *")


class Language:
    """Compiles text against a set of functions."""

    def __init__(self, functions: Callable[[], Mapping[str, Function]]) -> None:
        # A callable, so that a plan with no calls imports no functions.
        self._functions = functions
        self._parse = lru_cache(maxsize=32768)(self._parse_uncached)

    def compile(self, document: Json) -> Compiled:
        """Compile a string, or every string and key in nested JSON. Raises `ExpressionError`."""
        if isinstance(document, str):
            return self._parse(document)[0] if "@" in document else document
        if isinstance(document, dict):
            return {self.compile(key): self.compile(child) for key, child in document.items()}
        if isinstance(document, list):
            return [self.compile(child) for child in document]
        return document

    def quoted_calls(self, text: str) -> tuple[str, ...]:
        """Functions that the text names inside single quotes, where they are not called."""
        return self._parse(text)[1]

    def unknown_calls(self, text: str) -> dict[str, str | None]:
        """What looks like a call in capitals but is text, each with the function nearest to it."""
        names = _CALL_IN_CAPITALS.findall(text)
        known = self._functions() if names else {}
        return {name: nearest(name, known, cutoff=0.5) for name in names if name not in known}

    def _parse_uncached(self, text: str) -> tuple[str | Template, tuple[str, ...]]:
        if not _CALL_START.search(text):
            return text, ()
        parser = _Parser(text, self._functions())
        parts = parser.parts()
        has_calls = any(isinstance(part, Call) for part in parts)
        return Template(text, parts) if has_calls else text, tuple(parser.quoted_calls)


class _Parser:
    def __init__(self, text: str, functions: Mapping[str, Function]) -> None:
        self.text = text
        self.functions = functions
        self.at = 0
        self.quoted_calls: list[str] = []

    def parts(self) -> tuple[str | Call, ...]:
        parts: list[str | Call] = []
        literal_from = 0
        inside_quotes = False  # opened within a word, as in x='@GV(a)'
        while (start := self.at) < len(self.text):
            if call := self._call(depth=1):
                parts += self.text[literal_from:start], call
                literal_from = self.at
            elif self.text[start] == "'" and not (inside_quotes and self.text[start - 1] != " "):
                names = _CALL_START.findall(self._take(_TOKEN))
                self.quoted_calls += [name for name in names if name.upper() in self.functions]
            else:
                word = self._take(_WORD if self.text[start] == "'" else _TOKEN)
                if "'" in word:
                    inside_quotes = _quoting_after(word, inside_quotes)
        parts.append(self.text[literal_from:])
        return tuple(part for part in parts if part != "")

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.at)
        assert match  # callers stop at the end of the text, and any character starts a token
        self.at = match.end()
        return match[0]

    def _next_character(self) -> str:
        self._take(_SPACES)
        return self.text[self.at : self.at + 1]

    def _call(self, depth: int) -> Call | None:
        start = _CALL_START.match(self.text, self.at)
        function = self.functions.get(start[1].upper()) if start else None
        if start is None or function is None:
            return None
        if depth > MAX_DEPTH:
            raise ExpressionError(f"calls are nested more than {MAX_DEPTH} deep")
        self.at = start.end()
        arguments: list[str | Call] = []
        while self._next_character() != ")":
            if arguments:
                self._expect_comma(start[0])
            arguments.append(self._argument(start[0], depth))
        self.at += 1
        if not function.accepts(len(arguments)):
            raise ExpressionError(
                f"{start[0]}...) cannot take {len(arguments)} argument(s): it is {function.usage}"
            )
        return Call(function, tuple(arguments), self.text[start.start() : self.at])

    def _expect_comma(self, call: str) -> None:
        if self.at == len(self.text):
            raise ExpressionError(f'{call} lacks its ")"')
        if self.text[self.at] != ",":
            raise ExpressionError(
                f'{call} needs "," or ")" before {self.text[self.at : self.at + 20]!r}: an argument'
                " is one word, number or call, so put it in 'single quotes' or use @CONCAT"
            )
        self.at += 1

    def _argument(self, call: str, depth: int) -> str | Call:
        first = self._next_character()
        if not first:
            raise ExpressionError(f'{call} lacks its ")"')
        if first in "(),":
            raise ExpressionError(f"{call} has an empty argument: write '' for empty text")
        return self._call(depth + 1) or unquote(self._take(_TOKEN))


def _quoting_after(word: str, inside_quotes: bool) -> bool:
    for quote in re.finditer("'", word):
        at = quote.start()
        is_apostrophe = word[at - 1 : at].isalpha() and word[at + 1 : at + 2].isalpha()
        inside_quotes = not inside_quotes and not is_apostrophe
    return inside_quotes
