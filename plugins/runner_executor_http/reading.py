"""Reading a reply: within its size limit, into memory or into a file."""

import asyncio
import codecs
import contextlib
import re
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from runner.sdk import MAX_VALUE_BYTES, Json, Parameters, parse_json, parse_size, show
from runner.sdk.helpers.atomic import atomic_write
from runner_executor_http.compression import Unpacker, is_archive

if TYPE_CHECKING:
    import aiohttp

_SUMMARY_BYTES = 4096
_MAX_FILE_BYTES = 10 * 2**30
_GLANCE_SECONDS = 0.5
"""How long a body is waited for when it cannot change the outcome."""
_OPENS_JSON = re.compile(r'\s*[{["]')


class Reply:
    """The reply to a request, as far as it has arrived. A failed attempt can still show it."""

    def __init__(self, parameters: Parameters) -> None:
        self.status: int | None = None
        self._parameters = parameters
        self._response: aiohttp.ClientResponse
        self._charset = "utf-8-sig"
        self._start = b""
        self._text: list[str] = []
        self._missing = show(parameters.get("contains"))
        """The text that it must hold, until that is found."""
        self._has_output = not any(map(parameters.get, ("noReturnDataOutput", "check_only")))

    @property
    def summary(self) -> str:
        return self._start.decode(self._charset, "replace")

    async def read(self, response: "aiohttp.ClientResponse", file: Path | None) -> None:
        """Read the body. Raises `ValueError` if the reply is not what the process asks for."""
        self.status, self._response = response.status, response
        charset = self._parameters.get("responseEncoding") or response.charset or "utf-8"
        with contextlib.suppress(LookupError, ValueError):
            b" ".decode(charset, "replace")  # servers name charsets that do not exist
            self._charset = "utf-8-sig" if codecs.lookup(charset).name == "utf-8" else charset
        if response.status not in self._parameters.get("success_statuses", range(200, 300)):
            with contextlib.suppress(Exception):
                await self._glance()
            raise ValueError(f"Request failed with status code {response.status}")
        if file:
            as_sent = is_archive(file.name, response.url)
            await _save(self._chunks(_MAX_FILE_BYTES, as_sent=as_sent), file)
        elif not self._parameters.get("check_only"):
            async for _ in self._chunks(MAX_VALUE_BYTES, keeps_text=self._has_output):
                pass
        elif self._missing:
            async with contextlib.aclosing(self._chunks(_MAX_FILE_BYTES)) as chunks:
                async for _ in chunks:
                    if not self._missing:
                        break
        else:
            await self._glance()

    async def _glance(self) -> None:
        """Read the start of the body for the summary, as far as it comes promptly."""
        self._missing = ""
        with contextlib.suppress(TimeoutError):
            async with (
                asyncio.timeout(_GLANCE_SECONDS),
                contextlib.aclosing(self._chunks(_MAX_FILE_BYTES)) as chunks,
            ):
                async for _ in chunks:
                    if len(self._start) == _SUMMARY_BYTES:
                        break

    def outputs(self) -> tuple[Json, Json]:
        """The data output and the extra values."""
        if not self._has_output:
            return None, None
        kind, text = self._parameters.get("responseType"), "".join(self._text)
        data: Json = text
        # Text such as `1.10` or `1234e56` is a number only if the reply is said to be JSON.
        is_json = kind == "json" or "json" in self._response.content_type
        if kind in (None, "json") and (is_json or _OPENS_JSON.match(text)):
            with contextlib.suppress(ValueError):
                data = parse_json(text)
        extras = data if kind == "json" and isinstance(data, dict | list) else None
        if self._parameters.get("returnHeaderDataOutput"):
            received = self._response.headers
            added = {
                "headers": {name.lower(): ", ".join(received.getall(name)) for name in received}
            }
            fields = dict(enumerate(extras)) if isinstance(extras, list) else extras or {}
            extras = fields | added
            data = data | added if isinstance(data, dict) else data
        return data, extras

    async def _chunks(
        self, default_limit: int, *, keeps_text: bool = False, as_sent: bool = False
    ) -> AsyncGenerator[bytes, None]:
        """Yield the body. Even one that is yielded `as_sent` is checked in its unpacked form."""
        limit = room = parse_size(self._parameters.get("maxContentLength", default_limit))
        decoder, seen = codecs.getincrementaldecoder(self._charset)("replace"), ""
        unpacker = Unpacker(self._response.headers.get("Content-Encoding", ""))
        async for sent in self._response.content.iter_any():
            for count, chunk in enumerate(unpacker.feed(sent)):
                if count:
                    await asyncio.sleep(0)  # one chunk may unpack to a thousand times its size
                self._start += chunk[: _SUMMARY_BYTES - len(self._start)]
                if (room := room - len(chunk)) < 0:
                    raise ValueError(
                        f"the reply is over {limit:,} bytes: set responseToFile or maxContentLength"
                    )
                text = decoder.decode(chunk) if keeps_text or self._missing else ""
                if keeps_text:
                    self._text.append(text)
                if self._missing and self._missing in (seen := seen[-len(self._missing) :] + text):
                    self._missing = ""
                if not as_sent:
                    yield chunk
            if as_sent:
                yield sent
        unpacker.finish()
        self._text.append(decoder.decode(b"", final=True) if keeps_text else "")
        if self._missing:
            raise ValueError(f"the reply does not contain {self._missing!r}")


async def _save(chunks: AsyncIterator[bytes], path: Path) -> None:
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        async for chunk in chunks:
            await asyncio.to_thread(file.write, chunk)
