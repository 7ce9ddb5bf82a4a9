"""Arithmetic with JavaScript's answers, except that whole numbers of up to 21 digits stay exact."""

import math
import operator
import random
from collections.abc import Callable
from decimal import Decimal
from functools import reduce

from runner.expressions.function import Function, function
from runner.expressions.values import Json, as_number, show, whole_number

_EXACT_BELOW = 10**21
_MAX_DECIMALS = 100
_WORDS = {"": 0, "true": 1, "false": 0, "Infinity": math.inf, "-Infinity": -math.inf}


def _number(value: Json) -> float:
    number = as_number(value)
    if number is None:
        return math.nan if isinstance(value, dict) else _spelt(show(value).strip())
    if isinstance(number, int):
        return number if abs(number) < _EXACT_BELOW else float(Decimal(number))
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def _spelt(text: str) -> float:
    number = as_number(text)
    return _WORDS.get(text, math.nan) if number is None else _number(number)


def _fold(name: str, combine: Callable[[float, float], float]) -> Function:
    def fold(number: Json, *more: Json) -> float:
        return reduce(lambda a, b: _number(combine(a, _number(b))), more, _number(number))

    return function(name)(fold)


def _binary(name: str, combine: Callable[[float, float], float]) -> Function:
    return function(name)(lambda a, b: _number(combine(_number(a), _number(b))))


def _unary(name: str, compute: Callable[[float], float]) -> Function:
    def apply(number: Json) -> float:
        try:
            return _number(compute(_number(number)))
        except ValueError:
            return math.nan
        except OverflowError:  # an infinity was rounded, or e was raised too high
            return math.copysign(math.inf, _number(number))

    return function(name)(apply)


def _divide(a: float, b: float) -> float:
    if b == 0:
        return a * math.inf
    return a // b if isinstance(a, int) and isinstance(b, int) and a % b == 0 else a / b


def _remainder(a: float, b: float) -> float:
    if b == 0 or math.isinf(a):
        return math.nan
    return abs(a) % abs(b) * (-1 if a < 0 else 1)


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 == 1 else math.inf
    except ValueError:
        return math.inf if base == 0 else math.nan


def _round_half_up(number: float) -> int:
    below = math.floor(number)
    return below + (number - below >= 0.5)


add = _fold("ADD", operator.add)
subtract = _fold("SUBTRACT", operator.sub)
multiply = _fold("MULTIPLY", operator.mul)
largest = _fold("MAX", lambda a, b: b if math.isnan(b) else max(a, b))
smallest = _fold("MIN", lambda a, b: b if math.isnan(b) else min(a, b))
divide = _binary("DIVIDE", _divide)
modulus = _binary("MODULUS", _remainder)
power = _binary("POW", _power)
absolute = _unary("ABS", abs)
ceiling = _unary("CEIL", math.ceil)
floor = _unary("FLOOR", math.floor)
rounded = _unary("ROUND", _round_half_up)
square_root = _unary("SQRT", math.sqrt)
exponential = _unary("EXP", math.exp)
logarithm = _unary("LOG", lambda number: math.log(number) if number else -math.inf)
sine = _unary("SIN", math.sin)
cosine = _unary("COS", math.cos)
tangent = _unary("TAN", math.tan)
arc_sine = _unary("ASIN", math.asin)
arc_cosine = _unary("ACOS", math.acos)
arc_tangent = _unary("ATAN", math.atan)


@function("RANDOM")
def random_number(decimals: Json = "", low: Json = 0, high: Json = 0) -> Json:
    start, stop = _number(low), _number(high) + 1
    if not -_EXACT_BELOW < start < stop < _EXACT_BELOW:
        raise ValueError("the bounds must be numbers, the lower one first")
    if decimals == "":
        return start + random.random() * (stop - start)
    places = whole_number(decimals, "the number of decimals")
    if not 0 <= places <= _MAX_DECIMALS:
        raise ValueError(f"the number of decimals must be from 0 to {_MAX_DECIMALS}")
    # Drawing a step, rather than rounding a draw, keeps a die from showing 7.
    first, last = (math.ceil(Decimal(str(bound)).scaleb(places)) for bound in (start, stop))
    return f"{Decimal(f'{random.randrange(first, last)}e-{places}'):f}"
