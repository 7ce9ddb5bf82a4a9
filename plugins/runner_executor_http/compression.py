"""Unpacking a reply. aiohttp's own unpacking takes a gzip stream that is cut short for whole."""

import re
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from yarl import URL

ACCEPTED = "gzip, deflate"
UNKNOWN_CODINGS = re.compile(r"\b(br|zstd)\b")

_ARCHIVE = re.compile(r"\.(gz|gzip|tgz|svgz)\Z", re.IGNORECASE)
_GZIP_OR_ZLIB, _NO_HEADER = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS
_BLOCK_BYTES = 2**18
_BROKEN = "the reply was cut short or is corrupt"


def is_archive(file: str | None, url: "URL") -> bool:
    """Return whether a download is a gzip file, which is saved as it is sent."""
    return bool(file and (_ARCHIVE.search(file) or _ARCHIVE.search(url.path)))


class Unpacker:
    """Undoes a reply's Content-Encoding. One that names no compression is passed through."""

    def __init__(self, content_encoding: str) -> None:
        self._coding = content_encoding.strip().lower().removeprefix("x-")
        self._stream: zlib._Decompress | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield what a chunk holds, in blocks, as a small one may hold a great deal."""
        if UNKNOWN_CODINGS.search(self._coding):
            raise ValueError(
                f"the reply is compressed with {self._coding}, which was not asked for"
            )
        if self._coding not in ("gzip", "deflate"):
            yield data
            return
        while data:
            if self._stream is None:
                is_bare = self._coding == "deflate" and data[0] & 0x0F != zlib.DEFLATED
                self._stream = zlib.decompressobj(_NO_HEADER if is_bare else _GZIP_OR_ZLIB)
            elif self._stream.eof:
                if not data.startswith(b"\x1f"):
                    return  # padding, and not another gzip member
                self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                while not self._stream.eof and (
                    block := self._stream.decompress(data, _BLOCK_BYTES)
                ):
                    yield block
                    data = self._stream.unconsumed_tail
            except zlib.error:
                raise ValueError(_BROKEN) from None
            data = self._stream.unused_data

    def finish(self) -> None:
        """Raise `ValueError` unless the stream has come to its end."""
        if self._stream and not self._stream.eof:
            raise ValueError(_BROKEN)
