"""Copies or moves files between this machine, SFTP servers and S3 buckets."""

import contextlib
import posixpath
import re
from collections.abc import Iterator

from runner.sdk import (
    Attempt,
    Executor,
    Json,
    ParameterError,
    Parameters,
    Result,
    encoding,
    schema,
)
from runner.sdk.helpers.globs import Glob
from runner.sdk.helpers.seen import digest
from runner_remote_files import systems
from runner_remote_files.location import Location, locate, scheme_of
from runner_remote_files.systems.base import ChangedError, File, FileSystem

_CALL = re.compile(r"@\w+\(")


def _end(description: str) -> schema.Schema:
    own_keys = schema.record({"url": schema.text(), **systems.KEYS}, description, required=["url"])
    return schema.either("string", "object", of=own_keys)


class TransferExecutor(Executor):
    """The `transfer` executor. See docs/reference/triggers/remote-files.md."""

    type = "transfer"
    gives_way = True
    pool = "network"
    schema = schema.record(
        {
            "from": _end("A file, a pattern, or a folder with a / at its end."),
            "to": _end("A file, or a folder with a / at its end."),
            "move": schema.boolean("Remove each file once its copy is in place."),
            "overwrite": schema.boolean(
                "If false, the process fails when the file exists. Default: true."
            ),
            "allow_empty": schema.boolean("Succeed if there is no file to send."),
            **systems.KEYS,
        },
        required=["from", "to"],
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        urls = {key: _settings(parameters, key)["url"] for key in ("from", "to")}
        for key, url in urls.items():
            with _blaming(key):
                if scheme := scheme_of(url):
                    systems.check_scheme(scheme)
            if not _CALL.search(url):
                _locate(key, url)
        if not any(map(_CALL.match, urls.values())):
            systems.check_keys(parameters, list(map(scheme_of, urls.values())))

    async def run(self, attempt: Attempt) -> Result:
        near, far = (_settings(attempt.parameters, key) for key in ("from", "to"))
        source, target = _locate("from", near["url"]), _locate("to", far["url"])
        async with systems.connect(source, near) as sender, systems.connect(target, far) as taker:
            sent = await Transfer(attempt, source, sender, target, taker).run()
        if not sent and not attempt.parameters.get("allow_empty"):
            return Result(f"there is no file at {source}")
        size = sum(one["size"] for one in sent)
        return Result(
            data=sent,
            extras={"files": len(sent), "bytes": size},
            summary=f"files: {len(sent)}, bytes: {size:,}",
        )


class Transfer:
    """One attempt's work, with both ends connected."""

    def __init__(
        self,
        attempt: Attempt,
        source: Location,
        sender: FileSystem,
        target: Location,
        taker: FileSystem,
    ) -> None:
        self._attempt = attempt
        self._source, self._sender = source, sender
        self._target, self._taker = target, taker

    async def run(self) -> list[Json]:
        sent = []
        for file, path in await self._plan():
            await self._send(file, path)
            there, here = self._source.url_of(file.path), self._target.url_of(path)
            sent.append({"from": there, "to": here, "size": file.size})
            if not self._attempt.output.write("stdout", encoding.utf8(f"{here}\n")):
                await self._attempt.output.drain()
        return sent

    async def _plan(self) -> list[tuple[File, str]]:
        """Return each file with the path that it is to get."""
        source, path = self._source, self._target.path
        if source.is_folder:
            if posixpath.splitext(path)[1] and not await self._taker.is_folder(path):
                raise ValueError(f"to: several files need a folder, so end {self._target} with a /")
            files = await self._listed()
            return [(one, posixpath.join(path, one.path[len(source.path) :])) for one in files]
        if file := await self._sender.stat(source.path):
            if self._target.is_folder or await self._taker.is_folder(path):
                path = posixpath.join(path, posixpath.basename(file.path))
            return [(file, path)]
        if await self._sender.is_folder(source.path):
            raise ValueError(f"{source} is a folder: to send all that is in it, end it with a /")
        return []

    async def _listed(self) -> list[File]:
        """Return the files of a folder or pattern, less those in a `to` that lies inside it."""
        source = self._source
        wanted = Glob(source.pattern or "**", matches_hidden=not source.pattern)
        try:
            files = sorted([file async for file in self._sender.walk(source.path, wanted)])
        except FileNotFoundError:
            raise FileNotFoundError(
                f"from: there is no folder {source.url_of(source.path)}"
            ) from None
        if inner := await self._inner_folder():
            files = [file for file in files if not file.path.startswith(source.path + inner)]
        # S3's markers for folders are listed as empty files.
        return [file for file in files if file.size or await self._sender.stat(file.path)]

    async def _inner_folder(self) -> str:
        """Return the way from the folder of `from` to that of `to`, if that lies inside it."""
        if self._sender.identity == self._taker.identity:
            with contextlib.suppress(FileNotFoundError):
                outer = posixpath.join(await self._sender.real_path(self._source.path), "")
                inner = posixpath.join(await self._taker.real_path(self._target.path), "")
                return inner[len(outer) :] if inner.startswith(outer) else ""
        return ""

    async def _send(self, file: File, path: str) -> None:
        attempt, url = self._attempt, self._target.url_of(path)
        if await self._taker.stat(path):
            if await self._is_itself(file, path):
                raise ValueError(f"from and to are the same file, {url}")
            if not attempt.parameters.get("overwrite", True):
                raise FileExistsError(f"{url} exists, and overwrite is false")
        tag = digest(attempt.run_id, attempt.process_id, path)
        async with contextlib.aclosing(self._sender.read(file)) as chunks:
            await self._taker.write(path, chunks, file, tag)
        if attempt.parameters.get("move"):
            if not await self._sender.is_unchanged(file):
                raise ChangedError(file)
            await self._sender.remove(file.path)

    async def _is_itself(self, file: File, path: str) -> bool:
        """Whether the copy would land on the original, which a move would then remove."""
        return self._sender.identity == self._taker.identity and (
            await self._sender.real_path(file.path) == await self._taker.real_path(path)
        )


def _settings(parameters: Parameters, key: str) -> Parameters:
    """Return the `url` of one end, with its own keys laid over those that both ends share."""
    end = parameters[key]
    return {**parameters, **(end if isinstance(end, dict) else {"url": end})}


def _locate(key: str, url: str) -> Location:
    with _blaming(key):
        location = locate(url)
        if key == "to" and location.pattern:
            raise ValueError("it cannot be a pattern")
        return location


@contextlib.contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ParameterError(f"{key}: {error}", key) from None
