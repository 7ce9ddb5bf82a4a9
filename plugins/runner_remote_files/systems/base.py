"""What the trigger and the executor need of a place that holds files."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from typing import NamedTuple, Protocol

from runner.sdk.polling import PartialListingError

CHUNK_SIZE = 4 * 2**20


class File(NamedTuple):
    """A file as it was when it was looked at."""

    path: str
    size: int
    modified: float
    version: str
    """It differs after the file has been written to."""
    mode: int = 0o666


class ChangedError(OSError):
    """A file is no longer as it was when it was looked at."""

    def __init__(self, file: File) -> None:
        super().__init__(f"{file.path} changed or disappeared while it was being read")


class Selection(Protocol):
    """Which paths below a folder are wanted. A `Glob` is one."""

    def matches(self, names: list[str]) -> bool: ...

    def may_match_below(self, names: list[str]) -> bool: ...


class FileSystem(ABC):
    """This machine, an SFTP server or an S3 bucket. Its methods raise `OSError`."""

    identity: object = None
    """The same for two that hold the same files, however their servers are spelt."""

    @abstractmethod
    def walk(self, folder: str, wanted: Selection) -> AsyncGenerator[File, None]:
        """Yield the wanted files below a folder, whose path is empty or ends in a slash.

        If a folder inside it cannot be read, raise `PartialListingError` after the rest.
        """

    @abstractmethod
    async def stat(self, path: str) -> File | None:
        """Return the file at a path, or None if there is none."""

    @abstractmethod
    async def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    async def real_path(self, path: str) -> str:
        """Return the one spelling of a path that exists."""

    @abstractmethod
    def chunks(self, file: File) -> AsyncGenerator[bytes, None]:
        """Yield the content of a file."""

    @abstractmethod
    async def write(
        self, path: str, chunks: AsyncIterator[bytes], original: File, tag: str
    ) -> None:
        """Write a file whole or not at all, and make its folders.

        A file that is replaced keeps its mode, and a new one gets no wider a mode than `original`.
        `tag` names the temporary file, so that the next try replaces what a crash has left.
        """

    @abstractmethod
    async def remove(self, path: str) -> None: ...

    async def is_unchanged(self, file: File) -> bool:
        now = await self.stat(file.path)
        return now is not None and now.version == file.version

    async def read(self, file: File) -> AsyncGenerator[bytes, None]:
        """Yield exactly this version of a file, or raise `ChangedError` before the end."""
        left, chunks = file.size, self.chunks(file)
        try:
            async for chunk in chunks:
                if (left := left - len(chunk)) < 0:
                    break
                yield chunk
        except FileNotFoundError:
            raise ChangedError(file) from None
        finally:
            await chunks.aclose()
        if left or not await self.is_unchanged(file):
            raise ChangedError(file)


class FolderTree(FileSystem):
    """A file system with real folders, which are read one at a time."""

    @abstractmethod
    def entries(self, folder: str) -> AsyncGenerator[tuple[str, File | None], None]:
        """Yield the name of each file, with the file, and of each folder, with None."""

    async def walk(self, folder: str, wanted: Selection) -> AsyncGenerator[File, None]:
        waiting: list[list[str]] = [[]]
        unreadable = None
        while waiting:
            above = waiting.pop()
            try:
                async for name, file in self.entries(folder + "/".join([*above, ""])):
                    names = [*above, name]
                    if file is None and wanted.may_match_below(names):
                        waiting.append(names)
                    elif file and wanted.matches(names):
                        yield file
            except (FileNotFoundError, PermissionError) as error:
                if not above:
                    raise
                if isinstance(error, PermissionError):
                    unreadable = error
        if unreadable:
            raise PartialListingError(str(unreadable))
