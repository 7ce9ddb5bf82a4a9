"""The files of an SFTP server."""

import asyncio
import contextlib
import os
import posixpath
from collections.abc import AsyncGenerator, AsyncIterator
from urllib.parse import unquote

import asyncssh
from asyncssh.constants import FILEXFER_TYPE_DIRECTORY, FILEXFER_TYPE_REGULAR

from runner.sdk import Parameters
from runner.sdk.helpers import ssh
from runner_remote_files.location import Location
from runner_remote_files.systems.base import CHUNK_SIZE, File, FolderTree

_ANSWER_SECONDS = 300
_CLEAN_UP_SECONDS = 5


@contextlib.asynccontextmanager
async def connect(location: Location, parameters: Parameters) -> AsyncIterator["SftpFiles"]:
    server = location.server
    in_url = {"username": server.username, "password": server.password}
    settings = {key: unquote(value) for key, value in in_url.items() if value} | dict(parameters)
    async with (
        ssh.connect(settings | {"host": server.hostname, "port": server.port}) as connection,
        connection.start_sftp_client(path_errors="surrogateescape") as client,
    ):
        files = SftpFiles(client, location)
        files.identity = tuple(map(connection.get_extra_info, ("peername", "username")))
        yield files


class SftpFiles(FolderTree):
    """One SFTP session."""

    def __init__(self, client: asyncssh.SFTPClient, location: Location) -> None:
        self._client = client
        self._url_of = location.url_of

    async def entries(self, folder: str) -> AsyncGenerator[tuple[str, File | None], None]:
        """Links are left out, as they could lead anywhere on the server."""
        async with self._asking(folder, timeout=None):
            async for entry in self._client.scandir(folder or "."):
                name = os.fsdecode(entry.filename)
                if name in ("", ".", "..") or "/" in name:
                    continue
                if entry.attrs.type == FILEXFER_TYPE_DIRECTORY:
                    yield name, None
                elif file := _file(folder + name, entry.attrs):
                    yield name, file

    async def stat(self, path: str) -> File | None:
        with contextlib.suppress(FileNotFoundError):
            async with self._asking(path):
                return _file(path, await self._client.stat(path))
        return None

    async def is_folder(self, path: str) -> bool:
        async with self._asking(path):
            return await self._client.isdir(path)

    async def real_path(self, path: str) -> str:
        async with self._asking(path):
            return os.fsdecode(await self._client.realpath(path or "."))

    async def chunks(self, file: File) -> AsyncGenerator[bytes, None]:
        async with self._opened(file.path, "rb") as source:
            offset = 0
            while offset < file.size:
                async with self._asking(file.path):
                    chunk: bytes = await source.read(min(CHUNK_SIZE, file.size - offset), offset)
                if not chunk:
                    return
                offset += len(chunk)
                yield chunk

    async def write(
        self, path: str, chunks: AsyncIterator[bytes], original: File, tag: str
    ) -> None:
        folder = posixpath.dirname(path)
        temporary = posixpath.join(folder, f".{tag}.part")
        async with self._asking(folder):
            if folder and not await self._client.isdir(folder):
                await self._client.makedirs(folder, exist_ok=True)
        mode = (await self.stat(path) or original).mode | 0o600
        try:
            async with self._opened(temporary, "wb", mode) as target:
                async for chunk in chunks:
                    async with self._asking(path):
                        await target.write(chunk)
                async with self._asking(path):
                    with contextlib.suppress(asyncssh.SFTPOpUnsupported):
                        await target.fsync()
            async with self._asking(path):
                await self._replace(temporary, path)
        except BaseException:
            with contextlib.suppress(OSError):
                async with self._asking(temporary, _CLEAN_UP_SECONDS):
                    await self._client.remove(temporary)
            raise

    async def remove(self, path: str) -> None:
        async with self._asking(path):
            await self._client.remove(path)

    async def _replace(self, temporary: str, path: str) -> None:
        try:
            await self._client.posix_rename(temporary, path)
        except asyncssh.SFTPOpUnsupported:  # the protocol's own rename replaces nothing
            with contextlib.suppress(asyncssh.SFTPNoSuchFile):
                await self._client.remove(path)
            await self._client.rename(temporary, path)

    @contextlib.asynccontextmanager
    async def _opened(
        self, path: str, access: str, mode: int | None = None
    ) -> AsyncIterator[asyncssh.SFTPClientFile]:
        async with self._asking(path):
            file = await self._client.open(path, access, asyncssh.SFTPAttrs(permissions=mode))
        try:
            yield file
        except BaseException:
            with contextlib.suppress(OSError):
                async with self._asking(path, _CLEAN_UP_SECONDS):
                    await file.close()
            raise
        async with self._asking(path):
            await file.close()

    @contextlib.asynccontextmanager
    async def _asking(
        self, path: str, timeout: float | None = _ANSWER_SECONDS
    ) -> AsyncIterator[None]:
        """Limit the wait for the server, and turn its errors into ones that name the path."""
        try:
            async with asyncio.timeout(timeout):
                yield
        except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath):
            raise FileNotFoundError(f"{self._url_of(path)}: no such file or folder") from None
        except asyncssh.SFTPPermissionDenied:
            raise PermissionError(f"{self._url_of(path)}: permission denied") from None
        except (asyncssh.Error, ConnectionError, TimeoutError) as error:
            raise OSError(f"{self._url_of(path)}: {str(error) or 'no answer in time'}") from None


def _file(path: str, attributes: asyncssh.SFTPAttrs) -> File | None:
    if attributes.type != FILEXFER_TYPE_REGULAR:
        return None
    size, modified = attributes.size or 0, attributes.mtime or 0
    return File(path, size, modified, f"{size} {modified}", (attributes.permissions or 0) & 0o777)
