"""Sends mail by SMTP: the notifier here, and the executor in `executor`."""

import asyncio
import hashlib

from runner.sdk import Notice, Notifier, Parameters, UndeliverableError, hookimpl, show
from runner_notifier_mail.parameters import check_transport, mail_schema
from runner_notifier_mail.smtp import Client, Refusal, TooLargeError
from runner_notifier_mail.transport import read_transport

_SAFE_SIZE = 2**16
"""What RFC 5321 has every server accept."""


class MailNotifier(Notifier):
    """The `mail` notifier. Whatever is amiss, the rest of the mail goes to whoever can get it."""

    type = "mail"
    addressing = ("transport", "from", "to", "cc", "bcc", "replyTo", "templateDir", "template")
    destination_keys = ()
    file_key = "attachments"
    schema = mail_schema({})

    def __init__(self) -> None:
        self._client = Client()

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        check_transport(parameters)

    async def send(self, notice: Notice) -> None:
        if notice.parameters.get("disable"):
            return
        try:
            refusals = await self._submit(notice)
        except ValueError as error:
            raise UndeliverableError(error) from None
        if deferred := [one for one in refusals if not one.is_final]:
            raise ConnectionError("; ".join(map(str, deferred)))

    async def _submit(self, notice: Notice) -> list[Refusal]:
        from runner_notifier_mail.message import Mail

        transport = read_transport(notice.parameters["transport"])
        subject = show(notice.parameters.get("subject") or notice.title)
        mail = Mail(notice.parameters, notice.facts["id"], subject, transport.default_sender)
        await asyncio.to_thread(mail.fill, notice.message, notice.render, notice.files)
        async with self._client.connect(transport) as server:
            mail.suit(server.takes_utf8)
            waiting = [one for one in mail.recipients if _key(one) not in notice.state]
            try:
                content = await asyncio.to_thread(mail.within, server.max_size)
                refusals = await server.send(mail.sender, waiting, content) if waiting else []
            except TooLargeError:  # for a server that names no limit, or a wrong one
                content = await asyncio.to_thread(mail.within, min(len(content) // 2, _SAFE_SIZE))
                refusals = await server.send(mail.sender, waiting, content)
        final = [str(one) for one in refusals if one.is_final]
        if len(final) == len(mail.recipients):
            raise ValueError("; ".join(final))
        notice.faults.extend(final + (mail.faults if len(refusals) < len(waiting) else []))
        if deferred := {one.address for one in refusals if not one.is_final}:
            await notice.save({_key(one): True for one in waiting if one not in deferred})
        return refusals

    async def close(self) -> None:
        await self._client.close()


def _key(address: str) -> str:
    """A name for a recipient who needs no second copy. The address may be a secret."""
    return hashlib.sha256(address.encode()).hexdigest()[:16]


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [MailNotifier]
