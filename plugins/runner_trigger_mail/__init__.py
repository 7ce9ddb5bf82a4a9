"""Starts a chain once for each message in an IMAP folder."""

import asyncio
import contextlib
import shutil
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from runner.sdk import Json, Parameters, Trigger, check_installed, hookimpl, parse_size, schema
from runner.sdk.helpers.seen import digest
from runner.sdk.polling import Item, PollingTrigger
from runner_trigger_mail.account import read_account

if TYPE_CHECKING:
    from runner_trigger_mail.mailbox import Mailbox


class MailTrigger(PollingTrigger):
    """The `mail` trigger. See docs/reference/triggers/sources.md."""

    type = "mail"
    gives_way = True
    aliases = ("imap",)
    fetches_at_once = 1
    schema = schema.record(
        {
            "url": schema.text("imaps://host/folder, or imap:// for STARTTLS."),
            "username": schema.text(),
            "password": schema.secret(),
            "token_file": schema.text("A file with an OAuth access token, in place of a password."),
            "ca": schema.text("A file of authorities to trust instead of the system's."),
            "starttls": schema.boolean("False sends the password in the clear to imap://."),
            "download_to": schema.text("Where attachments go. Default: attachments.", minLength=1),
            "max_size": schema.size("A larger message is not read. Default: 50mb."),
            "shared": schema.boolean("True if every node of a cluster sees `download_to`."),
        },
        required=["url"],
    )

    def __init__(self, parameters: Parameters, zone: tzinfo) -> None:
        super().__init__(parameters, zone)
        self._account = read_account(parameters)
        check_installed("imapclient", "imap")
        self._max_size = parse_size(parameters.get("max_size", "50mb"))
        self._folder: str = parameters.get("download_to", "attachments")
        self._mailbox: Mailbox | None = None
        self.source = f"{self._account.username} {self._account}"
        self.is_local = not parameters.get("shared")

    def describe(self) -> str:
        return f"when a message arrives in {self._account}"

    def folders(self) -> Sequence[str]:
        return [self._folder]

    def supplies(self) -> Collection[str]:
        return (
            *("from", "from_name", "to", "cc", "subject", "date", "message_id", "headers"),
            *("text", "html", "attachments", "file_name"),
        )

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        from runner_trigger_mail.mailbox import Mailbox

        self._mailbox = self._mailbox or Mailbox(self._account)
        async with self._mailbox.opened():
            yield

    async def items(self) -> AsyncGenerator[Item, None]:
        assert self._mailbox
        for key, summary in await self._mailbox.summaries():
            yield Item(key, {"summary": summary}, summary.fingerprint[:8], summary.arrived_at)

    async def fetch(self, item: Item) -> Mapping[str, Json] | None:
        from runner_trigger_mail.message import unpack

        assert self._mailbox
        summary = item.values["summary"]
        if summary.size > self._max_size:
            raise ValueError(
                f"the message with UID {summary.uid} in {self._account} has {summary.size:,} bytes,"
                " which is over max_size"
            )
        if (content := await self._mailbox.content(summary.uid)) is None:
            return None
        name = digest(self.context.chain_id, self.source, item.key)[:16]
        folder = Path(self._folder, name)
        return await asyncio.to_thread(unpack, content, folder, summary.arrived_at)

    async def discard(self, values: Mapping[str, Json]) -> None:
        if values["file_name"]:
            await asyncio.to_thread(shutil.rmtree, Path(values["file_name"]).parent, True)


@hookimpl
def runner_triggers() -> list[type[Trigger]]:
    return [MailTrigger]
