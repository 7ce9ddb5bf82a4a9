"""An SMTP server on loopback that keeps what it is sent."""

import base64
import email
import email.policy
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from support.waiting import free_port


class MailServer:
    """It refuses `nobody@`, puts `grey@` off once, and takes `passwords` and the token `t0ken`.

    Mail over `unannounced_limit` bytes is refused only once it has been sent.
    """

    def __init__(self, passwords=("p@ss word",), unannounced_limit=None, **options):
        self.received, self.port = [], free_port()
        self._has_deferred, self._limit = False, unannounced_limit

        def sign_in(server, session, envelope, mechanism, data):
            is_right = data.password.decode() in passwords
            return AuthResult(success=is_right, handled=False, auth_data=data.login)

        self._controller = Controller(
            self, "127.0.0.1", self.port, ready_timeout=60, authenticator=sign_in, **options
        )
        self._controller.start()

    async def auth_XOAUTH2(self, server, arguments):  # noqa: N802
        user, bearer, *_ = base64.b64decode(arguments[1]).split(b"\x01")
        return AuthResult(success=bearer == b"auth=Bearer t0ken", handled=False, auth_data=user)

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("nobody"):
            return "550 no such user"
        if address.startswith("grey") and not self._has_deferred:
            self._has_deferred = True
            return "451 try later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self._limit and len(envelope.content) > self._limit:
            return "552 5.3.4 message too big"
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.received.append(
            SimpleNamespace(mail=mail, to=envelope.rcpt_tos, user=session.auth_data)
        )
        return "250 OK"

    def close(self):
        self._controller.stop()
