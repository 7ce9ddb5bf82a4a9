import contextlib
import json
import os

import pytest

from runner_notifier_mail.transport import read_transport
from support import chain, free_port, shell
from support.attempting import attempt_all
from support.loopback_tls import LoopbackTls
from support.mail_server import MailServer

pytestmark = pytest.mark.filterwarnings("ignore:.*(login_data|AUTH)")


@pytest.fixture
def smtp():
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(MailServer(**options)))


def attached(mail):
    return {part.get_filename(): part.get_content() for part in mail.iter_attachments()}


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


def test_what_the_server_cannot_take_does_not_cost_the_rest(sandbox, smtp, notify):
    servers = {
        "announced": smtp(data_size_limit=100_000, enable_SMTPUTF8=False),
        "silent": smtp(data_size_limit=None, unannounced_limit=100_000, enable_SMTPUTF8=False),
        "roomy": smtp(),
    }
    sandbox.write_file("big.txt", "x" * 200_000)
    everyone = {"to": ["ops@a.invalid", "josé@a.invalid"], "bcc": "zoë@a.invalid"}
    parts = {"attachments": [{"path": "big.txt"}, {"filename": "small.txt", "content": "s"}]}
    notify(
        *({"id": name, **everyone, **parts} for name in servers),
        {"id": "announced", "message": "@GV(long)@GV(long)"},
        notifiers=[entry(box) | {"id": name} for name, box in servers.items()],
        outside={"long": "y" * 60_000},
    )
    for name in ("announced", "silent"):
        got = servers[name].received[0]
        assert (got.to, attached(got.mail)) == (["ops@a.invalid"], {"small.txt": "s"})
        text = got.mail.get_body().get_content()
        assert "big.txt: too large for the server" in text
        assert ("josé" in text, "zoë" in text) == (True, False)
    assert "the rest of the text" in servers["announced"].received[1].mail.get_content()
    [whole] = servers["roomy"].received
    assert (len(whole.to), list(attached(whole.mail))) == (3, ["big.txt", "small.txt"])
    faults = [row["error"] for row in sandbox.query("SELECT error FROM notification_faults")]
    assert faults.count("sent in part: attachment big.txt: too large for the server") == 2


def test_an_image_with_a_cid_belongs_to_the_html(sandbox, smtp, notify):
    box = smtp()
    sandbox.write_file("mail/alert/html.html", '<img src="cid:logo@a.invalid">')
    sandbox.write_file("logo.png", b"\x89PNG")
    logo = {"path": "logo.png", "cid": "logo@a.invalid"}
    files = {"attachments": [{"filename": "a.txt", "content": "a"}, logo]}
    template = {"templateDir": "mail", "template": "alert", "ejsRender": True}
    assert "warning" not in notify({"id": "mail"}, notifiers=[entry(box) | template | files])
    mail = box.received[0].mail
    page, image = mail.get_body(["related"]).iter_parts()
    assert (page.get_content_type(), image["content-id"]) == ("text/html", "<logo@a.invalid>")
    assert (image.get_content(), attached(mail)) == (b"\x89PNG", {"a.txt": "a"})


def test_an_attachment_is_the_file_as_it_was_at_the_event(on_any_store, smtp):
    """The mail is put off until another node sends it, which has none of the files."""
    project, box = on_any_store, smtp()
    os.mkfifo(project.path / "pipe")
    paths = ["@GV(PROCESS_EXEC_MSG_OUTPUT)", "pipe", "later.txt"]
    made = {"on_end": [{"id": "mail", "attachments": [{"path": path} for path in paths]}]}
    arrived = {"on_start": [{"id": "mail", "attachments": [{"path": "in.txt"}]}]}
    main = chain(
        "MAIN",
        shell("MAKE", "mv in.txt out.txt; echo out >> out.txt; echo out.txt", notifications=made),
        shell("ARCHIVE", "echo new > out.txt; touch later.txt", depends_process=["MAKE"]),
        notifications=arrived,
    )
    project.write_file("in.txt", "in\n")
    down = entry(box) | {"transport": f"smtp://127.0.0.1:{free_port()}"}
    project.write_served(main, config={"notifiers": [down]})
    first = project.start()
    project.post("/MAIN")
    project.wait_for_runs(1)
    first.stop()
    (project.path / "out.txt").unlink()
    project.write_served(main, config={"notifiers": [entry(box)]})
    project.start()
    project.wait(lambda: not project.query("SELECT 1 FROM notifications"))
    start, end = (one.mail for one in box.received)
    assert (attached(start), attached(end)) == ({"in.txt": "in\n"}, {"out.txt": "in\nout\n"})
    for fault in ("pipe: it is not a regular file", "later.txt: No such file"):
        assert fault in end.get_body().get_content()
    assert project.query("SELECT 1 FROM notification_files") == []


def test_oauth_takes_the_place_of_a_password(smtp, web, notify):
    """RFC 6749, and learn.microsoft.com: "Authenticate an IMAP, POP or SMTP connection"."""
    box = smtp(auth_require_tls=False)
    web.default = lambda request: (
        (200, {"access_token": "t0ken", "expires_in": 3599})
        if request.form["client_secret"] == "r1ght+"
        else (401, {"error": "invalid_client"})
    )
    auth = {"type": "OAuth2", "user": "ann@a.invalid", "clientId": "app", "accessUrl": web.url}
    logins = {
        "own": {"clientSecret": "r1ght+", "tenant": "corp"},
        "delegated": {"clientSecret": "r1ght+", "refreshToken": "r3fresh"},
        "wrong": {"clientSecret": "wr0ng"},
    }
    server = {"host": "127.0.0.1", "port": box.port}
    console = notify(
        *({"id": name} for name in ("own", "own", "delegated", "wrong")),
        notifiers=[
            entry(box) | {"id": name, "transport": server | {"auth": auth | keys}}
            for name, keys in logins.items()
        ],
    )
    assert [one.user for one in box.received] == [b"user=ann@a.invalid"] * 3
    forms = [request.form for request in web.requests]
    assert len(forms) == 3
    client = {"client_id": "app", "client_secret": "r1ght+"}
    scope = "https://outlook.office365.com/.default"
    assert client | {"grant_type": "client_credentials", "scope": scope} in forms
    assert client | {"grant_type": "refresh_token", "refresh_token": "r3fresh"} in forms
    assert console.count("no access token: status 401 invalid_client") == 1


def test_the_executor_sends_a_mail_whole_or_fails_and_sends_nothing(sandbox, smtp):
    box = smtp(data_size_limit=100_000, enable_SMTPUTF8=False)
    sandbox.write_file("mail/report/html.html", "<h1>@GV(subject)</h1>@GV(message) @GV(shop)")
    sandbox.write_file("mail/typo/text.txt", "@GV(mesage)")
    sandbox.write_file("mail/ejs/text.txt", "<%= shop %>")
    sandbox.write_file("a.csv", "a,b\n")
    sandbox.write_file("big.txt", "x" * 200_000)
    failing = {
        "No such file": {"attachments": [{"path": "absent"}]},
        "too large for the server": {"attachments": [{"path": "big.txt"}]},
        "550 no such user": {"cc": ["nobody@a.invalid"]},
        "451 try later": {"cc": ["grey@a.invalid"]},
        "is not one address": {"cc": "@GV(pair)"},
        "takes only ASCII": {"cc": "josé@a.invalid"},
        "neither html.html nor text.txt": {"template": "none"},
        "mesage": {"template": "typo"},
        "attachment 1: its path is empty": {"attachments": [{"path": "@GV(none)"}]},
        "EJS tags": {"template": "ejs"},
        "out of the folder": {"attachments": [{"path": "mail/@GV(up)"}]},
    }
    report = {"template": "report", "title": "Sales", "message": "@GV(x)", "args": {"shop": "N"}}
    cases = {f"P{n}": keys for n, keys in enumerate(failing.values())} | {
        "report": report
        | {"attachments": [{"path": "a.csv"}], "cc": ["@SECRET(BOARD)", "@GV(people)"]},
        "off": {"disable": True},
    }
    own = {"type": "@runnerty-executor-mail", "templateDir": "mail", "ejsRender": True}
    outside = {"x": "<b>", "pair": "a@b.invalid, c@b.invalid", "up": "../a.csv", "none": ""}
    outside["people"] = ["cy@a.invalid", "di@a.invalid"]
    config, env = {"executors": [entry(box) | own]}, {"BOARD": "ann@a.invalid, bob@a.invalid"}
    got = attempt_all(sandbox, "mail", cases, outside, config=config, env=env)

    for number, reason in enumerate(failing):
        assert reason in getattr(got, f"P{number}").error
    [sent] = box.received
    assert sent.to == [f"{name}@a.invalid" for name in ("ops", "ann", "bob", "cy", "di")]
    assert (sent.mail["subject"], attached(sent.mail)) == ("Sales", {"a.csv": "a,b\n"})
    assert sent.mail.get_body(["html"]).get_content().strip() == "<h1>Sales</h1>&lt;b&gt; N"
    assert json.loads(got.report.data)["messageId"] == sent.mail["message-id"]
    assert (got.off.error, got.report.summary) == (None, "sent to 5 recipients")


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
