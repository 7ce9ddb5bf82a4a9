"""The files that a very first start finds. They are stored, a few at a time, and do not fire."""

import os
from collections.abc import Iterable, Mapping
from itertools import islice

from runner.sdk.helpers.files import Stamp, has_writer, opened
from runner_trigger_filewatcher.scan import Area
from runner_trigger_filewatcher.settings import Settings
from runner_trigger_filewatcher.versions import BLOCK_BYTES, Version, read_version

_FILES_AT_ONCE = 500
_BYTES_AT_ONCE = 32 * 2**20
_BYTES_OF_HEADS = 256 * 2**20
_BYTES_OF_RESTS = 2**30
_UNKNOWN = Version(Stamp(is_folder=False, inode=0, size=-1, modified=0, changed=0))


class OldFiles:
    """The files still to be read, with the stamps that they were first listed with.

    `add` and `read` block.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.unread: dict[str, Stamp] = {}
        self._markers: dict[str, Stamp] = {}
        self._for_heads, self._for_rests = _BYTES_OF_HEADS, _BYTES_OF_RESTS
        self._is_remote = False

    def add(self, area: Area, found: Mapping[str, Stamp], since: int) -> dict[str, Version]:
        """Take in the paths that are complete and older than `since`.

        Returns what to store of the newer ones.
        """
        versions: dict[str, Version] = {}
        self._is_remote = area.mount.is_remote
        for path, stamp in found.items():
            marker = path if stamp.is_folder else path + self._settings.marker
            if marker not in found or area.marked_by(path):
                continue
            if max(stamp.changed, found[marker].changed) >= since:
                versions |= self._in_doubt(path, stamp)
            else:
                self.unread[path] = stamp
                if marker != path:
                    self._markers[marker] = found[marker]
        return versions

    def stamps(self) -> dict[str, Stamp]:
        """Return the stamps of the unread files and of their markers."""
        return self.unread | self._markers

    def next_few(self) -> list[str]:
        """Return as many paths as can be read without holding up a new file for long."""
        paths, size = [], 0
        for path, stamp in islice(self.unread.items(), _FILES_AT_ONCE):
            paths.append(path)
            size += min(stamp.size, max(self._for_rests, BLOCK_BYTES))
            if size >= _BYTES_AT_ONCE:
                break
        return paths

    def read(self, paths: Iterable[str]) -> tuple[dict[str, Version], set[str]]:
        """Return what to store of these files and their markers, and which have a writer."""
        versions: dict[str, Version] = {}
        being_written = set()
        for path in paths:
            stamp, marker = self.unread.pop(path), path + self._settings.marker
            marked = self._markers.pop(marker, None)
            with opened(path) as descriptor:
                if not (stamp.is_folder or self._is_remote) and has_writer(descriptor):
                    versions |= self._in_doubt(path, stamp)
                    being_written.add(path)
                    continue
                versions[path] = self._version(descriptor, stamp)
            if marked:
                versions[marker] = Version(marked)
        return versions, being_written

    def _in_doubt(self, path: str, stamp: Stamp) -> dict[str, Version]:
        """It may be new, or an old one that is changing: take it as the plan would want."""
        return {} if stamp.is_folder or "add" in self._settings.conditions else {path: _UNKNOWN}

    def _version(self, descriptor: int | None, stamp: Stamp) -> Version:
        self._for_heads -= min(stamp.size, BLOCK_BYTES)
        is_whole = stamp.size <= self._for_rests
        self._for_rests -= stamp.size if is_whole else 0
        if descriptor is None or self._for_heads <= 0:
            return Version(stamp)
        try:
            version = read_version(descriptor, stamp, None, is_whole=is_whole).version
            # Content that was written after the listing must not pass for the old content.
            return version if os.fstat(descriptor).st_ctime_ns == stamp.changed else Version(stamp)
        except OSError:
            return Version(stamp)
