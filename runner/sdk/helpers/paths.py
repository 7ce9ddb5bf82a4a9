"""Paths that have outside data in them."""

import os
from pathlib import Path

from runner.expressions import lost_marks
from runner.expressions.values import authors_folder, bare, folders_of, is_outside, show


def confined_path(written: str) -> Path:
    """Return the path that an evaluated string names.

    Raises `ValueError` if outside data takes it out of the folder that the author wrote. A
    path that a trigger gives may also lie in that trigger's own folders.
    """
    if not is_outside(written):
        if lost_marks.suspects.get():
            lost_marks.check(show(written))
        return Path(bare(written))
    path, folder = bare(written), os.path.dirname(bare(authors_folder(written))) or "."
    # Links are followed on both sides: one planted in a drop folder must not lead out of it.
    real = Path(os.path.realpath(path))
    if not any(
        real.is_relative_to(os.path.realpath(one)) for one in (folder, *folders_of(written))
    ):
        raise ValueError(
            f"a value from outside takes the path {path!r} out of the folder {folder!r}"
        )
    return Path(path)
