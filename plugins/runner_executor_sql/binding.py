"""From a command with outside values and secrets in it to statements with bound parameters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from runner.sdk import Json, Outside, pieces
from runner_executor_sql.databases.base import Database, Place, Statement
from runner_executor_sql.lexing import END, HOLE, Token, statements

_CLAUSES = {"SELECT", "FROM", "WHERE", "BY", "HAVING", "LIMIT", "OFFSET", "SET", "VALUES", "JOIN"}
_BEFORE_NAME = {"", ";", ".", "BY", "INTO", "JOIN", "TABLE", "UPDATE"}
_BEFORE_CONDITION = {"WHERE", "HAVING", "ON", "AND", "OR", "NOT", "("}
_AFTER_CONDITION = {"", ";", ")", "AND", "OR", "ORDER", "GROUP", "LIMIT", "RETURNING"}
_BEFORE_TEXT_BY = {"IDENTIFIED", "TERMINATED", "ENCLOSED", "ESCAPED"}


@dataclass
class _Bracket:
    function: str = ""
    clause: str = ""
    awaits_and: bool = False
    holds_condition: bool = False


def bind(command: str, database: Database) -> list[Statement]:
    """Turn a command into statements whose outside values are bound parameters.

    Raises `ValueError` for an outside value that stands where only code can.
    """
    parts = pieces(command)
    if any(isinstance(part, str) and HOLE in part for part in parts):
        raise ValueError("the command holds a NUL character: is its file UTF-8?")
    tokens = database.syntax.tokens("".join(p if isinstance(p, str) else HOLE for p in parts))
    outside = (part for part in parts if isinstance(part, Outside))
    groups = statements(tokens) if database.takes_one_statement else [list(tokens)]
    return [_Binder(database, outside, group).statement() for group in groups if group]


@dataclass
class _Binder:
    database: Database
    outside: Iterator[Outside]
    tokens: list[Token]
    values: list[Json] = field(default_factory=list)
    brackets: list[_Bracket] = field(default_factory=lambda: [_Bracket()])
    has_secret: bool = False

    def statement(self) -> Statement:
        sql: list[str] = []
        words, before = [], ""
        has_values = any(HOLE in token.text for token in self.tokens)
        has_values &= self.database.takes_parameters(self.tokens[0].key)
        as_written = self.database.beside_parameters if has_values else str
        for index, token in enumerate(self.tokens):
            self._take(token.gap)  # a value in a comment is dropped
            sql.append(as_written(token.gap.replace(HOLE, "?")))
            if HOLE in token.text:
                place, found = self._place(index, before), self._take(token.text)
                self._check(index, place, found)
                bound = self._bind(index, place, found)
                if place.is_quoted and before in self.database.literal_types:
                    sql[-2:] = [f"CAST({bound} AS {before})"]  # DATE '...' takes no parameter
                else:
                    sql.append(f" {bound} ")
            else:
                sql.append(as_written(token.text))
            if token.kind == "word" and len(self.brackets) == 1:
                words.append(token.key)
            before = self._note(token.key, before)
        return Statement("".join(sql).strip(), self.values, words, self.has_secret)

    def _place(self, index: int, before: str) -> Place:
        inner, is_quoted = self.brackets[-1], self.tokens[index].kind != "hole"
        operator, operand = self._token(index - 3), self._token(index - 2)
        follows_column = (
            operand.kind in ("word", "name")
            and not operand.text[0].isdigit()
            and operator.key not in ("+", "-", "*", "/", "%")
        )
        after = self._token(index + 1).key
        return Place(before, after, inner.clause, inner.function, is_quoted, follows_column)

    def _token(self, index: int) -> Token:
        return self.tokens[index] if 0 <= index < len(self.tokens) else END

    def _take(self, text: str) -> list[Outside]:
        return list(islice(self.outside, text.count(HOLE)))

    def _note(self, key: str, before: str) -> str:
        """Follow brackets and clauses, and return what the next token comes after."""
        inner = self.brackets[-1]
        if key == "(":
            self.brackets.append(_Bracket(before, holds_condition=self._opens_condition(before)))
        elif key == ")" and len(self.brackets) > 1:
            self.brackets.pop()
        elif key == "BY" and before in _BEFORE_TEXT_BY:
            return before
        elif key == ";" or (key in _CLAUSES and before != "DISTINCT"):
            inner.clause = key
        elif key == "BETWEEN":
            inner.awaits_and = True
        elif key == "AND" and inner.awaits_and:
            inner.awaits_and = False
            return "BETWEEN"
        return key

    def _opens_condition(self, before: str) -> bool:
        return self.brackets[-1].holds_condition if before == "(" else before in _BEFORE_CONDITION

    def _check(self, index: int, place: Place, found: list[Outside]) -> None:
        previous, token, following = map(self._token, (index - 1, index, index + 1))
        is_glued = (not token.gap and previous.kind != "mark" and not place.is_quoted) or (
            not following.gap and (following.kind != "mark" or following.text == ".")
        )
        has_prefix = place.is_quoted and not token.gap and previous.text.upper() in ("X", "B", "&")
        is_table = place.before == place.clause == "FROM" and not place.function
        is_sort_key = place.clause == "BY" and place.before == ","
        if token.kind == "unclosed":
            what = "follow a quote that is not closed"
        elif token.kind == "name":
            what = "stand in a quoted name or a $$ block"
        elif is_glued or has_prefix or is_table or is_sort_key or place.before in _BEFORE_NAME:
            what = "be a statement, a name or part of a word"
        elif self._opens_condition(place.before) and place.after in _AFTER_CONDITION:
            what = "be a whole condition"  # MySQL and SQLite find the text '1=0' true
        else:
            return
        near = "".join(one.gap + one.text for one in self.tokens[max(0, index - 3) : index + 2])
        near = " ".join(near.split())[:100].replace(HOLE, "<value>")
        subject = "a secret" if all(one.is_secret for one in found) else "a value from outside"
        raise ValueError(
            f"{subject} cannot {what}, as in `{near}`: it is sent as a parameter."
            " Use @RAW(...) if you trust it"
        )

    def _bind(self, index: int, place: Place, found: list[Outside]) -> str:
        token, is_secret = self.tokens[index], all(one.is_secret for one in found)
        self.has_secret |= any(one.is_secret for one in found)
        is_literal = is_secret and not self.database.takes_parameters(self.tokens[0].key)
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
        token = self._token(index + 2)
        if not token.kind.endswith("text") or HOLE in token.text:
            raise ValueError("beside a value from outside, ESCAPE must be a literal")
        return token

    def _add(self, value: Json, place: Place) -> str:
        self.values.append(value)
        return self.database.placeholder(len(self.values), value, place)
