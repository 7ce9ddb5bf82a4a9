"""Paths that have outside data in them."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

from runner.expressions import lost_marks
from runner.expressions.values import Text, authors_folder, bare


def confined_path(written: str) -> Path:
    """Return the path that an evaluated string names.

    Raises `ValueError` if outside data takes it out of the folder that the author wrote.
    """
    if not isinstance(written, Text):
        if lost_marks.suspects.get():
            lost_marks.check(str(written))
        return Path(written)
    path, folder = bare(written), os.path.dirname(authors_folder(written)) or "."
    # Links are followed on both sides: one planted in a drop folder must not lead out of it.
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise ValueError(
            f"a value from outside takes the path {path!r} out of the folder {folder!r}"
        )
    return Path(path)


def _taking_text(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return method(*map(bare, arguments), **{key: bare(one) for key, one in keywords.items()})

    return call


# In Python 3.11, these methods pass their argument to `sys.intern`, which refuses any subclass of
# `str`. Without this, a plugin's `path.with_stem(value)` would fail for outside data alone.
if sys.version_info < (3, 12):
    for _owner, _name in (
        (PurePath, "with_name"),
        (PurePath, "match"),
        (Path, "glob"),
        (Path, "rglob"),
    ):
        setattr(_owner, _name, _taking_text(getattr(_owner, _name)))
