"""Reading and parsing what a request carries, within limits."""

import zlib
from collections.abc import AsyncGenerator, Iterable, Mapping
from urllib.parse import parse_qsl

from starlette.types import Receive

from runner.expressions.data import parse_json
from runner.expressions.values import Json
from runner.servers.errors import RefusalError

_MAX_FIELDS = 10_000


def _too_large(limit: int) -> RefusalError:
    return RefusalError(413, f"the body is larger than {limit} bytes (limit_req)")


async def read_body(receive: Receive, headers: Mapping[str, str], limit: int) -> bytes:
    if int(headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RefusalError(400, "the connection closed before the body was complete")
        body += message.get("body", b"")
        if len(body) > limit:
            raise _too_large(limit)
        if not message.get("more_body"):
            return bytes(body)


def inflate(body: bytes, headers: Mapping[str, str], limit: int) -> bytes:
    encoding = headers.get("content-encoding", "identity").lower()
    if encoding == "identity" or not body:
        return body
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # gzip or deflate, by its header
    try:
        inflated = inflater.decompress(body, limit + 1)
    except zlib.error:
        inflated = b""
    if len(inflated) > limit:
        raise _too_large(limit)
    if not inflater.eof:
        raise RefusalError(400, "the body is not whole gzip or deflate data")
    return inflated


async def parse_body(body: bytes, content_type: str) -> Json:
    """Parse a JSON or form body. Returns None for an empty body, and for any other kind."""
    media_type = content_type.partition(";")[0].strip().lower()
    is_form = media_type == "application/x-www-form-urlencoded"
    # `curl -d '{...}'` labels JSON as a form, and other clients do not label it at all.
    is_mislabelled = (is_form or not media_type) and body.lstrip().startswith(b"{")
    if not body.strip():
        return None
    if media_type.endswith(("/json", "+json")) or is_mislabelled:
        try:
            return parse_json(body.decode("utf-8-sig"))
        except ValueError as error:
            raise RefusalError(400, f"the body is not valid JSON: {error}") from None
    if media_type == "multipart/form-data":
        return await _parse_multipart(body, content_type)
    return parse_fields(body, "form") if is_form else None


def parse_fields(encoded: bytes, what: str) -> dict[str, Json]:
    try:
        fields = parse_qsl(
            encoded.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MAX_FIELDS
        )
    except UnicodeError:
        raise RefusalError(400, f"the {what} is not UTF-8") from None
    except ValueError:
        raise RefusalError(400, f"the {what} has more than {_MAX_FIELDS} fields") from None
    return _grouped(fields)


async def _parse_multipart(body: bytes, content_type: str) -> dict[str, Json]:
    from starlette.datastructures import Headers
    from starlette.formparsers import MultiPartException, MultiPartParser

    async def whole() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(
        Headers({"content-type": content_type}),
        whole(),
        max_fields=_MAX_FIELDS,
        max_part_size=len(body),
    )
    try:
        form = await parser.parse()
        try:
            parts = form.multi_items()
            return _grouped(
                [(k, v if isinstance(v, str) else (await v.read()).decode()) for k, v in parts]
            )
        finally:
            await form.close()
    except (MultiPartException, ValueError) as error:
        raise RefusalError(400, f"the form cannot be read as text: {error}") from None


def _grouped(fields: Iterable[tuple[str, str]]) -> dict[str, Json]:
    """Return fields by name. One that is repeated becomes a list."""
    grouped: dict[str, list[str]] = {}
    for name, value in fields:
        grouped.setdefault(name, []).append(value)
    return {name: found[0] if len(found) == 1 else found for name, found in grouped.items()}
