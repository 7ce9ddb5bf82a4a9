"""`output_filter` and `output_order`."""

from collections.abc import Sequence
from functools import partial

from runner.expressions.conditions import AllOf, AnyOf, Comparison, Condition
from runner.expressions.scope import Scope
from runner.expressions.template import evaluate
from runner.expressions.values import Json, as_number, bare, show


def filter_rows(rows: list[Json], condition: Condition, scope: Scope) -> list[Json]:
    scope = scope.trimming()

    def matching(condition: Condition, among: Sequence[int]) -> Sequence[int]:
        match condition:
            case AllOf(terms):
                for term in terms:
                    among = matching(term, among)
                return among
            case AnyOf(terms):
                return list(dict.fromkeys(i for term in terms for i in matching(term, among)))
        assert isinstance(condition, Comparison)
        name = show(evaluate(condition.left, scope))
        return [i for i in among if condition.holds_for(_field(rows[i], name), scope)]

    return [rows[index] for index in matching(condition, range(len(rows)))]


def order_rows(rows: list[Json], order: Sequence[tuple[str, bool]]) -> list[Json]:
    for name, descending in reversed(order):
        rows = sorted(rows, key=partial(_rank, name), reverse=descending)
    return rows


def _field(row: Json, name: str) -> Json:
    return bare(row.get(name)) if isinstance(row, dict) else None


def _rank(name: str, row: Json) -> tuple[int, Json]:
    """Return a row's sort key: numbers first, then text, then what is missing."""
    value = _field(row, name)
    if value is None:
        return 2, ""
    return (1, show(value)) if isinstance(value, str) or as_number(value) is None else (0, value)
