"""Talking to an SMTP server. A `ValueError` is final, and any other error may pass."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, NamedTuple

from runner.sdk import encoding, web
from runner.sdk.helpers.tls import client_context
from runner_notifier_mail.transport import OAuth, Transport

if TYPE_CHECKING:
    import aiosmtplib

_DATA_TIMEOUT = 600.0
"""As RFC 5321, section 4.5.3.2, asks."""
_TOKEN_TIMEOUT = 30.0
_TOO_LARGE = 552
_PASSWORDS_ARE_OFF = ("5.7.139", "5.7.30")
"""Exchange Online's codes for a mailbox that takes no password."""


class TooLargeError(ValueError):
    """The server refuses a mail for its size."""


class Refusal(NamedTuple):
    """The server's answer for a recipient that it does not take."""

    address: str
    code: int
    text: str

    @property
    def is_final(self) -> bool:
        return self.code >= 500

    def __str__(self) -> str:
        return f"{self.address}: {self.code} {self.text}"


class Server:
    """A connection to an SMTP server, greeted and logged in."""

    def __init__(self, smtp: "aiosmtplib.SMTP") -> None:
        self._smtp = smtp
        self.takes_utf8 = smtp.supports_extension("smtputf8")
        size = smtp.esmtp_extensions.get("size", "").strip()
        self.max_size = int(size) if size.isdecimal() and int(size) else None

    async def send(
        self, sender: str, recipients: list[str], content: bytes, *, to_all: bool = False
    ) -> list[Refusal]:
        """Send a mail to those whom the server takes. With `to_all`, only if it takes them all."""
        import aiosmtplib

        smtp, refusals = self._smtp, []
        options = [] if content.isascii() and "".join(recipients).isascii() else ["SMTPUTF8"]
        options += [f"SIZE={len(content)}"] if self.max_size else []
        try:
            await smtp.mail(sender, options=options, encoding="utf-8")
            for address in recipients:
                try:
                    await smtp.rcpt(address, encoding="utf-8")
                except aiosmtplib.SMTPRecipientRefused as error:
                    refusals.append(Refusal(address, error.code, error.message))
            if len(refusals) < (1 if to_all else len(recipients)):
                await smtp.data(content, timeout=_DATA_TIMEOUT)
        except aiosmtplib.SMTPResponseException as error:
            if error.code != _TOO_LARGE and not error.message.startswith("5.3.4"):
                raise
            with contextlib.suppress(aiosmtplib.SMTPException):
                await smtp.rset()
            raise TooLargeError(f"{smtp.hostname}: {error.code} {error.message}") from None
        return refusals


class Client:
    """Opens connections, and keeps OAuth access tokens for as long as they last."""

    def __init__(self) -> None:
        self._web = web.Client()
        self._tokens: dict[OAuth, tuple[str, float]] = {}

    @contextlib.asynccontextmanager
    async def connect(self, transport: Transport) -> AsyncIterator[Server]:
        import ssl

        import aiosmtplib

        oauth, host = transport.oauth, transport.host
        tls = await asyncio.to_thread(client_context, transport.ca_file, verify=transport.verify)
        smtp = aiosmtplib.SMTP(
            hostname=host,
            port=transport.port,
            username=transport.user,
            password=None if oauth else transport.password,
            oauth_token_generator=(lambda: self._token(oauth)) if oauth else None,
            local_hostname=transport.name,
            use_tls=transport.secure,
            start_tls=transport.start_tls,
            tls_context=tls,
        )
        try:
            with contextlib.closing(smtp):
                await smtp.connect()
                if smtp.is_ehlo_or_helo_needed:
                    try:
                        await smtp.ehlo()
                    except aiosmtplib.SMTPHeloError:
                        await smtp.helo()
                yield Server(smtp)
                with contextlib.suppress(aiosmtplib.SMTPException, OSError):  # the mail is sent
                    await smtp.quit(timeout=2)
        except aiosmtplib.SMTPResponseException as error:
            self._tokens.clear()
            reason = f"{host}: {error.code} {error.message}"
            if not oauth and error.message.startswith(_PASSWORDS_ARE_OFF):
                reason += ' (log in with "auth": {"type": "OAuth2", ...})'
            raise (ValueError if error.code >= 500 else ConnectionError)(reason) from None
        except aiosmtplib.SMTPNotSupported as error:
            raise ValueError(f"{host}: {error}") from None
        except ssl.SSLError as error:  # a ValueError, but a certificate can be renewed
            raise ConnectionError(f"{host}: {error}") from None

    async def _token(self, oauth: OAuth) -> str:
        token, expires_at = self._tokens.get(oauth, ("", 0))
        if time.monotonic() < expires_at:
            return token
        form = encoding.utf8(encoding.query(dict(oauth.form)))
        headers = {"content-type": encoding.FORM_TYPE}
        async with (
            asyncio.timeout(_TOKEN_TIMEOUT),
            self._web.request("POST", oauth.url, data=form, headers=headers) as response,
        ):
            text = (await web.read_start(response, 2**20)).decode(errors="replace")
        fields = web.Answer(response.status, response.headers, text).fields
        if "access_token" not in fields:
            reason = fields.get("error_description") or fields.get("error") or ""
            failure = ValueError if response.status in (400, 401, 403, 404) else ConnectionError
            raise failure(f"no access token: status {response.status} {reason}".strip())
        token = str(fields["access_token"])
        self._tokens[oauth] = token, time.monotonic() + float(fields.get("expires_in", 0)) - 60
        return token

    async def close(self) -> None:
        await self._web.close()
