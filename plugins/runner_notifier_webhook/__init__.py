"""Sends notifications to any URL."""

from runner.sdk import Notice, Notifier, Parameters, authored, encoding, hookimpl, schema
from runner.sdk.web import WebNotifier, check_url


class WebhookNotifier(WebNotifier):
    """The `webhook` notifier, which sends the event as JSON or a payload of the author's."""

    type = "webhook"
    addressing = ("url", "headers")
    destination_keys = ("url",)
    data_key = "payload"
    schema = schema.record(
        {
            "url": schema.secret("Where to send it."),
            "method": schema.text("The HTTP method. Default: post."),
            "headers": schema.mapping(schema.scalar()),
            "payload": schema.anything("The body. Default: the event's facts, as JSON."),
        },
        required=["url"],
    )

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        check_url(parameters, "url")

    async def send(self, notice: Notice) -> None:
        parameters = notice.parameters
        method = authored(parameters.get("method", "post"), "the method").upper()
        headers = {"idempotency-key": notice.facts["id"]}
        headers |= encoding.headers(parameters.get("headers", {}))
        payload, body = parameters.get("payload"), None
        if payload is None and method not in ("GET", "HEAD"):
            payload = {**notice.facts, "title": notice.title, "message": notice.message}
        if payload is not None:
            body, headers["content-type"] = encoding.body(payload, headers.get("content-type"))
        (await self.call(method, parameters["url"], data=body, headers=headers)).check()


@hookimpl
def runner_notifiers() -> list[type[Notifier]]:
    return [WebhookNotifier]
