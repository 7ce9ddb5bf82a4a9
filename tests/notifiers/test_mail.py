import email
import email.policy
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from runner_notifier_mail.transport import read_transport
from support import free_port
from support.loopback_tls import LoopbackTls

pytestmark = pytest.mark.filterwarnings("ignore:.*(login_data|AUTH)")


class Mailbox:
    def __init__(self):
        self.received, self.has_deferred = [], False

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("nobody"):
            return "550 no such user"
        if address.startswith("grey") and not self.has_deferred:
            self.has_deferred = True
            return "451 try later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.received.append(
            SimpleNamespace(mail=mail, to=envelope.rcpt_tos, user=session.auth_data)
        )
        return "250 OK"


def sign_in(server, session, envelope, mechanism, data):
    return AuthResult(success=data.password == b"p@ss word", handled=False, auth_data=data.login)


@pytest.fixture
def smtp():
    controllers = []

    def start(**options):
        box = Mailbox()
        box.port = free_port()
        controller = Controller(
            box, "127.0.0.1", box.port, ready_timeout=60, authenticator=sign_in, **options
        )
        controller.start()
        controllers.append(controller)
        return box

    yield start
    for controller in controllers:
        controller.stop()


def entry(box):
    transport = f"smtp://127.0.0.1:{box.port}/?pool=true"
    keys = {"transport": transport, "from": "Rünner <runner@a.invalid>", "to": ["ops@a.invalid"]}
    return {"id": "mail", "type": "@runnerty-notifier-mail", **keys}


def test_templates_attachments_and_defaults(sandbox, smtp, notify):
    box = smtp()
    sandbox.write_file("mail/alert/html.html", "\ufeff<p>It's @GV(message) @HTMLESCAPE(@GV(x))</p>")
    sandbox.write_file("mail/alert/text.txt", "@GV(CHAIN_ID):\r\n@GV(message)\r\n")
    sandbox.write_file("report.csv", "a,b\n")
    templated = {"id": "mail", "templateDir": "mail", "template": "alert"}
    attachments = [{"path": "report.csv"}, {"filename": "é.txt", "content": "@GV(x)"}]
    notify(
        {"id": "mail"},
        templated | {"subject": "Full", "message": "<b>@GV(x)</b>", "attachments": attachments},
        templated | {"subject": "Amiss", "template": "none", "attachments": [{"path": "absent"}]},
        {"id": "mail", "subject": "Off", "disable": True},
        notifiers=[entry(box)],
        outside={"x": '<img src="x">'},
    )
    plain, full, amiss = (one.mail for one in box.received)
    assert (plain["subject"], plain["from"]) == ("Chain MAIN failed", "Rünner <runner@a.invalid>")
    assert "P: disk full" in plain.get_content()
    image = "&lt;img src=&quot;x&quot;&gt;"
    assert full.get_body(["html"]).get_content().strip() == f"<p>It's <b>{image}</b> {image}</p>"
    text = full.get_body(["plain"]).get_content()
    assert text.splitlines() == ["MAIN:", '<b><img src="x"></b>']
    assert [(part.get_filename(), part.get_content()) for part in full.iter_attachments()] == [
        ("report.csv", "a,b\n"),
        ("é.txt", '<img src="x">'),
    ]
    for part in ("disk full", "neither html.html nor text.txt", "attachment absent"):
        assert part in amiss.get_content()


def test_outside_values_add_no_header_recipient_or_file(sandbox, smtp, notify):
    box = smtp()
    sandbox.write_file("private.txt", "private")
    notify(
        {"id": "mail", "subject": "One @GV(lines) @GV(encoded)", "bcc": "quiet@a.invalid"},
        {"id": "mail", "subject": "Two", "to": ["@GV(name) <ann@a.invalid>, @GV(good)"]},
        {"id": "mail", "subject": "Three", "cc": ["@GV(pair)", "@GV(good)@a.invalid"]},
        {"id": "mail", "subject": "Four", "attachments": [{"path": "out/@GV(up)"}]},
        {"id": "mail", "subject": "Five", "to": "@GV(lines)"},
        notifiers=[entry(box)],
        outside={
            "lines": "x\r\nBcc: evil@b.invalid",
            "encoded": "=?utf-8?q?=0AX-Evil:_1?=",
            "name": 'Doe" <evil@b.invalid>, "Ann',
            "good": "bob@b.invalid",
            "pair": "a@b.invalid, evil@b.invalid",
            "up": "../private.txt",
        },
    )
    one, two, three, four = box.received
    assert one.to == ["ops@a.invalid", "quiet@a.invalid"]
    assert (one.mail["bcc"], one.mail["x-evil"]) == (None, None)
    assert two.to == [address.addr_spec for address in two.mail["to"].addresses]
    assert two.to == ["ann@a.invalid", "bob@b.invalid"]
    assert three.to == ["ops@a.invalid"]
    assert not four.mail.is_multipart()


def test_each_recipient_gets_one_copy_whatever_happens_to_the_others(smtp, notify):
    box = smtp()
    everyone = ["ops@a.invalid", "grey@a.invalid", "nobody@a.invalid"]
    console = notify({"id": "mail", "to": everyone}, notifiers=[entry(box)])
    assert [one.to for one in box.received] == [["ops@a.invalid"], ["grey@a.invalid"]]
    assert "550 no such user" in console


def test_tls_is_verified(sandbox, smtp, notify):
    tls = LoopbackTls(sandbox.scratch)
    upgrading = smtp(tls_context=tls.server_context(), require_starttls=True)
    secure = smtp(ssl_context=tls.server_context(), auth_require_tls=False)
    bare = smtp(auth_require_tls=False)
    local = {"host": "127.0.0.1", "auth": {"user": "ann", "pass": "p@ss word"}}
    trusting = local | {"port": upgrading.port, "tls": {"ca_file": tls.cert}}
    url = f"smtps://ann%40a.invalid:p%40ss%20word@127.0.0.1:{secure.port}"
    transports = {
        "trusted": trusting,
        "wrong_password": trusting | {"auth": {"user": "ann", "pass": "other"}},
        "unknown": local | {"port": upgrading.port},
        "unknown_at_once": url,
        "unchecked": f"{url}?tls.rejectUnauthorized=false",
        "no_offer": local | {"port": bare.port, "requireTLS": True},
    }
    console = notify(
        *({"id": name, "subject": name, "to": "ops@a.invalid"} for name in transports),
        notifiers=[{"id": n, "type": "mail", "transport": one} for n, one in transports.items()],
    )
    received = upgrading.received + secure.received + bare.received
    assert [(one.mail["subject"], one.user) for one in received] == [
        ("trusted", b"ann"),
        ("unchecked", b"ann@a.invalid"),
    ]
    assert console.count(": 535") == 1
    assert "certificate verify failed" in console


def test_a_password_never_crosses_a_network_in_the_clear():
    assert read_transport("smtp://ann:pass@mail.invalid").start_tls is True
    assert read_transport("smtp://mail.invalid:25").start_tls is None
    assert read_transport({"host": "mail.invalid", "port": 465}).secure


def test_ses_is_reached_by_smtp():
    keys = {"accessKeyId": "AKID", "secretAccessKey": "key"}
    ses = read_transport({"service": "SES", "region": "eu-west-1", "ses": keys})
    assert (ses.host, ses.start_tls) == ("email-smtp.eu-west-1.amazonaws.com", True)
    assert (ses.user, len(ses.password), ses.password[0]) == ("AKID", 44, "B")
