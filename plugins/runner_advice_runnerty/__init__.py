"""What to use in place of the plugins of Runnerty's that runner does not have."""

from runner.sdk import Advice, hookimpl

_PYTHON = "use the `python` executor"
_SQL = "use the `sql` executor, with the database's SQLAlchemy dialect installed"


def _command(example: str) -> str:
    return f"use a command, such as `{example}`"


_EXECUTORS = {
    "amqp": f"{_PYTHON} with aio-pika, or `rabbitmqadmin publish` as a command",
    "check-online-service": "use the `http` executor with `repeat`, or a monitor",
    "confirmation": "use the `approval` executor",
    "csv2json": _command("mlr --icsv --ojson cat"),
    "cypress": _command("npx cypress run"),
    "decompress": _command("tar -xf"),
    "ec2": _command("aws ec2 start-instances"),
    "excel2csv": _command("in2csv"),
    "ftp": "use the `transfer` executor for sftp://, or `curl` as a command for plain FTP",
    "iconv": _command("iconv -f latin1 -t utf-8"),
    "image": _command("magick"),
    "js": f"{_PYTHON}, or `node` as a command",
    "json2csv": _command("mlr --ijson --ocsv cat"),
    "mqtt": _command("mosquitto_pub"),
    "parse-xml-json": f"{_PYTHON} with xmltodict",
    "pdf": _command("qpdf"),
    "puppeteer-export": _command("chromium --headless --print-to-pdf"),
    "redis": _command("redis-cli"),
    "s3": "use the `transfer` executor, with an s3:// URL in `from` or `to`",
    "scp": "use the `transfer` executor, with an sftp:// URL in `from` or `to`",
    "script": f"{_PYTHON}, or the `shell` executor",
    "sftp": "use the `transfer` executor, with an sftp:// URL in `from` or `to`",
    "snowflake": _SQL,
    "sqlserver": _SQL,
    "twitter": "use the `http` executor",
}
_NOTIFIERS = {
    "db": "use the `webhook` notifier, or a `sql` process in `finally`",
    "twilio": "use the `apprise` notifier, with a twilio:// URL",
}
_TRIGGERS = dict.fromkeys(
    ("firebase", "twitter"), "have it call the `server` trigger, or write a polling trigger"
)


@hookimpl
def runner_advice() -> list[Advice]:
    tables = {"executor": _EXECUTORS, "notifier": _NOTIFIERS, "trigger": _TRIGGERS}
    return [Advice(kind, *entry) for kind, table in tables.items() for entry in table.items()]
