"""Posts notifications to Slack, as a bot or through an incoming webhook."""

import os
import re
from dataclasses import replace
from pathlib import Path

from runner.sdk import (
    Json,
    Notice,
    Notifier,
    ParameterError,
    Parameters,
    UndeliverableError,
    encoding,
    hookimpl,
    schema,
    show,
    to_json,
)
from runner.sdk.web import WebNotifier, check_url
from runner_notifier_slack.message import compose

_MARKUP_ERRORS = re.compile(r"invalid_(attachments|blocks)|(msg_blocks|attachment_payload)_\w+")
_TRANSIENT_ERRORS = {
    "fatal_error",
    "internal_error",
    "org_login_required",
    "rate_limited",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
}


class SlackNotifier(WebNotifier):
    """The `slack` notifier, which posts a message and may upload a file after it."""

    type = "slack"
    addressing = ("token", "webhook_url", "channel", "api_url", "file")
    destination_keys = ("webhook_url", "channel")
    file_key = "file"
    schema = schema.record(
        {
            "token": schema.secret("A bot's, with the scope chat:write."),
            "channel": schema.text("Its name or id."),
            "webhook_url": schema.secret("In place of a token and a channel."),
            "title": schema.text("Shown above the message."),
            "color": schema.text("good, warning, danger or #rrggbb."),
            "attachments": schema.array(schema.mapping(), "Slack's own, in place of the message."),
            "bot_name": schema.text(),
            "bot_emoji": schema.text(),
            "markdown": schema.boolean(),
            "link_names": schema.boolean(),
            "parse": schema.text(),
            "file": schema.text("Uploaded after the message. Needs the scope files:write."),
            "api_url": schema.text("Default: https://slack.com/api."),
        },
        anyOf=[{"required": ["token", "channel"]}, {"required": ["webhook_url"]}],
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        check_url(parameters, "webhook_url", "api_url")
        if "file" in parameters and "webhook_url" in parameters:
            raise ParameterError("a webhook cannot upload a file: use a token", "file")

    async def send(self, notice: Notice) -> None:
        if "channel_id" not in notice.state:
            channel_id = await self._post(notice)
            if not notice.files:
                return
            await notice.save({"channel_id": channel_id})  # so that a retry only uploads
        else:
            channel_id = notice.state["channel_id"]
        try:
            await self._upload(notice, channel_id)
        except (UndeliverableError, FileNotFoundError, PermissionError, ValueError) as error:
            notice.faults.append(f"its file: {error}")

    async def _post(self, notice: Notice) -> str | None:
        """Post the message, without its attachments if Slack refuses them. Returns the channel."""
        try:
            return await self._post_message(notice.parameters, compose(notice))
        except UndeliverableError as error:
            if "attachments" not in notice.parameters or not _MARKUP_ERRORS.search(str(error)):
                raise
            plain = {key: one for key, one in notice.parameters.items() if key != "attachments"}
            channel_id = await self._post_message(plain, compose(replace(notice, parameters=plain)))
            notice.faults.append(f"its attachments: {error}")
            return channel_id

    async def _post_message(self, parameters: Parameters, message: Json) -> str | None:
        if "webhook_url" not in parameters:
            return (await self._api(parameters, "chat.postMessage", message)).get("channel")
        (await self.post_json(parameters["webhook_url"], message)).check()
        return None

    async def _upload(self, notice: Notice, channel_id: str | None) -> None:
        parameters, name = notice.parameters, Path(show(notice.parameters["file"]).strip()).name
        with notice.files[0]() as file:
            described = {"filename": name, "length": file.seek(0, os.SEEK_END)}
            file.seek(0)
            place = await self._api(parameters, "files.getUploadURLExternal", form=described)
            (await self.call("POST", place["upload_url"], data=file)).check()
        files = [{"id": place["file_id"], "title": parameters.get("title", name)}]
        shared = {"files": to_json(files), "channel_id": channel_id}
        await self._api(parameters, "files.completeUploadExternal", form=shared)

    async def _api(
        self, parameters: Parameters, method: str, payload: Json = None, form: Json = None
    ) -> dict[str, Json]:
        base = encoding.connection_url(
            parameters.get("api_url", "https://slack.com/api"), "api_url"
        )
        url, bearer = f"{base.rstrip('/')}/{method}", f"Bearer {show(parameters['token']).strip()}"
        if form:
            answer = await self.call("POST", url, data=form, headers={"authorization": bearer})
        else:
            answer = await self.post_json(url, payload, authorization=bearer)
        fields = answer.fields
        answer.check(error := fields.get("error"))
        if fields.get("ok"):  # a refusal too has the status 200
            return fields
        if error is None or error in _TRANSIENT_ERRORS:
            raise ConnectionError(
                error or f"the reply does not look like Slack's API: {answer.text[:100]!r}"
            )
        raise UndeliverableError(f"{error} ({fields['needed']})" if "needed" in fields else error)


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [SlackNotifier]
