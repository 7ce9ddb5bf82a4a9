"""Compiled strings, and JSON whose strings are compiled."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from runner.expressions.function import Function
from runner.expressions.scope import Scope
from runner.expressions.values import Json, Text, Value, authored, join


@dataclass(frozen=True, slots=True)
class Call:
    """A compiled `@NAME(...)` call."""

    function: Function
    arguments: tuple["str | Call", ...]

    def evaluate(self, scope: Scope) -> Value:
        arguments = [
            argument if isinstance(argument, str) else unquote(argument.evaluate(scope))
            for argument in self.arguments
        ]
        return self.function(scope, arguments)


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
    """Fresh JSON with every call evaluated. Strings with outside data in them are `Text`."""
    if isinstance(compiled, Template):
        return compiled.evaluate(scope)
    if isinstance(compiled, dict):
        return {evaluate(key, scope): evaluate(child, scope) for key, child in compiled.items()}
    if isinstance(compiled, list):
        return [evaluate(child, scope) for child in compiled]
    return compiled


def evaluate_parameters(compiled: dict[Compiled, Compiled], scope: Scope) -> dict[str, Json]:
    """`evaluate` for a plugin's parameters, whose names only the author may choose."""
    return {
        authored(evaluate(key, scope), "a parameter's name"): evaluate(child, scope)
        for key, child in compiled.items()
    }


def literal_arguments(compiled: Compiled, function_name: str) -> Iterator[str]:
    """The first argument of each call of a function, where it is written out."""
    children: tuple[Compiled, ...] = ()
    match compiled:
        case Template(parts=children):
            pass
        case Call(function, children):
            if function.names[0] == function_name and isinstance(children[0], str):
                yield children[0]
        case dict():
            children = (*compiled, *compiled.values())
        case list():
            children = tuple(compiled)
    for child in children:
        yield from literal_arguments(child, function_name)


def unquote(value: Value) -> Value:
    """Drop one pair of the author's enclosing single quotes. Outside data keeps its own."""
    if isinstance(value, Text):
        first, *middle, last = value.pieces if len(value.pieces) > 1 else ("", "")
        if isinstance(first, str) and isinstance(last, str) and first[:1] == last[-1:] == "'":
            return join((first[1:], *middle, last[:-1]))
    elif isinstance(value, str) and len(value) > 1 and value[0] == value[-1] == "'":
        return value[1:-1]
    return value
