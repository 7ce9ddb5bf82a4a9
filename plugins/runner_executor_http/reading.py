"""Reading a reply: within its size limit, into memory or into a file."""

import asyncio
import codecs
import contextlib
import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from runner.sdk import MAX_VALUE_BYTES, Json, Parameters, parse_json, parse_size
from runner.sdk.helpers.atomic import atomic_write
from runner.sdk.web import read_start

if TYPE_CHECKING:
    import aiohttp

_SUMMARY_BYTES = 4096
_MAX_FILE_BYTES = 10 * 2**30
_MAY_BE_JSON = re.compile(r'\s*[-{["\dtfn]')


class Reply:
    """The reply to a request, as far as it has arrived. A failed attempt can still show it."""

    def __init__(self, parameters: Parameters) -> None:
        self.status: int | None = None
        self._parameters = parameters
        self._response: aiohttp.ClientResponse
        self._charset = "utf-8-sig"
        self._start = b""
        self._text: list[str] = []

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
                self._start = await read_start(response, _SUMMARY_BYTES)
            raise ValueError(f"Request failed with status code {response.status}")
        if file:
            await _save(self._chunks(_MAX_FILE_BYTES, keeps_text=False), file)
        else:
            keeps_text = not self._parameters.get("noReturnDataOutput")
            async for _ in self._chunks(MAX_VALUE_BYTES, keeps_text=keeps_text):
                pass

    def outputs(self) -> tuple[Json, Json]:
        """The data output and the extra values."""
        if self._parameters.get("noReturnDataOutput"):
            return None, None
        kind, text = self._parameters.get("responseType"), "".join(self._text)
        data: Json = text
        if kind in (None, "json") and _MAY_BE_JSON.match(text):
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

    async def _chunks(self, default_limit: int, *, keeps_text: bool) -> AsyncIterator[bytes]:
        limit = room = parse_size(self._parameters.get("maxContentLength", default_limit))
        missing, seen = str(self._parameters.get("contains", "")), ""
        decoder = codecs.getincrementaldecoder(self._charset)("replace")
        async for chunk in self._response.content.iter_any():
            self._start += chunk[: _SUMMARY_BYTES - len(self._start)]
            if (room := room - len(chunk)) < 0:
                raise ValueError(
                    f"the reply is over {limit:,} bytes: set responseToFile or maxContentLength"
                )
            text = decoder.decode(chunk) if keeps_text or missing else ""
            if keeps_text:
                self._text.append(text)
            if missing and missing in (seen := seen[-len(missing) :] + text):
                missing = ""
            yield chunk
        self._text.append(decoder.decode(b"", final=True) if keeps_text else "")
        if missing:
            raise ValueError(f"the reply does not contain {missing!r}")


async def _save(chunks: AsyncIterator[bytes], path: Path) -> None:
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        async for chunk in chunks:
            await asyncio.to_thread(file.write, chunk)
