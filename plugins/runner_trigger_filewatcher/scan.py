"""Which paths a watch covers, and scanning the disk for them.

Paths are spelt as the chain gets them: relative if `file_name` is.
"""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from runner.sdk.helpers.files import Stamp, mount_of, stamp_of
from runner.sdk.helpers.globs import UNFINISHED, Glob, escape, split_root
from runner_trigger_filewatcher.settings import Settings


@dataclass(slots=True)
class Listing:
    """The result of a scan: the paths that it found, and those that it could not read."""

    found: dict[str, Stamp] = field(default_factory=dict)
    unreadable: dict[str, OSError] = field(default_factory=dict)


def is_within(path: str, folders: Collection[str]) -> bool:
    """Return whether a path is one of these folders or lies below one."""
    while folders and path not in folders:
        above = os.path.dirname(path) or "."
        if above == path:
            return False
        path = above
    return bool(folders)


class Area:
    """The paths that `file_name` covers at one moment.

    Each scan makes a new one, since a name that is missing now may be a folder later.
    """

    def __init__(self, settings: Settings, own_folder: Path) -> None:
        self._settings = settings
        self.root, pattern = split_root(settings.file_name)
        self._is_whole_folder = not pattern and os.path.isdir(self.root)
        self.one_file = None if pattern or self._is_whole_folder else self.root
        if self.one_file:
            folder, name = os.path.split(self.root)
            self.root, pattern = folder or ".", escape(name)
        self._glob = Glob(pattern or "**")
        self.is_recursive = not pattern or "/" in pattern or "**" in pattern
        self.mount = mount_of(self.root)
        self._prefix = "" if self.root == "." else os.path.join(self.root, "")
        own = os.path.relpath(os.path.realpath(own_folder), os.path.realpath(self.root))
        self.is_own_folder = own == "."
        self._own = os.path.join(self.path_of(own), "")

    def path_of(self, relative: str) -> str:
        return self._prefix + relative

    def covers(self, path: str) -> bool:
        """Return whether a path is watched, or is the marker of a file that is."""
        path = self.marked_by(path) or path
        return self._admits(path) and self._glob.matches(self._names(path))

    def awaits_folder_of(self, path: str) -> bool:
        """Return whether a path lay in the watched folder, which is missing now."""
        return self.one_file is not None and path.startswith(f"{self.one_file}/")

    def marked_by(self, path: str) -> str | None:
        """Return the file whose marker this path would be, if any."""
        suffix = self._settings.marker
        return path.removesuffix(suffix) if suffix and path.endswith(suffix) else None

    def reaches_into(self, folder: str) -> bool:
        return self._admits(folder) and self._glob.may_match_below(self._names(folder))

    def _names(self, path: str) -> list[str]:
        return path[len(self._prefix) :].split("/")

    def _admits(self, path: str) -> bool:
        if self.is_own_folder or not path.startswith(self._prefix):
            return False
        if f"{path}/".startswith(self._own):
            return False
        if self._settings.ignore is None:
            return not (self._is_whole_folder and path.endswith(UNFINISHED))
        return not any(
            one.matches(self._names(path)) or (one.is_anchored and one.matches(path.split("/")))
            for one in self._settings.ignore
        )

    def scan(self) -> Listing:
        listing, folders = Listing(), [self.root]
        while folders:
            folder = folders.pop()
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        path = entry.name if folder == "." else entry.path
                        if entry.is_dir(follow_symlinks=False) and self.reaches_into(path):
                            folders.append(path)
                        if self.covers(path):
                            _add(listing, path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                listing.unreadable[folder] = error
        return listing


def _add(listing: Listing, path: str) -> None:
    try:
        if stamp := stamp_of(path):
            listing.found[path] = stamp
    except OSError as error:
        listing.unreadable[path] = error
