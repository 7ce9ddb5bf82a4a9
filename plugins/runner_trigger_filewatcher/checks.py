"""Checking whether a file is complete, and what became of it. Everything here blocks."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from runner.sdk.helpers.files import Stamp, has_writer, opened, stamp_of
from runner_trigger_filewatcher.candidates import Candidate
from runner_trigger_filewatcher.events import EventBuffer
from runner_trigger_filewatcher.scan import Area
from runner_trigger_filewatcher.settings import Settings
from runner_trigger_filewatcher.state import Changes
from runner_trigger_filewatcher.versions import (
    Version,
    conditions_met,
    is_unaltered,
    read_version,
)

_MAX_BACKOFF_SECONDS = 1.0
_MARKER_SETTLE = 0.1


@dataclass(frozen=True, slots=True)
class NotYet:
    """The verdict on a file that is not complete yet."""

    check_again_at: float | None
    """None while it waits for its marker."""


@dataclass(frozen=True, slots=True)
class Finding:
    """The verdict on a path that has settled: what to store, and what to fire."""

    changes: Changes = field(default_factory=dict)
    condition: str | None = None
    """The one to fire, if the plan asks for any that was met."""
    stamp: Stamp | None = None
    has_successor: bool = False
    """A file took a folder's name, or the reverse, and is still to be dealt with."""


class NowAFolder:
    """The verdict when the one watched file turns out to be a folder, whose content counts."""


Verdict: TypeAlias = NotYet | Finding | NowAFolder | OSError


@dataclass(frozen=True, slots=True)
class Checker:
    """Compares candidates on disk with their stored versions, for one scan's `Area`."""

    settings: Settings
    area: Area
    seen: Mapping[str, Version]
    is_mounted: bool
    events: EventBuffer | None

    def check_all(self, candidates: list[Candidate]) -> list[Verdict]:
        verdicts: list[Verdict] = []
        for candidate in candidates:
            try:
                verdicts.append(self._check(candidate))
            except OSError as error:
                verdicts.append(error)
        return verdicts

    def _check(self, candidate: Candidate) -> Verdict:
        path, now = candidate.path, time.monotonic()
        old, stamp = self.seen.get(path), stamp_of(path)
        if stamp and stamp.is_folder and path == self.area.one_file:
            return NowAFolder()
        if stamp == (old and old.stamp):
            return Finding()
        if self.area.marked_by(path):
            return Finding({path: None} if stamp is None and self._is_gone(candidate) else {})
        if candidate.quiet_at is None or not is_unaltered(candidate.stamp, stamp):
            is_whole = candidate.is_placed and stamp is not None
            candidate.quiet_at = now + (0 if is_whole else self.settings.settle)
            candidate.stamp, candidate.is_placed = stamp, False
        if now < candidate.quiet_at:
            return NotYet(candidate.quiet_at)
        if stamp is None and not self._is_gone(candidate):
            return Finding()
        if old and (stamp is None or stamp.is_folder != old.stamp.is_folder):
            condition = self._wanted(conditions_met(old, None))
            return Finding({path: None}, condition, old.stamp, has_successor=stamp is not None)
        assert stamp is not None
        return self._examine(candidate, old, stamp)

    def _is_gone(self, candidate: Candidate) -> bool:
        """Return whether a missing path was really removed.

        When the whole folder is missing, its disk may be all that went away.
        """
        root = self.area.root
        if self.area.awaits_folder_of(candidate.path):
            root = self.settings.file_name
        return candidate.was_replaced or (self.is_mounted and os.path.exists(root))

    def _examine(self, candidate: Candidate, old: Version | None, stamp: Stamp) -> NotYet | Finding:
        path = candidate.path
        marker = self._unused_marker(candidate, stamp)
        if isinstance(marker, NotYet):
            return marker
        # Asked first, as our own opening is an event too.
        seems_in_use = self.events and self.events.suggests_writer(path, stamp.size)
        with opened(path) as descriptor:
            writer = self._has_writer(descriptor, stamp)
            reading = None
            if not (seems_in_use if writer is None else writer):
                reading = read_version(descriptor, stamp, old)
        if reading is None or not is_unaltered(stamp, stamp_of(path)):
            return _back_off(candidate)
        met = conditions_met(
            old,
            reading,
            was_replaced=candidate.was_replaced,
            was_written=candidate.was_written,
            is_marked=bool(marker),
        )
        return Finding({path: reading.version, **(marker if met else {})}, self._wanted(met), stamp)

    def _has_writer(self, descriptor: int | None, stamp: Stamp) -> bool | None:
        return False if stamp.is_folder or self.area.mount.is_remote else has_writer(descriptor)

    def _unused_marker(self, candidate: Candidate, stamp: Stamp) -> dict[str, Version] | NotYet:
        """Return what to store of the file's marker. Each marker serves one delivery."""
        if not self.settings.marker or stamp.is_folder:
            return {}
        marker = candidate.path + self.settings.marker
        found, used = stamp_of(marker), self.seen.get(marker)
        if found is None or (used and used.stamp == found):
            return NotYet(None)
        if used and used.stamp.modified == found.modified and not candidate.was_replaced:
            return NotYet(None)
        # Noted before it is finished, the marker would seem new again to the next delivery.
        now = time.monotonic()
        if candidate.marker is None or candidate.marker[0] != found:
            candidate.marker = found, now + min(self.settings.settle, _MARKER_SETTLE)
        if now < candidate.marker[1]:
            return NotYet(candidate.marker[1])
        with opened(marker) as descriptor:
            if self._has_writer(descriptor, found):
                return _back_off(candidate)
        return {marker: Version(found)}

    def _wanted(self, met: tuple[str, ...]) -> str | None:
        return next((one for one in met if one in self.settings.conditions), None)


def _back_off(candidate: Candidate) -> NotYet:
    candidate.backoff = min(2 * candidate.backoff, _MAX_BACKOFF_SECONDS)
    return NotYet(time.monotonic() + candidate.backoff)
