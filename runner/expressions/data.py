"""Strict JSON with a bound on nesting, for files and for data from outside."""

import json
import math
import re
from collections.abc import Callable
from itertools import accumulate

from runner.expressions.values import Json

MAX_DEPTH = 64

# The closing quote is optional so that an unclosed string is passed once, not once per quote in it.
STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
_NOT_BRACKETS = re.compile(rf'(?:[^"\[\]{{}}]++|{STRING})++', re.DOTALL)
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}


def _finite(written: str) -> float:
    number = float(written)
    if not math.isfinite(number):
        raise ValueError(f"{written} is not a JSON number")
    return number


_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


def parse_json(
    text: str, make_object: Callable[[list[tuple[str, Json]]], Json] | None = None
) -> Json:
    """Parse JSON. Raises `ValueError`, also for `NaN` and for nesting past `MAX_DEPTH`."""
    if text.count("[") + text.count("{") > MAX_DEPTH:
        depths = accumulate(map(_DEPTH_CHANGE.__getitem__, _NOT_BRACKETS.sub("", text)))
        if max(depths, default=0) > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} deep")
    if make_object is None:
        return _DECODER.decode(text)
    return json.loads(
        text, parse_constant=_finite, parse_float=_finite, object_pairs_hook=make_object
    )
