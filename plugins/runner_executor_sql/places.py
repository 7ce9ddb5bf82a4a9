"""Where each value stands in a statement, and the places where only code can."""

from dataclasses import dataclass
from typing import NamedTuple

from runner.sdk import Outside
from runner_executor_sql.lexing import END, HOLE, Token

_CLAUSES = {"SELECT", "FROM", "WHERE", "BY", "HAVING", "LIMIT", "OFFSET", "SET", "VALUES", "JOIN"}
_BEFORE_NAME = {"", ";", ".", "BY", "INTO", "JOIN", "TABLE", "UPDATE"}
_BEFORE_CONDITION = {"WHERE", "HAVING", "ON", "AND", "OR", "NOT", "("}
_AFTER_CONDITION = {"", ";", ")", "AND", "OR", "ORDER", "GROUP", "LIMIT", "RETURNING"}
_BEFORE_TEXT_BY = {"IDENTIFIED", "TERMINATED", "ENCLOSED", "ESCAPED"}
_ARITHMETIC = {"+", "-", "*", "/", "%"}


class Place(NamedTuple):
    """Where a parameter stands. Keywords are in capitals."""

    before: str
    after: str
    clause: str
    function: str
    """What precedes the innermost open bracket."""
    is_quoted: bool
    follows_column: bool
    """Whether the operand on the left of `before` is a name and nothing more."""
    opens_condition: bool


@dataclass
class _Bracket:
    function: str = ""
    clause: str = ""
    awaits_and: bool = False
    holds_condition: bool = False


class Outline:
    """A statement's tokens, read for their brackets and clauses."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.words: list[str] = []
        """The keywords and names outside all brackets, in capitals."""
        self.places: dict[int, Place] = {}
        """By the index of each token that holds a value."""
        self._brackets = [_Bracket()]
        before = ""
        for index, token in enumerate(tokens):
            if HOLE in token.text:
                self.places[index] = self._place(index, before)
            if token.kind == "word" and len(self._brackets) == 1:
                self.words.append(token.key)
            before = self._note(token.key, before)

    def token(self, index: int) -> Token:
        return self.tokens[index] if 0 <= index < len(self.tokens) else END

    def check(self, index: int, values: list[Outside]) -> None:
        """Raise `ValueError` if the values of a token stand where only code can."""
        if what := self.code_at(index) or (self._is_glued(index) and "be part of a word"):
            near = "".join(one.gap + one.text for one in self.tokens[max(0, index - 3) : index + 2])
            near = " ".join(near.split())[:100].replace(HOLE, "<value>")
            subject = "a secret" if all(one.is_secret for one in values) else "a value from outside"
            raise ValueError(
                f"{subject} cannot {what}, as in `{near}`: it is sent as a parameter."
                " Use @RAW(...) if you trust it"
            )

    def code_at(self, index: int) -> str | None:
        """Return what code a value would be, whether or not it is in quotes."""
        place, previous, token = self.places[index], self.token(index - 1), self.token(index)
        if token.kind == "unclosed":
            return "follow a quote that is not closed"
        if token.kind == "name":
            return "stand in a quoted name or a $$ block"
        is_suffix = not token.gap and previous.text.endswith("_")
        is_table = place.before == place.clause == "FROM" and not place.function
        is_sort_key = place.clause == "BY" and place.before == ","
        if is_suffix or is_table or is_sort_key or place.before in _BEFORE_NAME:
            return "be a statement or a name"
        if place.opens_condition and place.after in _AFTER_CONDITION:
            return "be a whole condition"  # MySQL and SQLite find the text '1=0' true
        return None

    def _is_glued(self, index: int) -> bool:
        previous, token, following = map(self.token, (index - 1, index, index + 1))
        if not following.gap and (following.kind != "mark" or following.text == "."):
            return True
        if self.places[index].is_quoted:
            return not token.gap and previous.text.upper() in ("X", "B", "&")
        return not token.gap and previous.kind != "mark"

    def _place(self, index: int, before: str) -> Place:
        inner, operator, operand = self._brackets[-1], self.token(index - 3), self.token(index - 2)
        is_name = operand.kind in ("word", "name") and not operand.text[0].isdigit()
        return Place(
            before=before,
            after=self.token(index + 1).key,
            clause=inner.clause,
            function=inner.function,
            is_quoted=self.tokens[index].kind != "hole",
            follows_column=is_name and operator.key not in _ARITHMETIC,
            opens_condition=self._opens_condition(before),
        )

    def _note(self, key: str, before: str) -> str:
        """Follow brackets and clauses, and return what the next token comes after."""
        inner = self._brackets[-1]
        if key == "(":
            self._brackets.append(_Bracket(before, holds_condition=self._opens_condition(before)))
        elif key == ")" and len(self._brackets) > 1:
            self._brackets.pop()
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
        return self._brackets[-1].holds_condition if before == "(" else before in _BEFORE_CONDITION
