"""What a run gets of a message."""

import contextlib
import json
from typing import TYPE_CHECKING

from runner.sdk import MAX_VALUE_BYTES, Json, parse_json

if TYPE_CHECKING:
    from aio_pika.abc import AbstractIncomingMessage


def values_of(message: "AbstractIncomingMessage") -> dict[str, Json]:
    """Return the fields of a JSON object in the body, and the message's own values over them."""
    body, fields = _text(message.body), None
    if len(body) <= MAX_VALUE_BYTES:
        with contextlib.suppress(ValueError):
            fields = parse_json(body.removeprefix("\ufeff"))
    return (fields if isinstance(fields, dict) else {}) | {
        "MESSAGE_BODY": body,
        "MESSAGE_ID": message.message_id,
        "MESSAGE_ROUTING_KEY": message.routing_key,
        "MESSAGE_CORRELATION_ID": message.correlation_id,
        "MESSAGE_REPLY_TO": message.reply_to,
        "MESSAGE_HEADERS": json.loads(
            json.dumps(message.headers, default=_text), parse_constant=str
        ),
    }


def traceparent_of(message: "AbstractIncomingMessage") -> str | None:
    header = message.headers.get("traceparent")
    return None if header is None else _text(header)


def _text(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="surrogateescape")
    return str(value)
