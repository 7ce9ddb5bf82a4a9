"""The names of a path that is about to be listed, moved or removed."""

from runner.expressions.values import is_outside, pieces, show


def check_names(written: str) -> None:
    """Raise `ValueError` if outside data makes a name of the path empty, `.` or `..`.

    `data/@GV(name)` would then stand for all of `data`, or more.
    """
    names, filled = [""], set[int]()
    for piece in pieces(written):
        first, *rest = show(piece).split("/")
        if is_outside(piece):
            filled.update(range(len(names) - 1, len(names) + len(rest)))
        names[-1] += first
        names += rest
    for at in filled:
        is_start = at == 0 and len(names) > 1 and at + 1 in filled  # `/tmp/a` or `./-a`
        if names[at] == ".." or (names[at] in ("", ".") and not is_start):
            raise ValueError(
                f"a value from outside cannot put {names[at]!r} in the path {show(written)!r}"
            )
