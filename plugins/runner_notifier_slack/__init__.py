"""Posts notifications to Slack, as a bot or through an incoming webhook."""

import logging

from runner.sdk import (
    Json,
    Notice,
    Notifier,
    ParameterError,
    Parameters,
    UndeliverableError,
    authored,
    confined_path,
    hookimpl,
    schema,
    to_json,
)
from runner.sdk.web import WebNotifier, check_url
from runner_notifier_slack.message import compose

_log = logging.getLogger("runner.notify")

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
        parameters, message = notice.parameters, compose(notice)
        if "webhook_url" in parameters:
            (await self.post_json(parameters["webhook_url"], message)).check()
            return
        posted = await self._api(parameters, "chat.postMessage", message)
        if "file" in parameters:
            try:
                await self._upload(parameters, posted["channel"])
            except Exception as error:  # a retry would repeat the message
                _log.error("slack posted “%s” without its file: %s", notice.title, error)

    async def _upload(self, parameters: Parameters, channel_id: str) -> None:
        path = confined_path(parameters["file"])
        with path.open("rb") as file:
            described = {"filename": path.name, "length": path.stat().st_size}
            place = await self._api(parameters, "files.getUploadURLExternal", form=described)
            (await self.call("POST", place["upload_url"], data=file)).check()
        files = [{"id": place["file_id"], "title": parameters.get("title", path.name)}]
        shared = {"files": to_json(files), "channel_id": channel_id}
        await self._api(parameters, "files.completeUploadExternal", form=shared)

    async def _api(
        self, parameters: Parameters, method: str, payload: Json = None, form: Json = None
    ) -> dict[str, Json]:
        base = authored(parameters.get("api_url", "https://slack.com/api"), "api_url").rstrip("/")
        url, bearer = f"{base}/{method}", f"Bearer {parameters['token'].strip()}"
        if form:
            answer = await self.call("POST", url, data=form, headers={"authorization": bearer})
        else:
            answer = await self.post_json(url, payload, authorization=bearer)
        fields = answer.fields
        answer.check(error := fields.get("error"))
        if fields.get("ok"):  # a refusal too has the status 200
            return fields
        if error is None or error in _TRANSIENT_ERRORS:
            raise ConnectionError(error or f"the reply is not Slack's: {answer.text[:100]!r}")
        raise UndeliverableError(f"{error} ({fields['needed']})" if "needed" in fields else error)


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [SlackNotifier]
