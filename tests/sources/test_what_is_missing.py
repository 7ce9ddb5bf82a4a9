"""A plan that asks for what is not installed is told what to do."""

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
