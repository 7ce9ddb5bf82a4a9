"""How a Python function becomes an `@NAME(...)` call."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from runner.expressions.scope import Scope
from runner.expressions.values import (
    ExpressionError,
    Json,
    Outside,
    Text,
    Value,
    authors_folder,
    bare,
    check_size,
    is_outside,
    join,
)


@dataclass(frozen=True)
class Function:
    """A function that expressions can call. The `function` decorator makes one."""

    names: tuple[str, ...]
    body: Callable[..., Value]
    keeps_marks: bool

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.body).parameters.values())

    @cached_property
    def _takes_scope(self) -> bool:
        return any(parameter.name == "scope" for parameter in self._parameters[:1])

    @cached_property
    def usage(self) -> str:
        """How to call it, as in `@LPAD(text, length, [pad])`."""
        spelt = (
            f"{p.name}..."
            if p.kind is p.VAR_POSITIONAL
            else p.name
            if p.default is p.empty
            else f"[{p.name}]"
            for p in self._parameters[self._takes_scope :]
        )
        return f"@{self.names[0]}({', '.join(spelt)})"

    def accepts(self, count: int) -> bool:
        parameters = self._parameters[self._takes_scope :]
        fixed = [p for p in parameters if p.kind is not p.VAR_POSITIONAL]
        required = sum(p.default is p.empty for p in fixed)
        return required <= count and (count <= len(fixed) or len(fixed) < len(parameters))

    def __call__(self, scope: Scope, arguments: Sequence[Value]) -> Value:
        given = arguments if self.keeps_marks else [bare(argument) for argument in arguments]
        try:
            result = self.body(scope, *given) if self._takes_scope else self.body(*given)
            if isinstance(result, str):
                check_size(len(result))
        except ExpressionError:
            raise
        except Exception as error:
            raise ExpressionError(f"@{self.names[0]}: {error}") from error
        if not self.keeps_marks and any(map(is_outside, arguments)):
            return made_from(arguments[0], result)
        return result


def made_from(source: Value, result: Json) -> Value:
    """Mark a result as outside data, except for the author's folder if it still starts with it.

    So `inbox/<outside>` stays confined to `inbox` after, say, its extension is replaced.
    """
    folder = authors_folder(source) if isinstance(source, Text) else ""
    # Half of a quotation must not become the author's while the other half turns into data.
    is_plain = folder and set(folder).isdisjoint("'\"`$(\\")
    if is_plain and isinstance(result, str) and result.startswith(folder):
        return join((folder, Outside(result[len(folder) :])))
    return Outside(result)


def function(*names: str, keeps_marks: bool = False) -> Callable[[Callable[..., Any]], Function]:
    """Make an expression function, named in capitals and followed by its aliases.

    Literal arguments arrive as text, the results of other calls with their JSON type. A first
    parameter called `scope` gets the `Scope`. If any argument is outside data, so is the result,
    unless `keeps_marks` is set: then the function gets marked values and answers for the marks.
    """
    return lambda body: Function(tuple(name.upper() for name in names), body, keeps_marks)
