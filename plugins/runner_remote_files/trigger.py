"""Starts a chain once for each complete file on an SFTP server or in an S3 bucket."""

import asyncio
import contextlib
import os
import posixpath
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping, Sequence
from datetime import tzinfo
from pathlib import Path

from runner.sdk import (
    Json,
    Outside,
    ParameterError,
    Parameters,
    confined_path,
    join,
    parse_duration,
    parse_size,
    schema,
)
from runner.sdk.helpers.globs import UNFINISHED, Glob, ignoring
from runner.sdk.helpers.seen import digest
from runner.sdk.polling import Item, PollingTrigger
from runner_remote_files import systems
from runner_remote_files.location import locate, scheme_of
from runner_remote_files.systems.base import ChangedError, File, FileSystem
from runner_remote_files.systems.local import LocalFiles

_MIN_SETTLE, _MAX_SETTLE = 10, 60


class RemoteFilesTrigger(PollingTrigger):
    """The `remote-files` trigger. See docs/reference/triggers/remote-files.md."""

    type = "remote-files"
    gives_way = True
    schema = schema.record(
        {
            "url": schema.text("A folder, a file or a pattern under sftp:// or s3://."),
            "download_to": schema.text("Download each file into this folder first.", minLength=1),
            "max_size": schema.size("A larger file is not downloaded. Default: 10gb."),
            "ignore": schema.texts("Patterns of files and folders to leave out."),
            "settle": schema.duration("How long a file must stay unchanged."),
            "shared": schema.boolean("True if every node of a cluster sees `download_to`."),
            **systems.KEYS,
        },
        required=["url"],
        dependentRequired={"max_size": ["download_to"], "shared": ["download_to"]},
    )

    _files: FileSystem

    def __init__(self, parameters: Parameters, zone: tzinfo) -> None:
        super().__init__(parameters, zone)
        try:
            if not scheme_of(parameters["url"]):
                raise ValueError("it must start with sftp:// or s3://")
            systems.check_scheme(scheme_of(parameters["url"]))
            self._location = location = locate(parameters["url"])
        except ValueError as error:
            raise ParameterError(str(error), "url") from None
        systems.check_keys(parameters, [location.server.scheme])
        self._wanted = Wanted(location.pattern or "**", parameters.get("ignore"))
        self._max_size = parse_size(parameters.get("max_size", "10gb"))
        self._phantoms: set[tuple[str, str]] = set()
        """Listed, but not there: S3's markers for folders look like empty files."""
        self.source = f"{location} {parameters.get('ignore')}"
        self.is_local = "download_to" in parameters and not parameters.get("shared")
        if "settle" in parameters:
            self.settle = parse_duration(parameters["settle"])
        elif location.server.scheme == "sftp":
            self.settle = min(max(self.interval, _MIN_SETTLE), _MAX_SETTLE)
        if "forget_after" not in parameters and location.server.scheme == "sftp":
            self.forget_after = self.settle  # a file that is sent again may keep its time

    def describe(self) -> str:
        return f"when a file arrives at {self._location}"

    def folders(self) -> Sequence[str]:
        return [self.parameters["download_to"]] if "download_to" in self.parameters else []

    def supplies(self) -> Collection[str]:
        return ("file_name", "file_size", "file_url", "remote_name")

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with systems.connect(self._location, self.parameters) as self._files:
            yield

    async def items(self) -> AsyncGenerator[Item, None]:
        location = self._location
        folder = posixpath.join(location.path, "")
        may_be_file = "." in posixpath.basename(location.path)
        if may_be_file and (file := await self._files.stat(location.path)):
            yield _item(posixpath.basename(file.path), file)
            return
        try:
            async with contextlib.aclosing(self._files.walk(folder, self._wanted)) as files:
                async for file in files:
                    yield _item(file.path[len(folder) :], file)
        except FileNotFoundError:
            if not (may_be_file and await self._files.is_folder(posixpath.dirname(location.path))):
                raise

    async def fetch(self, item: Item) -> Mapping[str, Json] | None:
        file: File = item.values["file"]
        if not file.size and not await self._exists(file):
            return None
        url, path = self._location.url_of(file.path), item.key
        if "download_to" in self.parameters:
            if file.size > self._max_size:
                raise ValueError(f"{url} has {file.size:,} bytes, which is over max_size")
            try:
                path = await self._download(item.key, file)
            except ChangedError:
                return None
        return {
            "file_name": f"./{path}" if path.startswith("-") else path,  # never an option
            "file_size": file.size,
            "file_url": url,
            "remote_name": item.key,
        }

    async def discard(self, values: Mapping[str, Json]) -> None:
        if "download_to" in self.parameters:
            with contextlib.suppress(OSError):
                await LocalFiles().remove(values["file_name"])

    async def _exists(self, file: File) -> bool:
        if (file.path, file.version) in self._phantoms:
            return False
        if not (exists := await self._files.stat(file.path) is not None):
            self._phantoms.add((file.path, file.version))
        return exists

    async def _download(self, name: str, file: File) -> str:
        folder = self.parameters["download_to"]
        path = await asyncio.to_thread(_free_path, folder, name, file)
        tag = digest(self.context.chain_id, self.source, name)
        async with contextlib.aclosing(self._files.read(file)) as chunks:
            await LocalFiles().write(path, chunks, file._replace(mode=0o666), tag, keeps_time=True)
        return path


class Wanted:
    """A pattern, less those of `ignore`."""

    def __init__(self, pattern: str, ignore: str | list[str] | None) -> None:
        self._glob = Glob(pattern)
        self._endings = UNFINISHED if ignore is None else ()
        self._ignored = list(map(ignoring, [ignore] if isinstance(ignore, str) else ignore or ()))

    def matches(self, names: list[str]) -> bool:
        return self._glob.matches(names) and not self._is_ignored(names)

    def may_match_below(self, names: list[str]) -> bool:
        return self._glob.may_match_below(names) and not self._is_ignored(names)

    def _is_ignored(self, names: list[str]) -> bool:
        return names[-1].endswith(self._endings) or any(one.matches(names) for one in self._ignored)


def _item(name: str, file: File) -> Item:
    return Item(name, {"file": file}, file.version, file.modified)


def _free_path(folder: str, name: str, file: File) -> str:
    """Return where to download a file. An earlier one, which a run may still need, is spared."""
    path = confined_path(join([folder, "/", Outside(name)]))
    if _is_free(path, file):
        return str(path)
    return str(confined_path(join([folder, "/", digest(name, file)[:12], "/", Outside(name)])))


def _is_free(path: Path, file: File) -> bool:
    """Whether nothing is there, or only this very file, as after a crash before its commit."""
    try:
        status = os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return status.st_size == file.size and abs(status.st_mtime - file.modified) < 0.0005
