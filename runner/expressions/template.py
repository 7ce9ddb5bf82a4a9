"""Compiled strings, and JSON whose strings are compiled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from runner.expressions.function import Function
from runner.expressions.scope import Scope
from runner.expressions.values import (
    ExpressionError,
    Json,
    Origin,
    Outside,
    Piece,
    Text,
    Value,
    authored,
    join,
    show,
    typed,
)

_MIN_DERIVED_SECRET = 8
"""A shorter part of a secret, such as a URL's scheme, is likely to be ordinary text."""


@dataclass(frozen=True, slots=True)
class Call:
    """A compiled `@NAME(...)` call."""

    function: Function
    arguments: tuple["str | Call", ...]
    source: str

    def evaluate(self, scope: Scope) -> Value:
        arguments: list[Value] = []
        for argument in self.arguments:
            if isinstance(argument, str):
                arguments.append(argument)
                continue
            missing_before = len(scope.missing)
            arguments.append(unquote(argument.evaluate(scope)))
            if len(scope.missing) > missing_before and self._tolerates_missing(arguments):
                del scope.missing[missing_before:]
                if (self.function.names[0], argument.function.names[0]) == ("IFNULL", "GV"):
                    arguments[-1] = ""  # a value with a gap in it is as good as missing
        result = self.function(scope, arguments)
        if isinstance(result, Outside):
            return self._traced(result, 0, scope)
        if isinstance(result, Text) and any(map(_is_new_secret, result.pieces)):
            return join(self._traced(piece, at, scope) for at, piece in enumerate(result.pieces))
        return result

    def _tolerates_missing(self, arguments: list[Value]) -> bool:
        """Whether the last of the arguments so far may be missing. Of `@IF`, one is used."""
        if self.function.names[0] == "IF":
            return len(arguments) != (2 if is_true(arguments[0]) else 3)
        return self.function.tolerates_missing

    def _traced(self, piece: Piece, index: int, scope: Scope) -> Piece:
        """Have a secret that this call made masked, and give it the call as its origin."""
        if isinstance(piece, str) or not _is_new_secret(piece):
            return piece
        if len(piece.text) >= _MIN_DERIVED_SECRET:
            scope.secrets.add(piece.text)
        return replace(piece, origin=Origin(self.source, index))


def _is_new_secret(piece: Piece) -> bool:
    return isinstance(piece, Outside) and piece.is_secret and piece.origin is None


def is_true(condition: Value) -> bool:
    return show(condition) == "true"


@dataclass(frozen=True, slots=True, eq=False)
class Template:
    """A string that holds at least one call."""

    source: str
    parts: tuple[str | Call, ...]

    def evaluate(self, scope: Scope) -> str:
        return join(part if isinstance(part, str) else part.evaluate(scope) for part in self.parts)


Compiled: TypeAlias = Json
"""JSON in which each string or key that holds a call is a `Template`."""


def evaluate(compiled: Compiled, scope: Scope) -> Json:
    """Fresh JSON with every call evaluated. Strings with data in them are `Text`."""
    if isinstance(compiled, Template):
        return compiled.evaluate(scope)
    if isinstance(compiled, dict):
        return {evaluate(key, scope): evaluate(child, scope) for key, child in compiled.items()}
    if isinstance(compiled, list):
        return [evaluate(child, scope) for child in compiled]
    return compiled


def evaluate_keeping_types(compiled: Compiled, scope: Scope) -> Value:
    """`evaluate`, except that a string that is one call gives that call's value with its type."""
    match compiled:
        case Template(parts=(Call() as call,)):
            return call.evaluate(scope)
        case dict():
            return {
                evaluate(key, scope): evaluate_keeping_types(child, scope)
                for key, child in compiled.items()
            }
        case list():
            return [evaluate_keeping_types(child, scope) for child in compiled]
    return evaluate(compiled, scope)


def evaluate_body(compiled: Compiled, scope: Scope) -> Json:
    """`evaluate`, except that a lone result, parameter or item that is not text keeps its type."""
    match compiled:
        case Template(parts=(Call(function, (str(name),)) as call,)) if function.names[
            0
        ] == "RESULT" or (function.names[0] == "GV" and scope.has_declared_type(name)):
            value = call.evaluate(scope)
            return join([value]) if isinstance(plain := typed(value), str) else plain
        case dict():
            return {
                evaluate(k, scope): evaluate_body(child, scope) for k, child in compiled.items()
            }
        case list():
            return [evaluate_body(child, scope) for child in compiled]
    return evaluate(compiled, scope)


def evaluate_strictly(
    compiled: Compiled, scope: Scope, evaluator: Callable[[Compiled, Scope], Value] = evaluate
) -> Value:
    """Evaluate what is to be acted on, such as a command or a file's name.

    A process's output loses its final newlines. Raises `ExpressionError` for a missing value.
    """
    return evaluate_whole(compiled, scope.trimming(), evaluator)


def evaluate_typed(compiled: Compiled, scope: Scope) -> Value:
    """`evaluate_strictly`, with the types kept."""
    return evaluate_strictly(compiled, scope, evaluate_keeping_types)


def evaluate_whole(
    compiled: Compiled, scope: Scope, evaluator: Callable[[Compiled, Scope], Value] = evaluate
) -> Value:
    """Evaluate with every newline kept. Raises `ExpressionError` for a missing value."""
    before = len(scope.missing)
    try:
        value = evaluator(compiled, scope)
    except ExpressionError:  # if a value is missing, that is the likely cause
        if len(scope.missing) == before:
            raise
    if missing := scope.missing[before:]:
        del scope.missing[before:]
        raise ExpressionError(scope.explain_missing(missing[0]))
    return value


def evaluate_parameters(compiled: dict[Compiled, Compiled], scope: Scope) -> dict[str, Json]:
    """`evaluate` for a plugin's parameters, whose names only the author may choose."""
    return {
        authored(evaluate(key, scope), "a parameter's name"): evaluate(child, scope)
        for key, child in compiled.items()
    }


def calls_in(compiled: Compiled) -> Iterator[Call]:
    """Every call in compiled JSON, nested ones too."""
    children: tuple[Compiled, ...] = ()
    match compiled:
        case Template(parts=children):
            pass
        case Call(arguments=children):
            yield compiled
        case dict():
            children = (*compiled, *compiled.values())
        case list() | tuple():
            children = tuple(compiled)
    for child in children:
        if not isinstance(child, str):
            yield from calls_in(child)


def literal_arguments(compiled: Compiled, *function_names: str) -> Iterator[str]:
    """The first argument of each call of these functions, where it is written out."""
    for call in calls_in(compiled):
        if call.function.names[0] in function_names and isinstance(call.arguments[0], str):
            yield call.arguments[0]


def unquote(value: Value) -> Value:
    """Drop one pair of the author's enclosing single quotes. Outside data keeps its own."""
    if isinstance(value, Text):
        first, *middle, last = value.pieces if len(value.pieces) > 1 else ("", "")
        if isinstance(first, str) and isinstance(last, str) and first[:1] == last[-1:] == "'":
            return join((first[1:], *middle, last[:-1]))
    elif isinstance(value, str) and len(value) > 1 and value[0] == value[-1] == "'":
        return value[1:-1]
    return value
