"""The objects of an S3 bucket."""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from runner.sdk import Parameters, authored, show
from runner_remote_files.location import Location
from runner_remote_files.systems.base import CHUNK_SIZE, ChangedError, File, FileSystem, Selection

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ClientConfig

_KEYS = ("access_key_id", "secret_access_key", "session_token", "region", "endpoint")
_PAGE_SIZE = 1000
_MIN_PART_SIZE = 8 * 2**20
_MAX_PARTS = 9000
_PARTS_AT_ONCE = 4
_CLEAN_UP_SECONDS = 5
_TRIES = re.compile(r"Generic S3 error: |\?\S*| in [\d.]+\w+(, after \d+ retries.*?(?= - ))?")
"""What differs from one try to the next would be logged as a new outage each time."""
_SERVERS_WORDS = re.compile(r"<Code>(.*?)</Code>\s*<Message>(.*?)</Message>", re.DOTALL)


@contextlib.asynccontextmanager
async def connect(location: Location, parameters: Parameters) -> AsyncIterator["S3Files"]:
    yield await asyncio.to_thread(S3Files, location, parameters)  # it loads certificates


class S3Files(FileSystem):
    """One bucket. An object appears whole or not at all, so nothing here needs a temporary name."""

    def __init__(self, location: Location, parameters: Parameters) -> None:
        server, self._url_of = location.server, location.url_of
        in_url = {"access_key_id": server.username, "secret_access_key": server.password}
        config: dict[str, Any] = {key: unquote(value) for key, value in in_url.items() if value}
        for key in _KEYS & parameters.keys():
            config[key] = show(authored(parameters[key], f"S3's {key}"))
            if not config[key]:  # the library would look for other credentials, or go to Amazon
                raise ValueError(f"{key} is empty")
        if "endpoint" in config:  # or the variable of this name would win
            config["aws_endpoint_url_s3"] = config["endpoint"]
        bucket = server.netloc.rpartition("@")[2]
        self.identity = config.get("endpoint", "").rstrip("/"), bucket
        with self._asking(""):
            self._store = S3Store(
                bucket,
                client_options=_client_options(parameters),
                retry_config={"max_retries": 3},
                **config,
            )

    async def walk(self, folder: str, wanted: Selection) -> AsyncGenerator[File, None]:
        with self._asking(folder):
            async for page in obstore.list(self._store, folder, chunk_size=_PAGE_SIZE):
                for found in page:
                    names = found["path"][len(folder) :].split("/")
                    above = (wanted.may_match_below(names[:at]) for at in range(1, len(names)))
                    if names[-1] and wanted.matches(names) and all(above):
                        yield _file(found)

    async def stat(self, path: str) -> File | None:
        with contextlib.suppress(FileNotFoundError), self._asking(path):
            return _file(await obstore.head_async(self._store, path))
        return None

    async def is_folder(self, path: str) -> bool:
        return False

    async def real_path(self, path: str) -> str:
        return path

    async def chunks(self, file: File) -> AsyncGenerator[bytes, None]:
        with self._asking(file.path):
            answer = await obstore.get_async(self._store, file.path)
            if _file(answer.meta).version != file.version:
                raise ChangedError(file)
            async for chunk in answer.stream(CHUNK_SIZE):
                yield bytes(chunk)

    async def write(
        self, path: str, chunks: AsyncIterator[bytes], original: File, tag: str
    ) -> None:
        part_size = max(_MIN_PART_SIZE, original.size // _MAX_PARTS)
        content = _Content(chunks)
        with self._asking(path):
            upload = asyncio.ensure_future(
                obstore.put_async(
                    self._store,
                    path,
                    content,
                    use_multipart=original.size > part_size,
                    chunk_size=part_size,
                    max_concurrency=_PARTS_AT_ONCE,
                )
            )
            try:
                await asyncio.wait([upload])
            finally:  # an upload whose content fails removes the parts that it has sent
                await content.stop()
                await asyncio.wait([upload], timeout=_CLEAN_UP_SECONDS)
                error = None if upload.cancel() else upload.exception()
            if error and not content.error:
                raise error
        if content.error:
            raise content.error

    async def remove(self, path: str) -> None:
        with self._asking(path):
            await obstore.delete_async(self._store, path)

    @contextlib.contextmanager
    def _asking(self, path: str) -> Iterator[None]:
        """Turn the library's errors, which are pages long, into a line that names the path."""
        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            said = _SERVERS_WORDS.search(str(error))
            reason = _TRIES.sub("", str(error).partition("\n\nDebug")[0])
            reason = f"{said[2]} ({said[1]})" if said else reason
            kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
            raise kind(f"{self._url_of(path)}: {reason}") from None


class _Content:
    """Chunks for the library, which reads them in tasks of its own and rewords their errors."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self.error: Exception | None = None
        self._chunks = chunks
        self._reading: asyncio.Future[bytes | None] | None = None
        self._is_stopped = False

    def __aiter__(self) -> "_Content":
        return self

    async def __anext__(self) -> bytes:
        if not self._is_stopped:
            self._reading = asyncio.ensure_future(anext(self._chunks, None))
            await asyncio.wait([self._reading])
        if self._is_stopped or not self._reading:
            raise InterruptedError
        try:
            chunk = self._reading.result()
        except Exception as error:
            self.error = error
            raise
        if chunk is None:
            raise StopAsyncIteration
        return chunk

    async def stop(self) -> None:
        self._is_stopped = True
        if self._reading and self._reading.cancel():
            await asyncio.wait([self._reading])


def _client_options(parameters: Parameters) -> "ClientConfig":
    options: ClientConfig = {
        "allow_http": True,  # only an endpoint that says so is not HTTPS
        "read_timeout": timedelta(minutes=2),
        "timeout": timedelta(days=7),  # by default a whole download gets 30 s
    }
    if "ca" in parameters:
        options["root_certificate"] = Path(authored(parameters["ca"], "the ca")).read_bytes()
    return options


def _file(found: "ObjectMeta") -> File:
    # A listing tells the time in milliseconds, and a header in seconds.
    modified, tag = found["last_modified"].timestamp(), (found["e_tag"] or "").strip('"')
    return File(found["path"], found["size"], modified, f"{tag} {modified // 1:.0f}")
