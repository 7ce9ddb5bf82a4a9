"""Sends notifications through a Telegram bot."""

import html
import re
from collections.abc import Callable

from runner.sdk import Notice, Notifier, Parameters, authored, hookimpl, schema
from runner.sdk.chat import fit, without_mentions
from runner.sdk.web import WebNotifier, check_url

_MAX_MESSAGE_LENGTH = 4096
_ESCAPES: dict[str, Callable[[str], str]] = {
    "HTML": lambda text: html.escape(text, quote=False).replace('"', "&quot;"),
    "MarkdownV2": lambda text: re.sub(r"[_*\[\]()~`>#+\-=|{}.!\\]", r"\\\g<0>", text),
}


class TelegramNotifier(WebNotifier):
    """The `telegram` notifier, which calls the Bot API's `sendMessage`."""

    type = "telegram"
    addressing = ("token", "chat_id", "api_url")
    destination_keys = ("chat_id",)
    schema = schema.record(
        {
            "token": schema.secret("The bot's."),
            "chat_id": {"type": ["string", "integer"], "description": "Or @name, for a channel."},
            "message_thread_id": schema.integer("A topic of a forum."),
            "parse_mode": schema.choice(_ESCAPES, "The markup of `message`. Default: none."),
            "disable_notification": schema.boolean("Deliver it without a sound."),
            "api_url": schema.text("Default: https://api.telegram.org."),
        },
        required=["token", "chat_id"],
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        check_url(parameters, "api_url")

    async def send(self, notice: Notice) -> None:
        parameters = notice.parameters
        keys = ["chat_id", "message_thread_id", "disable_notification"]
        if "message" in parameters and notice.message.strip():  # ours is plain text
            keys.append("parse_mode")
        payload = {key: parameters[key] for key in keys if key in parameters}
        escape = _ESCAPES.get(payload.get("parse_mode", ""), str)
        message = notice.message_or_title
        payload["text"] = fit(
            message, lambda text, _: escape(without_mentions(text)), _MAX_MESSAGE_LENGTH
        )
        payload["link_preview_options"] = {"is_disabled": True}

        base = authored(parameters.get("api_url", "https://api.telegram.org"), "api_url")
        token = authored(parameters["token"], "the token")
        answer = await self.post_json(f"{base.rstrip('/')}/bot{token}/sendMessage", payload)
        fields = answer.fields
        answer.check(fields.get("description"), fields.get("parameters", {}).get("retry_after"))
        if not fields.get("ok"):
            raise ConnectionError(f"the reply is not Telegram's: {answer.text[:100]!r}")


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [TelegramNotifier]
