"""Telling a message that was committed, but not acknowledged before a crash, from a new one."""

import hashlib
import os
import time
from collections import defaultdict
from typing import TYPE_CHECKING

from runner.sdk import StateChanges, TriggerContext
from runner.sdk.helpers.seen import digest

if TYPE_CHECKING:
    from aio_pika.abc import AbstractIncomingMessage

_REDELIVERY_SECONDS = 600
"""A broker has noticed a dead connection, and has sent its messages again, well within this."""


class Receipts:
    """The receipts of one connection.

    A message with an id needs none, as its firing key is the same each time. For any other, a
    digest of it is committed with its run, and removed once the broker has the acknowledgement.
    """

    def __init__(self, context: TriggerContext) -> None:
        self._context = context
        self._expire_at = time.monotonic() + _REDELIVERY_SECONDS
        self._in_use: list[str] = []
        self._left: defaultdict[str, list[str]] = defaultdict(list)
        """By digest, those of earlier connections."""
        for receipt, content in context.state.items():
            self._left[content].append(receipt)

    def firing(self, message: "AbstractIncomingMessage") -> tuple[str, StateChanges] | None:
        """Return the key and the state to fire with, or None if the message has had its run."""
        body = hashlib.sha256(message.body).hexdigest()
        content = digest(message.message_id, message.correlation_id, message.routing_key, body)
        if message.message_id:
            return content, {}
        if message.redelivered and self._left.get(content):
            self._in_use.append(self._left[content].pop())
            return None
        self._in_use.append(receipt := os.urandom(16).hex())
        return receipt, {receipt: content}

    async def clear(self) -> None:
        """Remove the receipts of the messages so far, which have been acknowledged."""
        if time.monotonic() > self._expire_at:
            self._in_use += (receipt for some in self._left.values() for receipt in some)
            self._left.clear()
        if self._in_use:
            await self._context.save(dict.fromkeys(self._in_use))
            self._in_use.clear()
