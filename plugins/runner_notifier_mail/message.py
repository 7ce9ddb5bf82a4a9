"""Building a mail. A template or attachment that is amiss does not cost the notification."""

import base64
import email.policy
import logging
import mimetypes
import re
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate
from pathlib import Path

from runner.sdk import Json, Notice, UndeliverableError, authored, confined_path, encoding, show
from runner_notifier_mail.addresses import header_text, read_addresses

_log = logging.getLogger("runner.notify")

_MAX_ATTACHMENT_BYTES = 25 * 2**20
_MAX_SUBJECT_LENGTH = 500
# An & that begins an entity stays, or @HTMLESCAPE would apply twice. It cannot make markup.
_HTML_SPECIAL = re.compile(r"""[<>"']|&(?!#?\w+;)""")
_ENTITIES = {"<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;", "&": "&amp;"}


def build(notice: Notice, default_sender: str) -> tuple[str, list[str], bytes]:
    """The envelope's sender and recipients, and the mail. It reads files: call it in a thread."""
    parameters, faults = notice.parameters, list[str]()
    people = {key: _addresses(key, parameters.get(key), faults) for key in ("to", "cc", "bcc")}
    senders = _addresses("from", parameters.get("from") or default_sender, faults)
    recipients = [one.addr_spec for listed in people.values() for one in listed]
    if not (recipients and senders):
        raise UndeliverableError("; ".join(faults) or "it has no recipient")
    reply_to = _addresses("replyTo", parameters.get("replyTo"), faults)

    is_ascii = all(address.isascii() for address in (senders[0].addr_spec, *recipients))
    mail = EmailMessage(email.policy.SMTP.clone(cte_type="7bit", utf8=not is_ascii))
    named = {"From": senders[:1], "To": people["to"], "Cc": people["cc"], "Reply-To": reply_to}
    for header, listed in named.items():
        if listed:
            mail[header] = listed
    subject = show(parameters.get("subject") or notice.title)
    mail["Subject"] = header_text(subject[:_MAX_SUBJECT_LENGTH])
    mail["Date"] = formatdate(localtime=True)
    # The same on each try, so that a mailbox can drop a repeat.
    mail["Message-ID"] = f"<{notice.facts['id']}@{senders[0].domain or 'localhost'}>"
    mail["Auto-Submitted"] = "auto-generated"

    text, html = _bodies(notice, faults)
    attachments = _attachments(parameters.get("attachments", ()), faults)
    for fault in faults:
        _log.error("the mail “%s” lacks a part: %s", notice.title, fault)
    notes = [f"[runner: {fault}]" for fault in faults]
    mail.set_content(encoding.utf8("\n\n".join([text, *notes])).decode())
    if html is not None:
        html += "".join(f"<p>{_escape_html(note)}</p>" for note in notes)
        mail.add_alternative(encoding.utf8(html).decode(), subtype="html")
    for name, kind, content in attachments:
        main, _, sub = kind.partition("/")
        mail.add_attachment(content, maintype=main, subtype=sub, filename=name)
    return senders[0].addr_spec, list(dict.fromkeys(recipients)), mail.as_bytes()


def _addresses(key: str, written: Json, faults: list[str]) -> list[Address]:
    found = list(read_addresses(written))
    # A fault is noted in the mail, where a blind copy's address must not show.
    faults += [
        "bcc: not an address" if key == "bcc" else f"{key}: {one}"
        for one in found
        if isinstance(one, ValueError)
    ]
    return [one for one in found if isinstance(one, Address)]


def _escape_html(text: str) -> str:
    return _HTML_SPECIAL.sub(lambda found: _ENTITIES[found[0]], text)


def _bodies(notice: Notice, faults: list[str]) -> tuple[str, str | None]:
    parameters, bodies = notice.parameters, {}
    if "template" in parameters:
        try:
            # Never an outside choice: a template is evaluated, and may read secrets.
            names = (authored(parameters.get(key), key) for key in ("templateDir", "template"))
            folder = Path(*names)
            for name in ("text.txt", "html.html"):
                if (folder / name).exists():
                    bodies[name] = notice.render((folder / name).read_text("utf-8-sig"))
            if not bodies:
                raise ValueError(f"{folder} has neither html.html nor text.txt")
        except (OSError, ValueError, UndeliverableError) as error:
            faults.append(f"template: {error}")
    html = bodies.get("html.html")
    text = show(bodies.get("text.txt", notice.message))
    return text, None if html is None else encoding.escape_outside(html, _escape_html)


def _attachments(written: Json, faults: list[str]) -> list[tuple[str, str, bytes]]:
    found, room = [], _MAX_ATTACHMENT_BYTES
    for one in written:
        name = header_text(one.get("filename") or Path(one.get("path", "attachment")).name)
        try:
            content = _content(one, room)
            if len(content) > room:
                raise ValueError(f"attachments may come to {_MAX_ATTACHMENT_BYTES >> 20} MB")
        except (OSError, ValueError) as error:
            faults.append(f"attachment {name}: {error}")
            continue
        guessed, compression = mimetypes.guess_type(name)
        kind = show(one.get("contentType") or (not compression and guessed) or "")
        found_kind = re.match(r"(?!multipart/|message/)[\w.+-]+/[\w.+-]+", kind, re.ASCII)
        found.append((name, found_kind[0] if found_kind else "application/octet-stream", content))
        room -= len(content)
    return found


def _content(attachment: Json, room: int) -> bytes:
    if "path" in attachment:
        with confined_path(attachment["path"]).open("rb") as file:
            return file.read(room + 1)
    content = show(attachment.get("content"))
    if attachment.get("encoding") == "base64":
        return base64.b64decode(content)
    return bytes.fromhex(content) if attachment.get("encoding") == "hex" else encoding.utf8(content)
