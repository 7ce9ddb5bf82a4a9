"""Comparing and choosing."""

import operator
from collections.abc import Callable

from runner.expressions.function import Function, function
from runner.expressions.template import is_true
from runner.expressions.values import Json, Value, bare, comparable


def _comparison(name: str, holds: Callable[[Json, Json], bool]) -> Function:
    return function(name, tolerates_missing=True)(
        lambda left, right: holds(*comparable(left, right))
    )


equal = _comparison("EQ", operator.eq)
not_equal = _comparison("NE", operator.ne)
greater = _comparison("GT", operator.gt)
greater_or_equal = _comparison("GTE", operator.ge)
less = _comparison("LT", operator.lt)
less_or_equal = _comparison("LTE", operator.le)


@function("IF", keeps_marks=True)
def choose(condition: Value, then: Value, otherwise: Value = "") -> Value:
    return then if is_true(condition) else otherwise


@function("IFNULL", keeps_marks=True, tolerates_missing=True)
def if_null(value: Value, if_empty: Value, otherwise: Value = None) -> Value:
    if bare(value) in (None, "", 0):
        return if_empty
    return value if otherwise is None else otherwise
