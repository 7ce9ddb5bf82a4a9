"""The mail trigger, against Dovecot."""

import uuid
from datetime import UTC, datetime
from email.message import EmailMessage
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner_trigger_mail import MailTrigger
from runner_trigger_mail.message import unpack
from support import chain
from support.polling import Polled
from support.source_servers import PASSWORD

ARRIVED = datetime(2020, 1, 31, 12, tzinfo=UTC)


def message(subject="Hello", *files, **headers):
    made = EmailMessage()
    for name, value in {"Subject": subject, "From": "a@example.org", **headers}.items():
        made[name] = value
    made.set_content("Café\nbye", charset="latin-1")
    for name in files:
        made.add_attachment(name.encode(), "application", "pdf", filename=name)
    return made


@pytest.fixture
def account(dovecot, tmp_path):
    user = uuid.uuid4().hex
    with dovecot.client(user) as client:
        client.keys = {
            "url": f"imap://127.0.0.1:{dovecot.port}",
            "username": user,
            "password": PASSWORD,
            "download_to": str(tmp_path / "saved"),
            "initial": True,
        }
        yield client


def test_what_a_run_gets_of_a_message(account):
    headers = {"From": "Zoë <Zoe@Example.org>", "To": "a@x.org, B <b@x.org>", "Message-ID": "<1@x>"}
    sent = message(
        "Größe", "../../a.pdf", "A.pdf", "C:\\x\\.profile", "é" * 300 + ".pdf", **headers
    )
    sent.add_attachment(message("Forwarded", "inner.pdf"))
    account.append("INBOX", bytes(sent), msg_time=ARRIVED)
    (values,) = Polled(MailTrigger, account.keys).poll()

    files = values.pop("attachments")
    assert values.pop("headers")["subject"] == "Größe"
    assert values == {
        "from": "zoe@example.org",
        "from_name": "Zoë",
        "to": ["a@x.org", "b@x.org"],
        "cc": [],
        "subject": "Größe",
        "date": "2020-01-31T12:00:00+00:00",
        "message_id": "<1@x>",
        "text": "Café\nbye\n",
        "html": "",
        "file_name": files[0]["path"],
    }
    names = ["a.pdf", "A-2.pdf", "profile", "é" * 100 + ".pdf", "attachment.eml"]
    assert [Path(one["path"]).name for one in files] == names
    assert {str(Path(one["path"]).parents[1]) for one in files} == {account.keys["download_to"]}
    assert Path(files[0]["path"]).read_text() == "../../a.pdf"
    assert b"Subject: Forwarded" in Path(files[-1]["path"]).read_bytes()
    account.select_folder("INBOX")
    assert account.search("SEEN") == []


def test_copies_each_fire_and_a_folder_that_is_numbered_afresh_repeats_nothing(account):
    def fill(*subjects):
        account.create_folder("Büro.In")
        for subject in subjects:
            account.append("Büro.In", bytes(message(subject)), msg_time=ARRIVED)

    bench = Polled(MailTrigger, account.keys | {"url": account.keys["url"] + "/Büro.In"})
    fill("a", "a", "b")
    assert [one["subject"] for one in bench.poll()] == ["a", "a", "b"]
    account.delete_folder("Büro.In")
    with pytest.raises(OSError, match=r"doesn't exist: [^(]*$"):
        bench.poll()
    fill("c", "b", "a")
    assert [one["subject"] for one in bench.poll()] == ["c"]


def test_a_message_that_is_too_large_is_reported_and_holds_back_no_other(account):
    account.append("INBOX", bytes(message("large", "x" * 2000)))
    account.append("INBOX", bytes(message("small")))
    bench = Polled(MailTrigger, account.keys | {"max_size": "1kb"})
    assert [one["subject"] for one in bench.poll()] == ["small"]
    assert "UID 1 in INBOX at 127.0.0.1 has" in bench.problem


def test_logging_in(account, dovecot, tmp_path):
    account.append("INBOX", bytes(message()))
    keys, secure = account.keys, {"url": f"imaps://127.0.0.1:{dovecot.tls_port}"}
    (tmp_path / "token").write_text(f"{PASSWORD}\n")
    by_token = {k: v for k, v in keys.items() if k != "password"} | {
        "token_file": f"{tmp_path}/token"
    }
    for good in (keys | secure, keys, by_token):
        assert len(Polled(MailTrigger, good | {"ca": dovecot.tls.cert}).poll()) == 1
    for untrusted in (secure, {"starttls": True}):
        with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            Polled(MailTrigger, keys | untrusted).poll()
    with pytest.raises(OSError, match=r"1: \[AUTHENTICATIONFAILED\] Authentication failed\.$"):
        Polled(MailTrigger, keys | {"password": "wröng"}).poll()


def test_only_a_message_that_passes_when_starts_a_run_and_keeps_its_files(sandbox, account):
    for subject in ("Offer", "Invoice 7"):
        account.append("INBOX", bytes(message(subject, f"{subject}.pdf")))
    trigger = {"id": "mail", **account.keys, "when": {"@GV(subject)": {"$match": "^Invoice"}}}
    sandbox.write(chain("MAIN", "cat @GV(attachments.0.path) > out.txt", triggers=[trigger]))
    sandbox.start()
    sandbox.wait_for_runs(1)
    saved = Path(account.keys["download_to"])
    sandbox.wait(lambda: len(list(saved.iterdir())) == 1)
    assert (sandbox.read(), sandbox.statuses()) == ("Invoice 7.pdf", ["success"])


def test_a_logo_is_no_attachment_and_an_encoded_name_is_no_address(tmp_path):
    sent = message()
    sent.add_alternative("<img src='cid:logo'>", subtype="html")
    sent.get_body(("html",)).add_related(b"png", "image", "png", cid="<logo>")
    forged = b"From: =?utf-8?q?=3Cboss=40example=2Eorg=3E=2C?= <other@example.org>\n"
    values = unpack(forged + bytes(sent), tmp_path, 0)
    assert (values["attachments"], values["from"]) == ([], "other@example.org")
    assert values["html"].startswith("<img")


@settings(max_examples=300)
@given(
    st.sampled_from(
        ["From", "To", "Date", "Message-ID", "Subject", "Content-Transfer-Encoding"]
        + ["Content-Type", "Content-Disposition"] * 3
    ),
    st.lists(
        st.sampled_from(
            [
                *(b"text/plain", b"multipart/mixed", b"message/rfc822", b"attachment", b"base64"),
                *(
                    b"; charset=",
                    b"; filename=",
                    b"; name*",
                    b"; boundary=",
                    b"unknown-8bit",
                    b"''",
                ),
                *(b"=?utf-8?q?", b"=?x?b?", b"?=", b"=0A", b"=00", b"..", b"/", b"\xe9", b"\n "),
                *(bytes([one]) for one in b'"<>@,:;()[\\*= a'),
            ]
        ),
        max_size=8,
    ),
)
def test_any_header_gives_values_and_no_file_outside_the_folder(tmp_path, name, parts):
    content = name.encode() + b": " + b"".join(parts) + b"\n\nbody \xff\n"
    for one in unpack(content, tmp_path, 0)["attachments"]:
        assert Path(one["path"]).resolve().parent == tmp_path
