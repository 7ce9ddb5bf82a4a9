"""Starts a chain once for each complete file.

`watch` runs the loop. It learns from `events` and `scan` which paths may have changed, queues them
as `candidates`, has `checks` compare each with its stored `state`, and fires. At a very first
start, it stores the `old_files` in between.
"""

import asyncio
import os
import time
from datetime import tzinfo

from runner.sdk import Parameters, Trigger, hookimpl, schema
from runner.sdk.helpers.dated import DATE_FORMAT
from runner.sdk.helpers.files import DEFAULT_SETTLE
from runner.sdk.helpers.globs import split_root
from runner_trigger_filewatcher.settings import CONDITIONS, read_settings

_WORDS = {
    "add": "a file arrives",
    "change": "a file changes",
    "unlink": "a file goes",
    "addDir": "a folder arrives",
    "unlinkDir": "a folder goes",
}


class FileWatcherTrigger(Trigger):
    """The `file-watcher` trigger. See docs/reference/triggers/file-watcher.md."""

    type = "file-watcher"
    implied_by = ("file_name",)
    on_blocked = "next"
    schema = schema.record(
        {
            "file_name": schema.text("A file, a folder or a pattern."),
            "date_format": DATE_FORMAT,
            "condition": schema.texts(f"Any of {', '.join(CONDITIONS)}. Default: add."),
            "ignore": schema.texts("Patterns of files and folders to leave out."),
            "settle": schema.duration(
                f"How long a file must stay unchanged. Default: {DEFAULT_SETTLE}."
            ),
            "marker": schema.text('Wait for a file with this added to the name, such as ".done".'),
            "initial": schema.boolean("Fire for the files that the very first start finds."),
            "poll": {
                "type": ["boolean", "string", "number"],
                "description": "Scan this often (true is 2s) in place of waiting for events.",
            },
            "shared": schema.boolean("False if each node of a cluster has a folder of its own."),
        },
        required=["file_name"],
    )

    def __init__(self, parameters: Parameters, zone: tzinfo) -> None:
        super().__init__(parameters, zone)
        self._settings = read_settings(parameters)
        self._made_at = time.time_ns()
        self._is_watching = asyncio.Event()
        self.every_node = self.is_local = not self._settings.shared

    def describe(self) -> str:
        events = " or ".join(_WORDS[condition] for condition in self._settings.conditions)
        return f"when {events} at {os.path.normpath(self.parameters['file_name'])}"

    def supplies(self) -> tuple[str, ...]:
        return "file_name", "file_event"

    def folders(self) -> list[str]:
        return [split_root(self._settings.file_name)[0]]

    async def run(self) -> None:
        from runner_trigger_filewatcher.watch import Watcher

        watcher = Watcher(self.context, self._settings, self.zone)
        await watcher.run(self._made_at, self._is_watching.set)

    async def started(self) -> None:
        await self._is_watching.wait()


@hookimpl
def runner_triggers() -> list[type[Trigger]]:
    return [FileWatcherTrigger]
