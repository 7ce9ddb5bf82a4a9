"""The names of a path that is about to be listed, moved or removed."""

import os

from runner.expressions.values import is_outside, pieces, show
from runner.sdk.helpers.paths import confined_path


def local_path(written: str) -> str:
    """Check a path or pattern of this machine, and return it with the author's `~/` expanded."""
    if not written:
        raise ValueError("a path is empty")
    first = pieces(written)[0]
    if isinstance(first, str) and first.startswith("~/"):
        written = os.path.expanduser("~") + written[1:]
    check_names(written)
    try:
        confined_path(written)
    except ValueError as error:
        if not is_outside(first):
            raise
        raise ValueError(f"{error}: to allow any path, write a / before the value") from None
    return written


def check_names(written: str) -> None:
    """Raise `ValueError` if outside data makes a name `..`, or ends in one that is empty or `.`.

    `data/@GV(name)` would then stand for all of `data`, or more.
    """
    names, filled, ends = [""], set[int](), set[int]()
    for piece in pieces(written):
        start = len(names) - 1
        first, *rest = show(piece).split("/")
        names[-1] += first
        names += rest
        if is_outside(piece):
            filled.update(range(start, len(names)))
            ends.add(len(names) - 1)
    for at in filled:
        if names[at] == ".." or (at in ends and names[at] in ("", ".")):
            raise ValueError(
                f"a value from outside cannot put {names[at]!r} in the path {show(written)!r}"
            )
