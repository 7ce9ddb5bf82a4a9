"""Sends notifications through a Telegram bot."""

import logging

from runner.sdk import (
    Json,
    Notice,
    Notifier,
    Parameters,
    authored,
    encoding,
    hookimpl,
    schema,
    show,
)
from runner.sdk.web import Answer, WebNotifier, check_url
from runner_notifier_telegram.markup import text_in

_log = logging.getLogger("runner.notify")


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
            "parse_mode": schema.choice(
                ["HTML", "MarkdownV2"], "The markup of `message`. Default: none."
            ),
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
        keys = ("chat_id", "message_thread_id", "disable_notification")
        payload = {key: parameters[key] for key in keys if key in parameters}
        payload["link_preview_options"] = {"is_disabled": True}
        plain = {"text": text_in(None, notice.message_or_title)}
        # The message that runner writes is plain text.
        is_authors = "message" in parameters and notice.message.strip()
        mode = parameters.get("parse_mode") if is_authors else None
        marked_up = {"parse_mode": mode, "text": text_in(mode, notice.message)} if mode else plain

        answer = await self._send_message(parameters, payload | marked_up)
        if moved_to := answer.fields.get("parameters", {}).get("migrate_to_chat_id"):
            _log.warning("a Telegram group has moved: set its chat_id to %s", moved_to)
            payload["chat_id"] = moved_to
            answer = await self._send_message(parameters, payload | marked_up)
        if mode and answer.status == 400:
            refusal = answer.fields.get("description")
            answer = await self._send_message(parameters, payload | plain)
            notice.faults.extend([f"its markup: {refusal}"] if answer.status == 200 else [])
        fields = answer.fields
        answer.check(fields.get("description"), fields.get("parameters", {}).get("retry_after"))
        if not fields.get("ok"):
            raise ConnectionError(
                f"the reply does not look like Telegram's API: {answer.text[:100]!r}"
            )

    async def _send_message(self, parameters: Parameters, payload: Json) -> Answer:
        base = parameters.get("api_url", "https://api.telegram.org")
        base = encoding.connection_url(base, "api_url").rstrip("/")
        token = show(authored(parameters["token"], "the token")).strip()
        token = ":".join(map(encoding.percent, token.split(":")))
        return await self.post_json(f"{base}/bot{token}/sendMessage", payload)


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [TelegramNotifier]
