"""Taking messages from the broker in batches: receive, commit, acknowledge."""

import asyncio
import contextlib
import logging
from urllib.parse import SplitResult, quote

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractIncomingMessage, AbstractQueue
from aio_pika.exceptions import AMQPError, ChannelInvalidStateError, ChannelNotFoundEntity

from runner.sdk import Parameters, TriggerContext, show
from runner.sdk.helpers.sources import Offer, fire_all, keep_trying
from runner.sdk.helpers.tls import client_context
from runner_trigger_amqp.messages import traceparent_of, values_of
from runner_trigger_amqp.receipts import Receipts

_CONNECT_SECONDS = 30
_RETRY_SECONDS = 1.0
_IDLE_SECONDS = 15
"""After so long with no message it looks at the queue afresh, which may have been made again."""

for _name in ("aio_pika", "aiormq"):  # they log each failure again, which is reported here
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class Consumer:
    """The loop of one `amqp` trigger."""

    def __init__(
        self,
        context: TriggerContext,
        url: SplitResult,
        parameters: Parameters,
        has_tried: asyncio.Event,
    ) -> None:
        self._context = context
        self._url = url
        self._parameters = parameters
        self._has_tried = has_tried
        self._name = show(parameters["queue"])

    async def run(self) -> None:
        await keep_trying(self._context, self._consume, _RETRY_SECONDS)

    async def _consume(self) -> None:
        address = self._url.netloc.rpartition("@")[2]
        try:
            async with await self._connect() as connection:
                receipts = Receipts(self._context)
                while True:
                    await self._consume_until_idle(connection, receipts)
        except (AMQPError, ChannelInvalidStateError, OSError) as error:
            reason = str(error) or "no answer"
            raise ConnectionError(f"the queue {self._name} at {address}: {reason}") from None
        finally:
            self._has_tried.set()

    async def _connect(self) -> AbstractConnection:
        url, given = self._url, self._parameters
        user, password = (
            quote(show(given[key]), safe="") if key in given else getattr(url, key) or "guest"
            for key in ("username", "password")
        )
        url = url._replace(netloc=f"{user}:{password}@{url.netloc.rpartition('@')[2]}")
        tls = None
        if url.scheme == "amqps":
            files = (given.get(key) for key in ("ca", "cert", "key"))
            tls = await asyncio.to_thread(client_context, *files)
        return await aio_pika.connect(
            url.geturl(),
            ssl_context=tls,
            timeout=_CONNECT_SECONDS,
            client_properties={"connection_name": f"runner {self._context.chain_id}"},
        )

    async def _consume_until_idle(self, connection: AbstractConnection, receipts: Receipts) -> None:
        await self._bind(connection)
        async with connection.channel(publisher_confirms=False) as channel:
            await channel.set_qos(self._parameters.get("prefetch", 100))
            queue = await channel.get_queue(self._name)
            self._context.report(None)
            self._has_tried.set()
            while batch := await _receive(channel, queue):
                await self._deliver(batch, receipts)
                # Acknowledgements have no answer. This has one, and follows them to the queue.
                await channel.get_queue(self._name)
                await receipts.clear()
        await receipts.clear()

    async def _bind(self, connection: AbstractConnection) -> None:
        """Bind the queue to `exchange`. One that exists is left as it is, whatever its type."""
        if "exchange" not in self._parameters:
            return
        keys = self._parameters.get("routing_key", self._name)
        async with connection.channel() as channel:
            try:
                queue = await channel.get_queue(self._name)
            except ChannelNotFoundEntity:
                await channel.reopen()
                queue = await channel.declare_queue(self._name, durable=True)
            for key in [keys] if isinstance(keys, str) else keys:
                await queue.bind(show(self._parameters["exchange"]), show(key))

    async def _deliver(self, batch: list[AbstractIncomingMessage], receipts: Receipts) -> None:
        offers = [
            Offer(values_of(message), *firing, traceparent_of(message))
            for message in batch
            if (firing := receipts.firing(message))
        ]
        await fire_all(self._context, offers)
        for message in batch:  # not all at once: that would cover any that came too late for it
            await message.ack()


async def _receive(channel: AbstractChannel, queue: AbstractQueue) -> list[AbstractIncomingMessage]:
    """Wait for messages, then have the broker send no more.

    If it sent the next while the receipts of these are on disk, a crash would bring that one back
    as redelivered, and an equal body would pass for committed.
    """
    batch: list[AbstractIncomingMessage] = []
    woken = asyncio.Event()

    async def take(message: AbstractIncomingMessage) -> None:
        batch.append(message)
        woken.set()

    def on_close(*_: object) -> None:
        woken.set()

    channel.close_callbacks.add(on_close)
    tag = await queue.consume(take)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_IDLE_SECONDS):
            await woken.wait()
    channel.close_callbacks.discard(on_close)
    if channel.is_closed:
        raise ConnectionError("the connection was lost")
    await queue.cancel(tag)
    await channel.get_queue(queue.name)  # meanwhile the tasks that call `take` end
    return list(batch)
