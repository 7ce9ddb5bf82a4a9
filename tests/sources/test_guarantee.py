"""One run for each item, from each real source: across crashes, an outage and several nodes."""

import contextlib
import json
import uuid
from email.message import EmailMessage
from types import SimpleNamespace

import pytest

from support import chain
from support.cluster import Cluster
from support.relay import Relay
from support.source_servers import PASSWORD

CRASHING = """
import os, signal
from runner.node.triggers.context import Context

fire = Context.fire

async def crashing(*arguments, **keys):
    if os.environ.get("CRASH") == "before":
        os.kill(os.getpid(), signal.SIGKILL)
    outcome = await fire(*arguments, **keys)
    if os.environ.get("CRASH") == "after":
        os.kill(os.getpid(), signal.SIGKILL)
    return outcome

Context.fire = crashing
"""
FROM_FILE = 'echo "$(cat @GV(file_name))" >> out.txt'
FROM_VALUE = "echo @GV(name) >> out.txt"
FAST = {"poll": "200ms"}


def sftp(get, relay):
    server, folder = get("sshd"), get("tmp_path") / "outgoing"
    folder.mkdir()
    url = f"sftp://127.0.0.1:{relay(server)}{folder}"
    trigger = {"id": "remote-files", "url": url, "download_to": "in", "settle": "100ms"}
    return trigger | server.keys | FAST, FROM_FILE, lambda name: (folder / name).write_text(name)


def s3(get, relay):
    server = get("minio")
    bucket, store = server.new_bucket()
    trigger = {"id": "remote-files", "url": f"s3://{bucket}/out/", "download_to": "in", **FAST}
    trigger |= server.keys(relay(server)) | {"secret_access_key": "@SECRET(PASSWORD)"}
    return trigger, FROM_FILE, lambda name: store.put(f"out/{name}", name.encode())


def sql(get, relay):
    server = get("postgres")
    database = server.new_database().rpartition("/")[2]
    server.execute("CREATE TABLE orders (name text)", database)
    url = f"postgresql://postgres@127.0.0.1:{relay(server)}/{database}"
    trigger = {"id": "sql", "url": url, "command": "SELECT * FROM orders", "key": "name", **FAST}
    insert = "INSERT INTO orders VALUES ('{}')".format
    return trigger, FROM_VALUE, lambda name: server.execute(insert(name), database)


def mail(get, relay):
    server, user = get("dovecot"), uuid.uuid4().hex

    def deliver(name):
        message = EmailMessage()
        message["Subject"] = name
        message.set_content("See the file.")
        message.add_attachment(name, filename="report.txt")
        with server.client(user) as client:
            client.append("INBOX", bytes(message))

    url = f"imap://{user}:@SECRET(PASSWORD)@127.0.0.1:{relay(server)}/INBOX"
    return {"id": "mail", "url": url, **FAST}, FROM_FILE, deliver


def amqp(get, relay):
    server = get("rabbitmq")
    queue = server.new_queue()
    url = f"amqp://tester:@SECRET(PASSWORD)@127.0.0.1:{relay(server)}"
    return (
        {"id": "amqp", "url": url, "queue": queue},
        FROM_VALUE,
        lambda name: server.publish(queue, json.dumps({"name": name}).encode()),
    )


@pytest.fixture(params=[sftp, s3, sql, mail, amqp], ids=lambda make: make.__name__)
def source(request):
    made = SimpleNamespace()

    def relay(server):
        made.relay = Relay(server.port)
        request.addfinalizer(made.relay.close)
        return made.relay.port

    trigger, command, made.deliver = request.param(request.getfixturevalue, relay)
    made.chain = chain("MAIN", command, triggers=[trigger])
    return made


def names_of_runs(project):
    """What each run was fired with: a process may be cut short by a crash, but a run is not."""
    values = (json.loads(run["inputs"])["trigger"] for run in project.runs("MAIN"))
    return [one.get("name") or one.get("subject") or one["remote_name"] for one in values]


def outages(project):
    return project.query("SELECT * FROM memories WHERE kind = 'source'")


def test_each_item_starts_one_run_through_crashes_and_an_outage(sandbox, source):
    sandbox.env["PASSWORD"] = PASSWORD
    sandbox.install("crashing", CRASHING)
    sandbox.write(source.chain)
    daemon = sandbox.start(env={"CRASH": "before"})
    source.deliver("a")
    assert daemon.wait() == -9
    assert sandbox.runs() == []

    assert sandbox.start(env={"CRASH": "after"}, until=None).wait() == -9
    assert names_of_runs(sandbox) == ["a"]

    source.deliver("b")
    daemon = sandbox.start()
    sandbox.wait(lambda: "b" in sandbox.lines())
    source.relay.cut()
    source.deliver("c")
    assert "127.0.0.1" in str(sandbox.wait(lambda: outages(sandbox)))
    source.relay.mend()
    sandbox.wait(lambda: "c" in sandbox.lines())
    sandbox.wait(lambda: not outages(sandbox))

    assert daemon.stop() == 0
    assert names_of_runs(sandbox) == ["a", "b", "c"]
    assert sandbox.lines() in (["a", "b", "c"], ["b", "c"])
    assert PASSWORD not in daemon.log
    assert "Traceback" not in daemon.log
    assert list(sandbox.path.rglob("*.part")) == []


def test_several_nodes_start_one_run_for_each_item(tmp_path, postgres, source):
    with contextlib.closing(Cluster(tmp_path, postgres.new_database())) as cluster:
        cluster.env["PASSWORD"] = PASSWORD
        cluster.write(source.chain, node_timeout="5s")
        cluster.run("migrate")
        first, _ = cluster.daemon("first"), cluster.daemon("second")
        for name in "abc":
            source.deliver(name)
        cluster.wait_for_runs(3)
        first.kill()
        for name in "de":
            source.deliver(name)
        cluster.wait(lambda: {"d", "e"} <= set(cluster.lines()))
        assert sorted(names_of_runs(cluster)) == sorted(cluster.lines()) == list("abcde")
