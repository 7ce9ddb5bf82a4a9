"""Patterns for paths: `*`, `?`, `[a-z]`, `{csv,txt}` and `**`. Outside data is never a pattern."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from runner.expressions.values import Outside, join, pieces
from runner.sdk.helpers.paths import confined_path

UNFINISHED = ("~", ".tmp", ".part", ".partial", ".filepart", ".crdownload")
"""How the names of files end that are still being written."""

_MAX_ALTERNATIVES = 1000
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")

# A path can hold every character that might serve as an escape, but no high surrogate. So escaped
# text starts with one, and each of its special characters is swapped for another.
_ESCAPED = "\ud800"
_STAND_INS = {character: chr(0xD800 + ord(character)) for character in "*?[]!-{},"}
_ESCAPE = str.maketrans(_STAND_INS)
_UNESCAPE = str.maketrans({_ESCAPED: ""} | {new: old for old, new in _STAND_INS.items()})
_UNESCAPE_IN_REGEX = str.maketrans({new: f"\\{old}" for old, new in _STAND_INS.items()})


def escape(text: str) -> str:
    """Return a pattern that matches only this text."""
    return _ESCAPED + text.translate(_ESCAPE)


def split_root(pattern: str) -> tuple[str, str]:
    """Split a pattern before its first name that has a wildcard. The rest is empty if none has.

    A folder that exists under a name such as `[2024]` is taken for that folder.
    """
    names = pattern.split("/")
    for at, name in enumerate(names):
        if _has_star_or_question_mark(name) or (
            _is_pattern(name) and not os.path.isdir(_unescape("/".join(names[: at + 1])))
        ):
            return "/".join(names[:at]) or ("/" if at else "."), "/".join(names[at:])
    return pattern, ""


def expand(written: str, *, braces: bool = False) -> list[str]:
    """Return the paths that an evaluated string names, sorted. It reads the disk.

    The string is a pattern only if the author wrote a `*` or a `?` in it or, with `braces`, an
    `{a,b}`. Otherwise it is one path, which need not exist. Raises `ValueError` if outside data
    leaves the author's folder.
    """
    pattern = "".join(
        piece if isinstance(piece, str) else escape(piece.text) for piece in pieces(written)
    )
    if not (_has_star_or_question_mark(pattern) or (braces and _BRACES.search(pattern))):
        return [str(confined_path(written))]
    rest = split_root(pattern)[1]
    root = pattern.removesuffix(rest)
    for alternative in _alternatives(rest):
        _check_confined(root + alternative)
    return Glob(rest).find(_unescape(root))


def ignoring(pattern: str) -> "Glob":
    """Compile an `ignore` pattern.

    A bare name counts at any depth, and a folder stands for all that is in it.
    """
    pattern = os.path.normpath(pattern)
    return Glob(f"{pattern}/**" if "/" in pattern else f"**/{pattern}/**", matches_hidden=True)


class Glob:
    """A compiled pattern. It matches name by name, so that no path makes it backtrack.

    A wildcard matches a name that starts with a dot only with `matches_hidden`.
    """

    def __init__(self, pattern: str, *, matches_hidden: bool = False) -> None:
        self.is_anchored = not pattern.startswith("**")
        self._matches_hidden = matches_hidden
        self._alternatives = [one.split("/") for one in _alternatives(pattern)]
        # The alternatives lie end to end. None is where one ends; its position means "matched".
        self._steps: list[re.Pattern[str] | str | None] = []
        starts = set()
        for names in self._alternatives:
            starts.add(len(self._steps))
            self._steps += [n if n == "**" else _compile(n, matches_hidden) for n in names]
            self._steps.append(None)
        self._start = self._with_skips(starts)

    def matches(self, names: Sequence[str]) -> bool:
        """Return whether the path that has these names matches."""
        return any(self._steps[at] is None for at in self._positions_after(names))

    def may_match_below(self, names: Sequence[str]) -> bool:
        """Return whether a path inside the folder that has these names could match."""
        return any(self._steps[at] is not None for at in self._positions_after(names))

    def find(self, folder: str) -> list[str]:
        """Return the matching paths in a folder, sorted. It follows links, and skips errors."""
        found: set[str] = set()
        for names in self._alternatives:
            paths = [folder]
            for name in [*names, "*"] if names[-1] == "**" else names:
                paths = [below for path in paths for below in self._descend(path, name)]
            found.update(filter(os.path.lexists, paths))
        return sorted(found)

    def _descend(self, folder: str, name: str) -> Iterator[str]:
        """Yield the paths that one name of the pattern leads to from a folder."""
        if name == "**":
            yield folder
            for entry in _entries(folder):
                if self._is_visible(entry.name) and _is_folder(entry):
                    yield from self._descend(os.path.join(folder, entry.name), name)
        elif _is_pattern(name):
            regex, prefix = _compile(name, self._matches_hidden), os.path.join(folder, "")
            yield from (prefix + one.name for one in _entries(folder) if regex.match(one.name))
        elif literal := _unescape(name):  # no listing shows `..`, and a folder may forbid one
            yield os.path.join(folder, literal)
        else:
            yield f"{folder}/"

    def _is_visible(self, name: str) -> bool:
        return self._matches_hidden or not name.startswith(".")

    def _positions_after(self, names: Sequence[str]) -> set[int]:
        positions = self._start
        for name in names:
            reached = set()
            for at in positions:
                step = self._steps[at]
                if isinstance(step, str):
                    if self._is_visible(name):
                        reached.add(at)
                elif step and step.match(name):
                    reached.add(at + 1)
            positions = self._with_skips(reached)
        return positions

    def _with_skips(self, positions: set[int]) -> set[int]:
        """Add the position after each `**`, which may stand for no folder at all."""
        for at in list(positions):
            while self._steps[at] == "**":
                at += 1
                positions.add(at)
        return positions


def _unescape(pattern: str) -> str:
    return pattern.translate(_UNESCAPE)


def _has_star_or_question_mark(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def _is_pattern(name: str) -> bool:
    return _has_star_or_question_mark(name) or "[" in name or _BRACES.search(name) is not None


def _alternatives(pattern: str) -> list[str]:
    """Expand the braces of a pattern."""
    done, waiting = [], [pattern]
    while waiting:
        one = waiting.pop()
        if braces := _BRACES.search(one):
            before, after = one[: braces.start()], one[braces.end() :]
            waiting += [before + option + after for option in braces[1].split(",")]
        else:
            done.append(one)
        if len(done) > _MAX_ALTERNATIVES:
            raise ValueError(f"{_unescape(pattern)!r} has over {_MAX_ALTERNATIVES} alternatives")
    return done


@lru_cache(maxsize=1024)
def _compile(name: str, matches_hidden: bool) -> re.Pattern[str]:
    name = name.replace(_ESCAPED, "")
    visible = "" if matches_hidden or name.startswith(".") else r"(?!\.)"
    return re.compile(visible + fnmatch.translate(name).translate(_UNESCAPE_IN_REGEX))


def _check_confined(alternative: str) -> None:
    """Raise `ValueError` if outside data could take a pattern with no braces out of its folder."""
    written, has_outside_data, rest = alternative.partition(_ESCAPED)
    if has_outside_data:
        path = str(confined_path(join([written, Outside(_unescape(rest))])))
        # `**` may stand for no folder, and a `..` after it then climbs one higher than it seems to.
        if ".." in _unescape(alternative.partition("**")[2]).split("/"):
            raise ValueError(f"a value from outside takes the pattern {path!r} out of its folder")


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder or ".") as entries:
            return list(entries)
    except OSError:
        return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # such as a link that leads to itself
        return False
