"""Building a mail. A part that is amiss is left out, and noted as a fault."""

import base64
import email.policy
import mimetypes
import re
from collections.abc import Callable, Iterator, Sequence
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate
from pathlib import Path
from typing import BinaryIO, NamedTuple

from runner.sdk import Json, Parameters, UndeliverableError, authored, encoding, show
from runner_notifier_mail.addresses import header_text, read_addresses

_MAX_ATTACHMENT_BYTES = 25 * 2**20
_MAX_SUBJECT_LENGTH = 500
# An & that begins an entity stays, or @HTMLESCAPE would apply twice. It cannot make markup.
_HTML_SPECIAL = re.compile(r"""[<>"']|&(?!#?\w+;)""")
_ENTITIES = {"<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;", "&": "&amp;"}
_MIN_CUT_TEXT_LENGTH = 2000
_HEADERS = {"from": "From", "to": "To", "cc": "Cc", "replyTo": "Reply-To"}


class _Attachment(NamedTuple):
    name: str
    kind: str
    content: bytes
    cid: str


class Mail:
    """A mail as its parameters describe it, to be suited to the server that will take it."""

    def __init__(self, parameters: Parameters, id: str, subject: str, default_sender: str) -> None:
        """`id` is the same on each try, so that a mailbox can drop a repeat."""
        self.faults: list[str] = []
        """What has been left out. The mail's text says so too."""
        self._parameters, self._id, self._subject = parameters, id, subject
        self._text, self._html = "", ""
        self._attachments: list[_Attachment] = []
        self._people: dict[str, list[Address]] = {}
        written = {**parameters, "from": parameters.get("from") or default_sender}
        for key in (*_HEADERS, "bcc"):
            found = list(read_addresses(written.get(key)))
            self._people[key] = [one for one in found if isinstance(one, Address)]
            for error in (one for one in found if isinstance(one, ValueError)):
                self._leave_out(key, str(error))
        del self._people["from"][1:]
        self._check_people()

    @property
    def sender(self) -> str:
        return self._people["from"][0].addr_spec

    @property
    def recipients(self) -> list[str]:
        listed = (one.addr_spec for key in ("to", "cc", "bcc") for one in self._people[key])
        return list(dict.fromkeys(listed))

    @property
    def message_id(self) -> str:
        return f"<{self._id}@{self._people['from'][0].domain or 'localhost'}>"

    def fill(
        self, message: str, render: Callable[[str], str], files: Sequence[Callable[[], BinaryIO]]
    ) -> None:
        """Read the templates and the attachments. It blocks."""
        bodies: dict[str, str] = {}
        try:
            bodies.update((name, render(text)) for name, text in _templates(self._parameters))
        except (OSError, ValueError, UndeliverableError) as error:
            self.faults.append(f"template: {error}")
        self._text = show(bodies.get("text.txt", message))
        self._html = encoding.escape_outside(bodies.get("html.html", ""), _escape_html)
        openers, room = iter(files), _MAX_ATTACHMENT_BYTES
        for number, one in enumerate(self._parameters.get("attachments", ()), 1):
            name = header_text(show(one.get("filename")) or Path(show(one.get("path"))).name)
            open_file = next(openers) if "path" in one else None
            try:
                if open_file and not one["path"]:
                    raise ValueError("its path is empty")
                content = _file(open_file, room) if open_file else _written_content(one)
                if len(content) > room:
                    raise ValueError(f"attachments may come to {_MAX_ATTACHMENT_BYTES >> 20} MB")
            except (OSError, ValueError) as error:
                self.faults.append(
                    f"attachment {name or number}: {getattr(error, 'strerror', error)}"
                )
                continue
            cid = re.sub(r"[^!-;=?-~]", "", show(one.get("cid")))
            self._attachments.append(
                _Attachment(name or "attachment", _media_type(one, name), content, cid)
            )
            room -= len(content)

    def suit(self, takes_utf8: bool) -> None:
        """Leave out the addresses that a server without SMTPUTF8 cannot take."""
        for key, listed in () if takes_utf8 else self._people.items():
            for address in [one for one in listed if not one.addr_spec.isascii()]:
                listed.remove(address)
                self._leave_out(key, f"the server takes only ASCII, not {address.addr_spec!r}")
        self._check_people()

    def within(self, max_size: int | None) -> bytes:
        """Return the mail. To fit, it loses its largest attachments, then the end of its text."""
        while len(content := self._as_bytes()) > (max_size or len(content)):
            too_large = "too large for the server"
            if self._attachments:
                largest = max(self._attachments, key=lambda one: len(one.content))
                self._attachments.remove(largest)
                self.faults.append(f"attachment {largest.name}: {too_large}")
            elif len(self._text) + len(self._html) > _MIN_CUT_TEXT_LENGTH:
                self._text, self._html = self._text[:_MIN_CUT_TEXT_LENGTH], ""
                self.faults.append(f"the rest of the text: {too_large}")
            else:
                break
        return content

    def _leave_out(self, key: str, reason: str) -> None:
        # The mail's text lists the faults, and a blind copy's address must not show there.
        self.faults.append("bcc: an address cannot be used" if key == "bcc" else f"{key}: {reason}")

    def _check_people(self) -> None:
        if not (self.recipients and self._people["from"]):
            raise ValueError("; ".join(self.faults) or "it has no recipient")

    def _as_bytes(self) -> bytes:
        shown = {header: self._people[key] for key, header in _HEADERS.items() if self._people[key]}
        is_ascii = all(one.addr_spec.isascii() for listed in shown.values() for one in listed)
        mail = EmailMessage(email.policy.SMTP.clone(cte_type="7bit", utf8=not is_ascii))
        for header, listed in shown.items():
            mail[header] = listed
        mail["Subject"] = header_text(self._subject[:_MAX_SUBJECT_LENGTH])
        mail["Date"] = formatdate(localtime=True)
        mail["Message-ID"] = self.message_id
        mail["Auto-Submitted"] = "auto-generated"

        notes = [f"[runner: {fault}]" for fault in self.faults]
        mail.set_content(encoding.utf8("\n\n".join([self._text, *notes])).decode())
        page = None
        if self._html:
            html = self._html + "".join(f"<p>{_escape_html(note)}</p>" for note in notes)
            mail.add_alternative(encoding.utf8(html).decode(), subtype="html")
            page = mail.get_body(["html"])
        for name, kind, content, cid in self._attachments:
            main, _, sub = kind.partition("/")
            content_id = f"<{cid}>" if cid else None
            if cid and page is not None:
                page.add_related(
                    content, main, sub, filename=name, cid=content_id, disposition="inline"
                )
            else:
                mail.add_attachment(content, main, sub, filename=name, cid=content_id)
        return mail.as_bytes()


def _escape_html(text: str) -> str:
    return _HTML_SPECIAL.sub(lambda found: _ENTITIES[found[0]], text)


def _templates(parameters: Parameters) -> Iterator[tuple[str, str]]:
    if "template" not in parameters:
        return
    # Never an outside choice: a template is evaluated, and may read secrets.
    folder = Path(
        *(show(authored(parameters.get(key), key)) for key in ("templateDir", "template"))
    )
    files = [folder / name for name in ("text.txt", "html.html") if (folder / name).exists()]
    if not files:
        raise ValueError(f"{folder} has neither html.html nor text.txt")
    for file in files:
        text = file.read_text("utf-8-sig")
        if parameters.get("ejsRender") and "<%" in text:
            raise ValueError(f"{file} has EJS tags, which are not run: write @GV(name)")
        yield file.name, text


def _media_type(attachment: Json, name: str) -> str:
    guessed, compression = mimetypes.guess_type(name)
    kind = show(attachment.get("contentType") or (not compression and guessed) or "")
    found = re.match(r"(?!multipart/|message/)[\w.+-]+/[\w.+-]+", kind, re.ASCII)
    return found[0] if found else "application/octet-stream"


def _file(open_file: Callable[[], BinaryIO], room: int) -> bytes:
    with open_file() as file:
        return file.read(room + 1)


def _written_content(attachment: Json) -> bytes:
    content = show(attachment.get("content"))
    if attachment.get("encoding") == "base64":
        return base64.b64decode(content)
    return bytes.fromhex(content) if attachment.get("encoding") == "hex" else encoding.utf8(content)
