"""Sends a mail as the work of a process."""

import asyncio
from functools import partial
from typing import BinaryIO

from runner.sdk import Attempt, Executor, Parameters, Result, confined_path, hookimpl, schema, show
from runner.sdk.notifier import attached_paths
from runner_notifier_mail.parameters import check_transport, mail_schema
from runner_notifier_mail.smtp import Client
from runner_notifier_mail.transport import read_transport


class MailExecutor(Executor):
    """The `mail` executor. It sends all of a mail to all its recipients, or nothing."""

    type = "mail"
    pool = "network"
    gives_way = True
    schema = mail_schema(
        {
            "title": schema.text("Same as `subject`."),
            "message": schema.whole(schema.text("The text, or a value for the template.")),
            "args": schema.mapping(description="More values for the template."),
        }
    )

    def __init__(self) -> None:
        self._client = Client()

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        check_transport(parameters)

    async def run(self, attempt: Attempt) -> Result:
        from runner_notifier_mail.message import Mail

        parameters = attempt.parameters
        if parameters.get("disable"):
            return Result(summary="not sent: disable is set")
        transport = read_transport(parameters["transport"])
        subject = parameters.get("subject") or parameters.get("title") or attempt.chain_id
        message = parameters.get("message", "")
        values = {"subject": subject, "title": subject, "message": message}
        render = partial(
            attempt.render, values={**parameters, **values, **parameters.get("args", {})}
        )
        files = [partial(_open, path) for path in attached_paths(parameters.get("attachments"))]

        mail = Mail(parameters, attempt.marker, show(subject), transport.default_sender)
        await asyncio.to_thread(mail.fill, message, render, files)
        if not mail.faults:
            async with self._client.connect(transport) as server:
                mail.suit(server.takes_utf8)
                content = await asyncio.to_thread(mail.within, server.max_size)
                if not mail.faults:
                    refusals = await server.send(mail.sender, mail.recipients, content, to_all=True)
                    mail.faults += map(str, refusals)
        if mail.faults:
            return Result(f"nothing was sent: {'; '.join(mail.faults)}")
        data = {"messageId": mail.message_id, "accepted": mail.recipients}
        count = len(mail.recipients)
        return Result(data=data, summary=f"sent to {count} recipient{'s' * (count > 1)}")

    async def close(self) -> None:
        await self._client.close()


def _open(path: str) -> BinaryIO:
    if (found := confined_path(path)).is_fifo():
        raise ValueError("it is not a regular file")
    return found.open("rb")


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [MailExecutor]
