"""The files of this machine."""

import asyncio
import contextlib
import os
import stat
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path
from typing import BinaryIO

from runner.sdk.helpers.atomic import atomic_write
from runner_remote_files.systems.base import CHUNK_SIZE, File, FolderTree


class LocalFiles(FolderTree):
    """The file system of this machine. All that blocks runs in threads."""

    async def entries(self, folder: str) -> AsyncGenerator[tuple[str, File | None], None]:
        for entry in await asyncio.to_thread(_entries, folder):
            yield entry

    async def stat(self, path: str) -> File | None:
        return await asyncio.to_thread(_file_at, path)

    async def is_folder(self, path: str) -> bool:
        return await asyncio.to_thread(os.path.isdir, path)

    async def real_path(self, path: str) -> str:
        return await asyncio.to_thread(os.path.realpath, path)

    async def chunks(self, file: File) -> AsyncGenerator[bytes, None]:
        with await asyncio.to_thread(Path(file.path).open, "rb") as source:
            while chunk := await asyncio.to_thread(source.read, CHUNK_SIZE):
                yield chunk

    async def write(
        self,
        path: str,
        chunks: AsyncIterator[bytes],
        original: File,
        tag: str,
        keeps_time: bool = False,
    ) -> None:
        def begin() -> BinaryIO:
            writing = atomic_write(Path(path), mode=original.mode | 0o600, fsync=True, tag=tag)
            temporary = stack.enter_context(writing)
            if keeps_time:
                stack.callback(os.utime, temporary, (original.modified,) * 2)
            return stack.enter_context(temporary.open("wb"))

        with contextlib.ExitStack() as stack:
            target = await asyncio.to_thread(begin)
            async for chunk in chunks:
                await asyncio.to_thread(target.write, chunk)
            await asyncio.to_thread(stack.pop_all().close)

    async def remove(self, path: str) -> None:
        await asyncio.to_thread(os.unlink, path)


def _file_at(path: str) -> File | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    version = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
    file = File(path, status.st_size, status.st_mtime, version, status.st_mode & 0o777)
    return file if stat.S_ISREG(status.st_mode) else None


def _entries(folder: str) -> list[tuple[str, File | None]]:
    """A link is left out: one planted in a drop folder could send any file of this machine."""
    found: list[tuple[str, File | None]] = []
    with os.scandir(folder or ".") as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                found.append((entry.name, None))
            elif not entry.is_symlink() and (file := _file_at(folder + entry.name)):
                found.append((entry.name, file))
    return found
