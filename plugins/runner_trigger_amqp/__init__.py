"""Starts a chain once for each message in an AMQP queue, such as RabbitMQ's."""

import asyncio
from datetime import tzinfo

from runner.sdk import (
    ParameterError,
    Parameters,
    Trigger,
    check_installed,
    encoding,
    hookimpl,
    require,
    schema,
)
from runner.sdk.helpers.sources import split_url


class AmqpTrigger(Trigger):
    """The `amqp` trigger. See docs/reference/triggers/sources.md."""

    type = "amqp"
    gives_way = True
    on_blocked = "next"
    every_node = False
    schema = schema.record(
        {
            "url": schema.text("amqp:// or amqps://, with the user and the virtual host."),
            "queue": schema.text("The queue to read.", minLength=1),
            "exchange": schema.text("Make the queue if needed, and bind it to this exchange."),
            "routing_key": schema.texts("What to bind it with. Default: the queue's name."),
            "prefetch": schema.integer(
                "How many messages share a commit. Default: 100.", minimum=1, maximum=10_000
            ),
            "username": schema.text(),
            "password": schema.secret(),
            "ca": schema.text("A file of authorities to trust instead of the system's."),
            "cert": schema.text("The client's certificate file."),
            "key": schema.text("Its key file."),
        },
        required=["url", "queue"],
    )

    def __init__(self, parameters: Parameters, zone: tzinfo) -> None:
        super().__init__(parameters, zone)
        self._url = split_url(encoding.connection_url(parameters["url"]))
        if self._url.scheme not in ("amqp", "amqps") or not self._url.hostname:
            raise ParameterError("it must look like amqp://user:password@host/vhost", "url")
        if "routing_key" in parameters and "exchange" not in parameters:
            raise ParameterError('it needs an "exchange" to bind the queue to', "routing_key")
        for key in ("ca", "cert", "key"):
            if key in parameters and self._url.scheme != "amqps":
                raise ParameterError("it is for TLS, so the url must start with amqps://", key)
        check_installed("aio_pika", "amqp")
        self._has_tried = asyncio.Event()

    def describe(self) -> str:
        return f"when a message arrives in the queue {self.parameters['queue']}"

    async def run(self) -> None:
        await asyncio.to_thread(require, "aio_pika", "amqp")  # it is slow to import
        from runner_trigger_amqp.consumer import Consumer

        await Consumer(self.context, self._url, self.parameters, self._has_tried).run()

    async def started(self) -> None:
        await self._has_tried.wait()


@hookimpl
def runner_triggers() -> list[type[Trigger]]:
    return [AmqpTrigger]
