"""The parameters that the mail notifier and the mail executor share."""

import re

from runner.sdk import ParameterError, Parameters, schema, to_json
from runner.sdk.schema import Schema
from runner_notifier_mail import transport

_ATTACHMENT = schema.record(
    {
        "filename": schema.text("Default: that of `path`."),
        "path": schema.text(),
        "content": schema.text(),
        "encoding": schema.text("Of `content`: base64 or hex."),
        "contentType": schema.text("Default: by the file's name."),
        "cid": schema.text("Shows an image in the HTML, where its `src` is `cid:` and this."),
    },
    anyOf=[{"required": ["path"]}, {"required": ["content"]}],
)


def mail_schema(own_keys: dict[str, Schema]) -> Schema:
    return schema.record(
        {
            "transport": transport.SCHEMA,
            "from": schema.text("Default: the transport's user, or runner at this machine."),
            **{key: schema.texts() for key in ("to", "cc", "bcc", "replyTo")},
            "subject": schema.text(),
            "templateDir": schema.text("Holds the templates."),
            "template": schema.text("A folder with html.html, text.txt or both."),
            "ejsRender": schema.boolean("Runnerty's. A template must have no EJS tags."),
            "attachments": schema.array(_ATTACHMENT),
            "disable": schema.boolean("Send nothing."),
            **own_keys,
        },
        required=["transport"],
        anyOf=[{"required": [key]} for key in ("to", "cc", "bcc")],
    )


def check_transport(parameters: Parameters) -> None:
    """Raise `ParameterError` for a transport that is wrong, unless it has calls to evaluate."""
    written = parameters["transport"]
    if not parameters.get("disable") and not re.search(r"@\w+\(", to_json(written)):
        try:
            transport.read_transport(written)
        except ValueError as error:
            raise ParameterError(str(error), "transport") from None
