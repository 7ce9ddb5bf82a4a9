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
    folders_of,
    is_data,
    is_outside,
    join,
    pieces,
)


@dataclass(frozen=True)
class Function:
    """A function that expressions can call. The `function` decorator makes one."""

    names: tuple[str, ...]
    body: Callable[..., Value]
    keeps_marks: bool
    tolerates_missing: bool = False
    """Whether a missing value in its arguments is simply empty."""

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
        return result if self.keeps_marks else made_from(arguments, result)


def made_from(arguments: Sequence[Value], result: Json) -> Value:
    """Mark a result as its arguments are marked. A count or a test of a secret is no secret.

    The author's folder stays the author's, so `inbox/<outside>` is still confined to `inbox` after,
    say, its extension is replaced.
    """
    if not any(map(is_data, arguments)):
        return result
    if not any(map(is_outside, arguments)):
        is_secret = result and isinstance(result, str | list | dict)
        return Outside(result, is_secret=True) if is_secret else result
    source = arguments[0]
    last = pieces(source)[-1] if isinstance(source, Text) else source
    is_output = isinstance(last, Outside) and last.is_output
    folder = authors_folder(source) if isinstance(source, Text) else ""
    # Half of a quotation must not become the author's while the other half turns into data.
    is_plain = folder and set(folder).isdisjoint("'\"`$(\\")
    if is_plain and isinstance(result, str) and result.startswith(folder):
        return join((folder, Outside(result[len(folder) :], is_output=is_output)))
    return Outside(result, is_output=is_output, folders=folders_of(source))


def function(
    *names: str, keeps_marks: bool = False, tolerates_missing: bool = False
) -> Callable[[Callable[..., Any]], Function]:
    """Make an expression function, named in capitals and followed by its aliases.

    Literal arguments arrive as text, the results of other calls with their JSON type. A first
    parameter called `scope` gets the `Scope`. If any argument is outside data or a secret, so is
    the result, unless `keeps_marks` is set: then the function gets marked values and answers for
    the marks. With `tolerates_missing`, a missing value in an argument fails no process.
    """
    capitals = tuple(name.upper() for name in names)
    return lambda body: Function(capitals, body, keeps_marks, tolerates_missing)
