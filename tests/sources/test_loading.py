"""What a plan is told when it has a mistake, or asks for what is not installed."""

import pytest

from support import chain, process

WITHOUT_EXTRAS = """
import sys
for name in ("aio_pika", "asyncssh", "imapclient", "obstore", "opentelemetry"):
    sys.modules[name] = None
"""


def test_a_missing_extra_is_named_with_its_install_command(sandbox):
    sandbox.install("without_extras", WITHOUT_EXTRAS)
    triggers = [
        {"id": "remote-files", "url": "sftp://127.0.0.1/in"},
        {"id": "mail", "url": "imap://a:b@127.0.0.1"},
        {"id": "amqp", "url": "amqp://127.0.0.1", "queue": "q"},
    ]
    send = process("SEND", "transfer", {"from": "a", "to": "s3://bucket/"})
    sandbox.write(chain("MAIN", send, triggers=triggers))
    said = sandbox.run("validate", code=2).stderr
    for extra in ("ssh", "imap", "amqp", "s3"):
        assert f"pip install 'runner-orchestrator[{extra}]'" in said

    sandbox.write(chain("MAIN", "true"))
    done = sandbox.force(env={"OTEL_TRACES_EXPORTER": "console"})
    assert "pip install 'runner-orchestrator[otel]'" in done.stdout + done.stderr


def test_the_error_for_another_executor_of_runnertys_names_what_to_use(sandbox):
    instead = {"s3": "`transfer`", "js": "`python`", "check-online-service": "`http`"}
    entries = [{"id": name, "type": f"@runnerty-executor-{name}"} for name in instead]
    processes = [process(name, name) for name in (*instead, "confirmation")]
    sandbox.write(chain("MAIN", *processes), config={"executors": entries})
    lines = sandbox.run("validate", code=2).stderr.splitlines()
    for name, advice in (instead | {"confirmation": "`approval`"}).items():
        assert any(name in line and advice in line for line in lines), name


def test_mistakes_show_at_load(sandbox):
    triggers = {
        "use sftp:// or s3://": {"id": "remote-files", "url": "ftp://127.0.0.1/in"},
        "only for sftp:// URLs": {"id": "remote-files", "url": "s3://in", "password": "sesame"},
        "download_to": {"id": "remote-files", "url": "s3://in", "max_size": "1mb"},
        "write a unit": {"id": "remote-files", "url": "s3://in", "poll": 30},
        "If the password has a /": {"id": "amqp", "url": "amqp://u:open/up@host", "queue": "q"},
        'needs an "exchange"': {"id": "amqp", "url": "amqp://h", "queue": "q", "routing_key": "k"},
        '"username" is missing': {"id": "mail", "url": "imaps://127.0.0.1"},
    }
    transfers = {
        "cannot be a pattern": {"from": "a", "to": "s3://out/*.csv"},
        "only for s3:// URLs": {"from": "a", "to": "sftp://h/", "region": "x"},
    }
    processes = (process(f"P{at}", "transfer", keys) for at, keys in enumerate(transfers.values()))
    sandbox.write(chain("MAIN", *processes, triggers=list(triggers.values())))
    said = sandbox.run("validate", code=2).stderr
    assert [words for words in triggers | transfers if words not in said] == []
    assert "open" not in said


@pytest.mark.parametrize("name", ["executor_transfer", "trigger_own", "own"])
def test_an_outside_plugin_keeps_a_type_that_runner_also_has(sandbox, name):
    source = """
from runner.sdk import Executor, Result, hookimpl

class Own(Executor):
    type = "transfer"

    async def run(self, attempt):
        return Result()

@hookimpl
def runner_executors():
    return [Own]
"""
    sandbox.install(name, source)
    sandbox.write(chain("MAIN", process("P", "transfer", {"amount": 5})))
    sandbox.run("validate", "--strict")
    sandbox.force()
