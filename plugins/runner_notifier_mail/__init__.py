"""Sends notifications by SMTP."""

import asyncio
import re
import socket

from runner.sdk import (
    Notice,
    Notifier,
    ParameterError,
    Parameters,
    UndeliverableError,
    hookimpl,
    schema,
    to_json,
)
from runner.sdk.helpers.tls import client_context
from runner_notifier_mail.transport import SCHEMA, Transport, read_transport

_ATTACHMENT = schema.record(
    {
        "filename": schema.text("Default: that of `path`."),
        "path": schema.text(),
        "content": schema.text(),
        "encoding": schema.text("Of `content`: base64 or hex."),
        "contentType": schema.text("Default: by the file's name."),
    },
    anyOf=[{"required": ["path"]}, {"required": ["content"]}],
)


class MailNotifier(Notifier):
    """The `mail` notifier, which submits one message to an SMTP server."""

    type = "mail"
    addressing = ("transport", "from", "to", "cc", "bcc", "templateDir", "template")
    destination_keys = ()
    schema = schema.record(
        {
            "transport": SCHEMA,
            "from": schema.text("Default: the transport's user, or runner at this machine."),
            **{key: schema.texts() for key in ("to", "cc", "bcc", "replyTo")},
            "subject": schema.text("Default: what happened."),
            "templateDir": schema.text("Holds the templates."),
            "template": schema.text("A folder with html.html, text.txt or both."),
            "attachments": schema.array(_ATTACHMENT),
            "disable": schema.boolean("Send nothing."),
        },
        required=["transport"],
        anyOf=[{"required": [key]} for key in ("to", "cc", "bcc")],
    )

    def __init__(self) -> None:
        self._settled: dict[str, set[str]] = {}
        """For a mail that will be tried again, the recipients who need no second copy."""

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        transport = parameters["transport"]
        if not parameters.get("disable") and not re.search(r"@\w+\(", to_json(transport)):
            try:
                read_transport(transport)
            except ValueError as error:
                raise ParameterError(str(error), "transport") from None

    async def send(self, notice: Notice) -> None:
        from runner_notifier_mail.message import build

        if notice.parameters.get("disable"):
            return
        try:
            transport = read_transport(notice.parameters["transport"])
            user = transport.user or ""
            sender = user if "@" in user else f"runner@{socket.gethostname()}"
            sender, recipients, mail = await asyncio.to_thread(build, notice, sender)
        except ValueError as error:
            raise UndeliverableError(error) from None
        settled = self._settled.get(notice.facts["id"], set())
        recipients = [address for address in recipients if address not in settled]
        refusals = await _submit(transport, sender, recipients, mail)
        reasons = "; ".join(f"{to}: {code} {text}" for to, (code, text) in refusals.items())
        if deferred := {address for address, (code, _) in refusals.items() if code < 500}:
            self._settled[notice.facts["id"]] = (settled | set(recipients)) - deferred
            raise ConnectionError(reasons)
        self._settled.pop(notice.facts["id"], None)
        if refusals:
            raise UndeliverableError(reasons)


async def _submit(
    transport: Transport, sender: str, recipients: list[str], mail: bytes
) -> dict[str, tuple[int, str]]:
    """Send a mail. Returns the server's code and text for each recipient that it refused."""
    import aiosmtplib

    context = await asyncio.to_thread(client_context, transport.ca_file, verify=transport.verify)
    try:
        refusals, _ = await aiosmtplib.send(
            mail,
            sender=sender,
            recipients=recipients,
            mail_options=[] if "".join([sender, *recipients]).isascii() else ["SMTPUTF8"],
            hostname=transport.host,
            port=transport.port,
            username=transport.user,
            password=transport.password,
            local_hostname=transport.name,
            use_tls=transport.secure,
            start_tls=transport.start_tls,
            tls_context=context,
        )
    except aiosmtplib.SMTPRecipientsRefused as error:
        return {one.recipient: (one.code, one.message) for one in error.recipients}
    except aiosmtplib.SMTPResponseException as error:
        failure = UndeliverableError if error.code >= 500 else ConnectionError
        raise failure(f"{transport.host}: {error.code} {error.message}") from None
    except aiosmtplib.SMTPNotSupported as error:
        raise UndeliverableError(f"{transport.host}: {error}") from None
    return {address: (reply.code, reply.message) for address, reply in refusals.items()}


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [MailNotifier]
