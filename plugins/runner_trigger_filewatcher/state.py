"""The files that a watcher has dealt with, kept in the trigger's durable state."""

import hashlib
import os
import socket
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

from runner.sdk import Json, StateChanges, TriggerContext
from runner.sdk.helpers.files import Stamp
from runner_trigger_filewatcher.settings import Settings
from runner_trigger_filewatcher.threads import in_thread
from runner_trigger_filewatcher.versions import Version

Changes: TypeAlias = Mapping[str, Version | None]

EVERYWHERE = (".", "/")
"""The folders that hold every path, relative or absolute."""
_ROWS_PER_COMMIT = 1000


class Origin(NamedTuple):
    """How and when a watch began."""

    file_name: str = ""
    since: int = 0
    """In nanoseconds. What is older was already there."""
    unlisted: Sequence[str] = ()
    """Folders whose old files are still to be noted, as they have not been readable since."""
    mount: str = ""
    earlier: str = ""
    """The `file_name` before this one. What that covered was being watched, so it is not old."""


class WatchState:
    """The stored version of each file that a watch has dealt with, and the watch's origin."""

    def __init__(self, context: TriggerContext, settings: Settings) -> None:
        self._context = context
        self._settings = settings
        self.scope = "/" if settings.shared else f"{socket.gethostname()}/"
        self.origin = Origin(*context.state.get(self.scope, ()))
        self.seen: dict[str, Version] = {}

    async def open(self, now: int) -> None:
        """Load the state. For the files that only a new `file_name` covers, it is a first start."""
        await in_thread(self._load, dict(self._context.state))
        if self.origin.file_name != self._settings.file_name:
            await self.change_origin(
                file_name=self._settings.file_name,
                since=now,
                unlisted=[] if self._settings.initial else list(EVERYWHERE),
                earlier="" if self.origin.unlisted else self.origin.file_name,
            )

    def _load(self, state: Mapping[str, Json]) -> None:
        for key, row in state.items():
            if key.startswith(self.scope) and key != self.scope:
                path, stamp, *content = row
                self.seen[path] = Version(Stamp(*stamp), *content)

    def key_of(self, path: str) -> str:
        # A path can be longer than a database will index.
        return self.scope + hashlib.sha256(os.fsencode(path)).hexdigest()[:32]

    def as_rows(self, changes: Changes) -> StateChanges:
        return {self.key_of(path): _row(path, version) for path, version in changes.items()}

    def note_committed(self, changes: Changes) -> None:
        for path, version in changes.items():
            if version is None:
                self.seen.pop(path, None)
            else:
                self.seen[path] = version

    async def save(self, changes: Changes) -> None:
        items = iter(changes.items())
        while some := dict(islice(items, _ROWS_PER_COMMIT)):
            await self._context.save(self.as_rows(some))
            self.note_committed(some)

    async def change_origin(self, **fields: Json) -> None:
        if (origin := self.origin._replace(**fields)) != self.origin:
            await self._context.save({self.scope: list(origin)})
            self.origin = origin


def _row(path: str, version: Version | None) -> Json:
    return version and [path, list(version.stamp), *version[1:]]
