"""Paths that have outside data in them."""

import os
from itertools import takewhile
from pathlib import Path

from runner.expressions.values import Text


def confined_path(written: str) -> Path:
    """The path that an evaluated string names. Outside data cannot leave the author's folder."""
    if not isinstance(written, Text):
        return Path(written)
    leading = takewhile(lambda piece: isinstance(piece, str), written.pieces)
    folder = os.path.dirname("".join(map(str, leading))) or "."
    # Links are followed on both sides: one planted in a drop folder must not lead out of it.
    if not Path(os.path.realpath(written)).is_relative_to(os.path.realpath(folder)):
        raise ValueError(
            f"a value from outside takes the path {str(written)!r} out of the folder {folder!r}"
        )
    return Path(str(written))
