"""From a command with outside values and secrets in it to statements with bound parameters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from runner.sdk import Json, Outside, pieces
from runner_executor_sql.databases.base import Database, Statement
from runner_executor_sql.lexing import HOLE, Syntax, Token, statements
from runner_executor_sql.places import Outline, Place


def bind(command: str, database: Database) -> list[Statement]:
    """Turn a command into statements whose outside values are bound parameters.

    Raises `ValueError` for an outside value that stands where only code can.
    """
    tokens, outside = _read(command, database.syntax)
    groups = statements(tokens) if database.takes_one_statement else [list(tokens)]
    return [_Binder(database, outside, Outline(group)).statement() for group in groups if group]


def check_places(command: str, syntax: Syntax) -> None:
    """Raise as `bind` is sure to, whatever the command's other calls turn out to give."""
    tokens, outside = _read(command, syntax)
    outline = Outline(list(tokens))
    for index, token in enumerate(outline.tokens):
        _take(outside, token.gap)
        if (
            (found := _take(outside, token.text))
            and token.kind != "unclosed"
            and outline.code_at(index)
        ):
            outline.check(index, found)


def _read(command: str, syntax: Syntax) -> tuple[Iterator[Token], Iterator[Outside]]:
    parts = pieces(command)
    if any(isinstance(part, str) and HOLE in part for part in parts):
        raise ValueError("the command holds a NUL character: is its file UTF-8?")
    tokens = syntax.tokens("".join(part if isinstance(part, str) else HOLE for part in parts))
    return tokens, (part for part in parts if isinstance(part, Outside))


def _take(outside: Iterator[Outside], text: str) -> list[Outside]:
    return list(islice(outside, text.count(HOLE)))


@dataclass
class _Binder:
    database: Database
    outside: Iterator[Outside]
    outline: Outline
    values: list[Json] = field(default_factory=list)
    has_secret: bool = False

    @property
    def _takes_parameters(self) -> bool:
        return self.database.takes_parameters(self.outline.tokens[0].key)

    def statement(self) -> Statement:
        outline, sql = self.outline, list[str]()
        has_values = outline.places and self._takes_parameters
        as_written = self.database.beside_parameters if has_values else str
        for index, token in enumerate(outline.tokens):
            _take(self.outside, token.gap)  # a value in a comment is dropped
            sql.append(as_written(token.gap.replace(HOLE, "?")))
            if place := outline.places.get(index):
                outline.check(index, found := _take(self.outside, token.text))
                bound = self._bind(index, place, found)
                if place.is_quoted and place.before in self.database.literal_types:
                    sql[-2:] = [f"CAST({bound} AS {place.before})"]  # DATE '...' takes no parameter
                else:
                    sql.append(f" {bound} ")
            else:
                sql.append(as_written(token.text))
        return Statement("".join(sql).strip(), self.values, outline.words, self.has_secret)

    def _bind(self, index: int, place: Place, found: list[Outside]) -> str:
        token, is_secret = self.outline.tokens[index], all(one.is_secret for one in found)
        self.has_secret |= any(one.is_secret for one in found)
        is_literal = is_secret and not self._takes_parameters
        if is_literal and not place.is_quoted:
            return self.database.literal(found[0].verbatim)
        if not place.is_quoted:
            value = found[0].value
            is_list = isinstance(value, list) and place.function == "IN"
            if is_list and not value:
                raise ValueError("the list for IN (...) is empty")
            listed = value if is_list else [value]
            return ", ".join(self._add(self.database.bare(one, place), place) for one in listed)
        own, texts = self.database.syntax.literal_parts(token), [one.verbatim for one in found]
        suffix = ""
        if place.before in ("LIKE", "ILIKE") and any(own) and place.after != "|":
            # The author wrote the pattern, so % and _ from outside match only themselves.
            if place.after == "ESCAPE":
                mark = self.database.syntax.literal_parts(self._escape_literal(index))[0]
            elif not (mark := self.database.like_escape):
                mark, suffix = "!", " ESCAPE '!'"
                own = [part.replace("!", "!!") for part in own]
            special = re.compile(f"(?=[%_{re.escape(mark)}])")
            texts = [mark.join(special.split(text)) for text in texts]
        text = "".join(part + value for part, value in zip(own, [*texts, ""], strict=True))
        return (self.database.literal(text) if is_literal else self._add(text, place)) + suffix

    def _escape_literal(self, index: int) -> Token:
        token = self.outline.token(index + 2)
        if not token.kind.endswith("text") or HOLE in token.text:
            raise ValueError("if a LIKE pattern has a value from outside, ESCAPE must be a literal")
        return token

    def _add(self, value: Json, place: Place) -> str:
        self.values.append(value)
        return self.database.placeholder(len(self.values), value, place)
