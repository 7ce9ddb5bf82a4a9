"""A process's parameters as far as they are known at load, with the data in them marked."""

import contextlib
from collections.abc import Callable

from runner.expressions.scope import Scope
from runner.expressions.template import Call, Compiled, Template
from runner.expressions.values import ExpressionError, Json, Outside, Value, is_outside, join
from runner.plan.values.reads import VALUE_READERS

_ANY = "0"
"""It is a word, a number and a name at once, so it fits wherever any value does."""


def with_stand_ins(
    compiled: Compiled, is_from_outside: Callable[[str], bool], scope: Scope
) -> Json:
    """Put a stand-in for each call. It is outside data only if the call's value always is.

    `is_from_outside` says that of a value's name. A secret that can be read stands for itself.
    """

    def stand_in(part: str | Call) -> Value:
        if isinstance(part, str):
            return part
        name, arguments = part.function.names[0], part.arguments
        literal = arguments[0] if arguments and isinstance(arguments[0], str) else None
        if name == "SECRET" and literal:
            with contextlib.suppress(ExpressionError):
                return part.evaluate(scope)
        if name in VALUE_READERS:
            is_data = literal is not None and is_from_outside(literal)
        elif part.function.keeps_marks:
            is_data = name == "RESULT"
        else:
            is_data = any(is_outside(stand_in(argument)) for argument in arguments)
        return Outside(_ANY) if is_data else _ANY

    def fill(node: Compiled) -> Json:
        if isinstance(node, Template):
            return join(map(stand_in, node.parts))
        if isinstance(node, dict):
            return {fill(key): fill(child) for key, child in node.items()}
        return [fill(child) for child in node] if isinstance(node, list) else node

    return fill(compiled)
