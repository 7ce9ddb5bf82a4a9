"""The condition language of `depends_process`, `when` and `output_filter`."""

import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from runner.expressions.parser import Language
from runner.expressions.patterns import compile_match, is_found
from runner.expressions.scope import Scope
from runner.expressions.template import Compiled, evaluate
from runner.expressions.values import (
    ExpressionError,
    Json,
    Outside,
    Value,
    authored,
    comparable,
    pieces,
    show,
)

_ORDERINGS: dict[str, Callable[[Json, Json], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
OPERATORS = ("$eq", "$ne", *_ORDERINGS, "$in", "$nin", "$match")
_SPELLINGS = {"$true": ("true", "1"), "$false": ("false", "0")}


@dataclass(frozen=True, slots=True)
class Comparison:
    """A condition that compares two values."""

    left: Compiled
    operator: str
    """One of `OPERATORS`, `$true`, `$false`, or "" for equality as text."""
    right: Compiled = None

    def holds(self, scope: Scope) -> bool:
        scope = scope.trimming()
        return self.holds_for(evaluate(self.left, scope), scope)

    def holds_for(self, left: Json, scope: Scope) -> bool:
        right = evaluate(self.right, scope)
        match self.operator:
            case "$true" | "$false":
                return show(left) in _SPELLINGS[self.operator]
            case "":
                return _judged(left) == _judged(right)
            case "$match":
                pattern = compile_match(show(authored(right, "a regular expression")).strip())
                return is_found(pattern, show(left))
            case "$eq" | "$ne":
                return _equal(_judged(left), _judged(right)) == (self.operator == "$eq")
            case "$in" | "$nin":
                text = _judged(left)
                found = any(_equal(text, _judged(one)) for one in right)
                return found == (self.operator == "$in")
        return _ORDERINGS[self.operator](*comparable(_judged(left), _judged(right)))


def _judged(value: Value) -> str:
    """The text to compare. What a caller sent is not trimmed, as it would be used untrimmed."""
    is_sent = any(isinstance(piece, Outside) and not piece.is_output for piece in pieces(value))
    return show(value) if is_sent else show(value).strip()


def _equal(left: str, right: str) -> bool:
    has_blanks = left != left.strip() or right != right.strip()
    return left == right if has_blanks else bool(operator.eq(*comparable(left, right)))


@dataclass(frozen=True, slots=True)
class StateTest:
    """A condition on the state of a process, such as `{"$end": "A"}`."""

    test: str
    process: str


@dataclass(frozen=True, slots=True)
class AllOf:
    """A condition that holds if all its terms do: `$and`."""

    terms: tuple["Condition", ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    """A condition that holds if one of its terms does: `$or`."""

    terms: tuple["Condition", ...]


Condition: TypeAlias = Comparison | StateTest | AllOf | AnyOf


def parse_condition(
    written: Json, language: Language, state_tests: Collection[str] = (), *, every_key: bool = True
) -> Condition:
    """Compile a condition. Without `every_key`, only the first key of an object counts."""

    def parse(node: Json) -> Condition:
        if isinstance(node, list):
            return AllOf(tuple(map(parse, node)))
        if isinstance(node, str):
            return parse_key("$end" if state_tests else "$true", node)
        if not isinstance(node, dict):
            raise ExpressionError(f"{show(node) or 'null'} is not a condition")
        return one_or_all([parse_key(key, operand) for key, operand in counted(node)])

    def counted(node: dict[str, Json]) -> list[tuple[str, Json]]:
        return list(node.items())[: None if every_key else 1]

    def one_or_all(terms: list[Condition]) -> Condition:
        return terms[0] if len(terms) == 1 else AllOf(tuple(terms))

    def parse_key(key: str, operand: Json) -> Condition:
        if key in ("$and", "$or"):
            if not isinstance(operand, list):
                raise ExpressionError(f"{key} takes a list of conditions")
            return (AllOf if key == "$and" else AnyOf)(tuple(map(parse, operand)))
        if key in state_tests:
            if not isinstance(operand, str):
                raise ExpressionError(f"{key} takes the id of one process; join several with $and")
            return StateTest(key, operand)
        if key in _SPELLINGS:
            return Comparison(language.compile(operand), key)
        if key[:1] == "$" and key[1:].isalpha():
            known = ", ".join(("$and", "$or", *_SPELLINGS, *state_tests))
            raise ExpressionError(f"unknown condition {key}: use one of {known}")
        if not isinstance(operand, dict):
            return Comparison(language.compile(key), "", language.compile(operand))
        if not operand:
            raise ExpressionError(f"the comparison of {key!r} has no operator")
        return one_or_all([comparison(key, name, right) for name, right in counted(operand)])

    def comparison(left: str, name: str, right: Json) -> Comparison:
        if name not in OPERATORS:
            raise ExpressionError(f"unknown operator {name!r}: use one of {', '.join(OPERATORS)}")
        if name in ("$in", "$nin") and not isinstance(right, list):
            raise ExpressionError(f"{name} takes a list")
        compiled = language.compile(right)
        if name == "$match" and isinstance(compiled, str):
            compile_match(compiled.strip())
        return Comparison(language.compile(left), name, compiled)

    return parse(written)


def holds(condition: Condition, scope: Scope) -> bool:
    """Judge a condition that names no process."""
    match condition:
        case AllOf(terms):
            return all(holds(term, scope) for term in terms)
        case AnyOf(terms):
            return any(holds(term, scope) for term in terms)
    assert isinstance(condition, Comparison)
    return condition.holds(scope)


def comparisons_in(condition: Condition | None) -> Iterator[Comparison]:
    if isinstance(condition, Comparison):
        yield condition
    elif isinstance(condition, AllOf | AnyOf):
        for term in condition.terms:
            yield from comparisons_in(term)


def state_tests_in(condition: Condition | None) -> Iterator[StateTest]:
    if isinstance(condition, StateTest):
        yield condition
    elif isinstance(condition, AllOf | AnyOf):
        for term in condition.terms:
            yield from state_tests_in(term)
