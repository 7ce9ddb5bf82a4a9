"""Reading an IMAP folder, without changing anything in it."""

import asyncio
import contextlib
import hashlib
import re
import socket
from collections import Counter
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from runner.sdk.helpers.tls import client_context
from runner_trigger_mail.account import Account

T = TypeVar("T")

_TIMEOUT = 60
_UIDS_PER_SEARCH = 20_000
_SUMMARIES_PER_FETCH = 500
_NOISE = re.compile(r"^b['\"](?=.*['\"]$)|(?<=\.)['\"]$| \([\d. +]+ secs\)")
"""The library's quotes, and Dovecot's timings, which would make each try a new outage."""
_IDENTIFYING = "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID DATE FROM SUBJECT)]"


class Summary(NamedTuple):
    """What is known of a message before it is read."""

    uid: int
    fingerprint: str
    """Unlike the UID, it survives a server that numbers its messages afresh."""
    arrived_at: float
    size: int


class Mailbox:
    """One folder, across connections. The library blocks, so it is called in threads."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._client: Any = None
        self._count = 0
        self._validity = None
        self._summaries: dict[int, Summary] = {}
        """By UID, so that a poll asks only about new messages."""

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        client = self._client = await self._call(self._connect)
        try:
            await self._call(self._select)
            yield
            with contextlib.suppress(OSError):
                await self._call(client.logout)
        finally:
            with contextlib.suppress(OSError):  # this also frees a thread that waits for an answer
                client.socket().shutdown(socket.SHUT_RDWR)
            with contextlib.suppress(OSError):
                client.shutdown()

    async def summaries(self) -> list[tuple[str, Summary]]:
        """Return each message with its key. Copies of one message are numbered."""
        copies: Counter[str] = Counter()
        keyed = []
        for summary in await self._call(self._list):
            copies[summary.fingerprint] += 1
            keyed.append((f"{summary.fingerprint}.{copies[summary.fingerprint]}", summary))
        return keyed

    async def content(self, uid: int) -> bytes | None:
        """Return a whole message, or None if it is gone."""
        found = await self._call(lambda: self._client.fetch([uid], ["BODY.PEEK[]"]))
        content: bytes | None = found.get(uid, {}).get(b"BODY[]")
        return content

    async def _call(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except (IMAPClientError, OSError) as error:
            raise ConnectionError(f"{self._account}: {_NOISE.sub('', str(error))}") from None

    def _connect(self) -> Any:
        account = self._account
        tls = client_context(account.ca) if account.has_tls or account.uses_starttls else None
        client = IMAPClient(
            account.host, account.port, ssl=account.has_tls, ssl_context=tls, timeout=_TIMEOUT
        )
        client.normalise_times = False
        return client

    def _select(self) -> None:
        account, client = self._account, self._client
        if account.uses_starttls:
            client.starttls(client_context(account.ca))
        if account.token_file:
            token = Path(account.token_file).read_text("utf-8-sig").strip()
            client.oauth2_login(account.username, token)
        elif (account.username + account.password).isascii():
            client.login(account.username, account.password)
        else:  # LOGIN takes only ASCII
            client.plain_login(account.username, account.password)
        status = client.select_folder(account.folder, readonly=True)
        self._count = status[b"EXISTS"]
        if status.get(b"UIDVALIDITY") != self._validity:
            self._validity, self._summaries = status.get(b"UIDVALIDITY"), {}

    def _list(self) -> list[Summary]:
        uids: set[int] = set()
        # From the end: a message that is removed meanwhile then moves no other out of sight.
        for last in range(self._count, 0, -_UIDS_PER_SEARCH):
            first = max(last - _UIDS_PER_SEARCH + 1, 1)
            uids.update(self._client.search(f"{first}:{last} UNDELETED"))
        known = self._summaries = {uid: one for uid, one in self._summaries.items() if uid in uids}
        new = sorted(uids - known.keys())
        for start in range(0, len(new), _SUMMARIES_PER_FETCH):
            some = new[start : start + _SUMMARIES_PER_FETCH]
            fetched = self._client.fetch(some, ["INTERNALDATE", "RFC822.SIZE", _IDENTIFYING])
            known |= {uid: _summary(uid, data) for uid, data in fetched.items()}
        return sorted(known.values())


def _summary(uid: int, data: dict[bytes, Any]) -> Summary:
    headers = next((value for name, value in data.items() if name.startswith(b"BODY[")), b"")
    arrived_at = data[b"INTERNALDATE"].timestamp()
    # Servers differ in the order and the folding of the lines that they send.
    words = b" ".join(sorted((headers or b"").lower().split()))
    fingerprint = hashlib.sha256(b"%d %b" % (arrived_at, words)).hexdigest()[:24]
    return Summary(uid, fingerprint, arrived_at, data[b"RFC822.SIZE"])
