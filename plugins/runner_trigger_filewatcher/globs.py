"""Patterns for paths: `*`, `?`, `[a-z]`, `{csv,txt}` and `**`."""

import fnmatch
import re
from collections.abc import Sequence

_MAX_ALTERNATIVES = 1000
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def is_pattern(name: str) -> bool:
    return not set(name).isdisjoint("*?[") or _BRACES.search(name) is not None


def _alternatives(pattern: str) -> list[str]:
    done, waiting = [], [pattern]
    while waiting:
        one = waiting.pop()
        if braces := _BRACES.search(one):
            before, after = one[: braces.start()], one[braces.end() :]
            waiting += [before + option + after for option in braces[1].split(",")]
        else:
            done.append(one)
        if len(done) > _MAX_ALTERNATIVES:
            raise ValueError(f"{pattern!r} has over {_MAX_ALTERNATIVES} alternatives")
    return done


class Glob:
    """Matches a path name by name, so that no path, however deep, makes it backtrack."""

    def __init__(self, pattern: str, *, matches_hidden: bool = False) -> None:
        self.is_anchored = not pattern.startswith("**")
        self._matches_hidden = matches_hidden
        # The alternatives lie end to end. None is where one ends; its place means "matched".
        self._steps: list[re.Pattern[str] | str | None] = []
        starts = []
        for alternative in _alternatives(pattern):
            starts.append(len(self._steps))
            self._steps += [*map(self._step, alternative.split("/")), None]
        self._start = self._with_skips(set(starts))

    def _step(self, name: str) -> re.Pattern[str] | str:
        if name == "**":
            return name
        visible = "" if self._matches_hidden or name.startswith(".") else r"(?!\.)"
        return re.compile(visible + fnmatch.translate(name))

    def matches(self, names: Sequence[str]) -> bool:
        return any(self._steps[at] is None for at in self._places_after(names))

    def may_match_below(self, names: Sequence[str]) -> bool:
        return any(self._steps[at] is not None for at in self._places_after(names))

    def _places_after(self, names: Sequence[str]) -> set[int]:
        places = self._start
        for name in names:
            reached = set()
            for at in places:
                step = self._steps[at]
                if isinstance(step, str):
                    if self._matches_hidden or not name.startswith("."):
                        reached.add(at)
                elif step and step.match(name):
                    reached.add(at + 1)
            places = self._with_skips(reached)
        return places

    def _with_skips(self, places: set[int]) -> set[int]:
        """`**` may stand for no folder at all."""
        for at in list(places):
            while self._steps[at] == "**":
                at += 1
                places.add(at)
        return places
