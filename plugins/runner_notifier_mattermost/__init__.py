"""Posts notifications to a Mattermost incoming webhook."""

import re

from runner.sdk import Notice, Notifier, Parameters, authored, encoding, hookimpl, schema, show
from runner.sdk.chat import fit, without_mentions
from runner.sdk.web import WebNotifier, check_url

_MAX_MESSAGE_LENGTH = 16383
_MARKUP = re.compile(
    r"[\\`*~\[\]|$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|^[ \t]*[#>=+-]", re.MULTILINE
)
_OVERRIDES = ("channel", "username", "icon_url", "icon_emoji")


class MattermostNotifier(WebNotifier):
    """The `mattermost` notifier, which escapes outside data in Markdown."""

    type = "mattermost"
    addressing = ("webhook_url", "url", "token", "channel")
    destination_keys = ("webhook_url", "url", "channel")
    schema = schema.record(
        {
            "webhook_url": schema.secret("The whole URL of the webhook."),
            "url": schema.text("Or the server's URL, with `token`."),
            "token": schema.secret("What follows /hooks/ in the webhook's URL."),
            **{key: schema.text("Overrides the webhook's own.") for key in _OVERRIDES},
        },
        anyOf=[{"required": ["webhook_url"]}, {"required": ["url", "token"]}],
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        check_url(parameters, "webhook_url", "url")

    async def send(self, notice: Notice) -> None:
        parameters = notice.parameters
        if not (url := parameters.get("webhook_url")):
            server = encoding.connection_url(parameters.get("url", "")).rstrip("/")
            token = show(authored(parameters.get("token"), "the token")).strip()
            url = f"{server}/hooks/{encoding.percent(token)}"
        payload = {key: parameters[key] for key in _OVERRIDES if key in parameters}
        message = notice.message_or_title
        answer = await self.post_json(
            url, payload | {"text": fit(message, _escape, _MAX_MESSAGE_LENGTH)}
        )
        answer.check(answer.fields.get("message"))


def _escape(text: str, written_before: str) -> str:
    text = without_mentions(text)
    if not written_before.count("`") % 2:
        return _MARKUP.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", text)
    # In code a backslash shows, and only a backtick, or a new line in a span, gets out.
    text = text.replace("`", "ˋ")
    return text if written_before.count("```") % 2 else " ".join(text.splitlines())


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [MattermostNotifier]
