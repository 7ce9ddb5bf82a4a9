"""Random secrets and outside values go through every executor and notifier, in one daemon.

Each must arrive whole, and no part of a secret may show anywhere. `SECRETS_SEED` and
`SECRETS_COUNT` widen the search.
"""

import base64
import contextlib
import html
import json
import os
import random
import re
import sqlite3
import string
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from runner.sdk.chat import INVISIBLE
from support import Sandbox, chain, free_port, process, shell
from support.api_client import ApiClient
from support.mail_server import MailServer
from support.source_servers import Sshd
from support.web_server import WebServer

pytestmark = pytest.mark.filterwarnings("ignore:.*(login_data|AUTH)")

SYNTAX = [
    *"'\"`\\$;&|<>(){}[]*?!#%+=:/@,~-_ \t\n",
    *("$HOME", "$(touch pwned)", "`touch pwned`", "; touch pwned #", "\\'", "''", "-- ", "/*"),
    *("%41", "%s", "$1", "://", "@ENV(HOME)", "\r\nX-Evil: 1", "</p>", "é", "日本", "🔥"),
]
PS = "ps -eww -o args"
JOB = f"""
import pathlib, subprocess
def keep(name, secret, value):
    pathlib.Path(f"got/{{name}}").write_bytes((secret + value).encode())
    pathlib.Path(f"ps/{{name}}").write_bytes(subprocess.check_output({PS.split()}))
    print(secret, [secret])
    return {{"echo": secret}}
"""


def make_cases():
    """A secret is syntax between random words, by which any spelling or part of it is found."""
    choose = random.Random(os.environ.get("SECRETS_SEED", "0"))
    count = int(os.environ.get("SECRETS_COUNT", "8"))

    def texts(syntax):
        deck = [one for _ in range(1 + count // 4) for one in choose.sample(syntax, len(syntax))]
        for _ in range(count):
            words = ["".join(choose.choices(string.ascii_letters, k=10)) for _ in range(2)]
            before, between, after = ("".join(deck.pop() for _ in range(n)) for n in (2, 6, 2))
            yield words, before + words[0] + between + words[1] + after

    # A value that had a long piece in common with a secret would rightly be masked.
    values = texts(
        [
            one.replace("Evil", "Bad").replace("touch ", "touch  ").replace("HOME", "PATH")
            for one in SYNTAX
        ]
    )
    return [
        SimpleNamespace(id=f"c{number}", words=words, secret=secret, value=value)
        for number, ((words, secret), (_, value)) in enumerate(
            zip(texts(SYNTAX), values, strict=True)
        )
    ]


def file_name(text):
    return text.replace("/", "")[:100]


def processes(id, world):
    secret, value, web = f"@SECRET(S_{id})", "@GV(v)", world.web.url
    quoted, login = f"@QUOTE({secret})", web.replace("://", f"://ann:{secret}@")

    def keep(name, what):
        return f"{what} > got/{id}.{name}; {PS} > ps/{id}.{name}; echo {secret}; echo {secret} >&2"

    def sql(name, url, command):
        return process(name, "sql", {"url": url, "command": command})

    fill = f"INSERT INTO got VALUES ({id[1:]}, {secret}, {quoted}, {value}, @GVQ(v))"
    here, name = world.sandbox.path, f"@SECRET(F_{id}).@GV(file)"
    sftp = f"sftp://127.0.0.1:{world.sshd.port}{here}/got/{id}.transfer/{name}"
    remote = {"host": "127.0.0.1", "port": world.sshd.port, "cwd": str(here), **world.sshd.keys}
    with_env = {"env": {"S": secret}, "stdin": value}
    arguments = {"name": f"{id}.python", "secret": secret, "value": value}
    as_user = world.mariadb.replace("root@", f"{id}:{secret}@")
    create_user = f"CREATE USER {id} IDENTIFIED BY {quoted}; GRANT ALL ON *.* TO {id}"
    post = {"method": "post", "url": f"{web}/{id}/body"}
    return [
        shell("bare", keep("bare", f"printf %s {secret} {value}")),
        shell("quoted", keep("quoted", f'printf %s "{secret}" @GVQ(v)')),
        process("env", "shell", {"command": keep("env", '{ printf %s "$S"; cat; }'), **with_env}),
        process("ssh", "shell", {"command": keep("ssh", f"printf %s {secret} {value}"), **remote}),
        process("python", "python", {"function": "job:keep", "parameters": arguments}),
        process(
            "wait",
            "wait",
            {"time": 0, "output": secret + value},
            output=[{"file_name": f"got/{id}.wait", "write": ["@GV(PROCESS_EXEC_MSG_OUTPUT)"]}],
        ),
        process(
            "url",
            "http",
            {
                "url": f"{login}/{id}/url/{secret}/{value}?s={secret}&v={value}",
                "headers": {"x-both": f"<{secret}{value}>"},
            },
        ),
        process("object", "http", post | {"data": {"s": secret, "v": value}}),
        process("json", "http", post | {"data": f'{{"s": "{secret}", "v": "{value}"}}'}),
        process("form", "http", post | {"data": f"s={secret}&v={value}"}),
        sql("sqlite", "sqlite:///data.db", f"{fill}; SELECT {quoted}"),
        sql("postgres", world.postgres, f"{fill}; COMMENT ON COLUMN got.{id} IS {quoted}"),
        sql("user", world.mariadb, create_user),
        sql("mysql", as_user, fill) | {"depends_process": ["user"]},
        process("mkdir", "filesystem", {"operation": "mkdir", "path": f"got/{id}.mkdir/{name}"}),
        process("transfer", "transfer", {"from": "job.py", "to": sftp, **world.sshd.keys}),
        process("mail", "mail", mail(id, world, "executor") | {"message": f"<{secret}{value}>"}),
    ]


def failing_processes(id, world):
    """Their errors would quote the secret, or a piece of it."""
    secret, web = f"@SECRET(S_{id})", world.web.url
    closed = f"ann:{secret}@127.0.0.1:{world.closed_port}"
    wrong = f"ALTER USER nobody WRONG @QUOTE({secret})"
    cases = [
        ("shell", {"command": f"x={secret}; readonly x; readonly -p >&2; false"}),
        ("wait", {"time": 0, "error": f"refused {secret}"}),
        ("filesystem", {"operation": "mv", "path": f"no/@SECRET(F_{id})", "destinationPath": "x"}),
        ("transfer", {"from": f"no/@SECRET(F_{id})", "to": "x"}),
        ("http", {"url": f"{web}/refuse?s={secret}"}),
        ("http", {"url": f"http://{closed}/{secret}"}),
        ("sql", {"url": f"postgresql://{closed}/db", "command": "SELECT 1"}),
        ("sql", {"url": world.postgres, "command": wrong}),
        ("sql", {"url": world.postgres, "command": f"SELECT {secret}::int"}),
        ("sql", {"url": world.mariadb, "command": wrong}),
        ("sql", {"url": "sqlite:///data.db", "command": f"CREATE WRONG @QUOTE({secret})"}),
        ("sql", {"url": "sqlite:///data.db", "command": f"CREATE @QUOTE({secret})"}),
    ]
    told = {"on_fail": [{"id": "console"}, {"id": "webhook", "url": f"{web}/refuse?s={secret}"}]}
    return [
        process(f"fails{n}", *case, chain_action_on_fail="continue", notifications=told)
        for n, case in enumerate(cases)
    ]


def monitor(id, world):
    endpoint = f"{world.web.url}/{id}/monitor?s=@SECRET(S_{id})"
    return {"id": f"{id}-up", "endpoint": endpoint, "schedule": "0 0 29 2 *"}


def mail(id, world, sender):
    transport = f"smtp://{id}.{sender}:@SECRET(S_{id})@127.0.0.1:{world.smtp.port}"
    return {"transport": transport, "from": "runner@a.invalid", "to": "ops@a.invalid"}


def notifiers(id, world):
    """Entries of the config, each with the secret as its credential."""
    secret, base = f"@SECRET(S_{id})", f"{world.web.url}/{id}"
    keys = {
        "webhook": {"url": f"{base}/webhook/{secret}"},
        "slack": {"webhook_url": f"{base}/slack/{secret}"},
        "telegram": {"api_url": f"{base}/telegram", "token": secret, "chat_id": 1},
        "mattermost": {"url": f"{base}/mattermost", "token": secret},
        "apprise": {"urls": f"{base.replace('http:', 'json:')}/apprise?:key={secret}"},
        "mail": mail(id, world, "notifier"),
        "console": {},
    }
    return [{"id": f"{id}.{type}", "type": type, **own} for type, own in keys.items()]


@pytest.fixture(scope="module")
def world(tmp_path_factory, postgres, mariadb):
    """The servers and the daemon, once a run for each case has ended and has been told of."""
    folder, cases = tmp_path_factory.mktemp("secrets"), make_cases()
    with contextlib.ExitStack() as stack:
        sandbox, smtp, sshd = (
            stack.enter_context(contextlib.closing(one))
            for one in (
                Sandbox(folder),
                MailServer([case.secret for case in cases], auth_require_tls=False),
                Sshd(),
            )
        )
        web, api = stack.enter_context(WebServer()), ApiClient(sandbox)
        web.default = lambda request: (200, {"ok": True, "echo": request.target})
        web.routes["/refuse"] = lambda request: (400, dict(request.query)["s"])
        world = SimpleNamespace(cases=cases, sandbox=sandbox, web=web, smtp=smtp, sshd=sshd)
        world.postgres, world.mariadb = postgres.new_database(), mariadb.new_database()
        world.closed_port, world.api = free_port(), api

        database, schema = (url.rpartition("/")[2] for url in (world.postgres, world.mariadb))
        sqlite = stack.enter_context(contextlib.closing(sqlite3.connect(sandbox.path / "data.db")))
        world.query = {
            "sqlite": lambda sql: sqlite.execute(sql).fetchall(),
            "postgres": lambda sql: postgres.execute(sql, database),
            "mysql": lambda sql: mariadb.execute(sql.replace(" got", f" {schema}.got")),
        }
        for query in world.query.values():
            query("CREATE TABLE got (n INTEGER, a TEXT, b TEXT, c TEXT, d TEXT)")
        for case in cases:
            world.query["postgres"](f"ALTER TABLE got ADD {case.id} TEXT")
        for name, content in {"job.py": JOB, "got/.keep": "", "ps/.keep": ""}.items():
            sandbox.write_file(name, content)

        def chain_of(id):
            message = f"[@GV(v)] @SECRET(S_{id})"
            told = [{"id": entry["id"], "message": message} for entry in notifiers(id, world)]
            told[0]["payload"] = {"s": f"@SECRET(S_{id})", "v": "@GV(v)"}
            steps = processes(id, world) + failing_processes(id, world)
            return chain(id, *steps, notifications={"on_start": told})

        entries = [entry for case in cases for entry in notifiers(case.id, world)]
        api.write(*(chain_of(case.id) for case in cases), config={"notifiers": entries})
        plan = json.loads(sandbox.read("plan.json"))
        plan["monitors"] = [monitor(case.id, world) for case in cases]
        sandbox.write_file("plan.json", json.dumps(plan))
        secrets = {f"S_{case.id}": case.secret for case in cases}
        secrets |= {f"F_{case.id}": file_name(case.secret) for case in cases}
        world.daemon = sandbox.start("--verbose", env=secrets)
        for case in cases:
            values = {"v": case.value, "file": file_name(case.value)}
            case.run = api.post(f"chains/{case.id}/start", {"custom_values": values})["id"]
            api.post(f"chains/{case.id}-up/start")
        sandbox.wait_for_runs(2 * len(cases), timeout=170)
        sandbox.wait(lambda: not sandbox.query("SELECT 1 FROM notifications"))
        yield world


def sent(world, case, name):
    """The requests under a name, each with the rest of its path as `segments`."""
    found = [one for one in world.web.requests if one.path.split("/")[1:3] == [case.id, name]]
    for request in found:
        request.segments = list(map(unquote, request.path.split("/")[3:]))
    return found


def password(request):
    return base64.b64decode(request.headers["authorization"][6:]).decode().removeprefix("ann:")


def mail_text(world, case, sender):
    """It was taken only if the secret came whole, as the password."""
    [got] = (one for one in world.smtp.received if one.user == f"{case.id}.{sender}".encode())
    return got.mail.get_content().replace("\r\n", "\n")


def test_only_the_processes_that_are_meant_to_fail_do(world):
    for attempt in world.sandbox.query("SELECT process, status, error FROM attempts"):
        assert (attempt["status"] == "failed") == attempt["process"].startswith("fails"), attempt
    assert not list(world.sandbox.scratch.rglob("pwned"))


@pytest.mark.parametrize("name", ["bare", "quoted", "env", "ssh", "python", "wait"])
def test_they_reach_a_process_whole(world, name):
    for case in world.cases:
        got = (world.sandbox.path / f"got/{case.id}.{name}").read_bytes().decode()
        assert got == case.secret + case.value


@pytest.mark.parametrize("name", ["mkdir", "transfer"])
def test_they_reach_a_file_name_whole(world, name):
    for case in world.cases:
        got = os.listdir(world.sandbox.path / f"got/{case.id}.{name}")
        assert got == [f"{file_name(case.secret)}.{file_name(case.value)}"]


def test_they_reach_a_web_server_whole(world):
    for case in world.cases:
        both = {"s": case.secret, "v": case.value}
        [request] = sent(world, case, "url")
        assert (request.segments, dict(request.query)) == ([case.secret, case.value], both)
        assert password(request) == case.secret
        one_line = re.sub("[\r\n]+", " ", f"<{case.secret}{case.value}>")
        assert request.headers["x-both"].encode("latin-1").decode() == one_line
        assert sent(world, case, "monitor")[0].query == [("s", case.secret)]
        bodies = sent(world, case, "body")
        assert [one.json if one.body[:1] == b"{" else one.form for one in bodies] == [both] * 3


@pytest.mark.parametrize("database", ["sqlite", "postgres", "mysql"])
def test_they_reach_a_database_whole(world, database):
    rows = world.query[database]("SELECT a, b, c, d FROM got ORDER BY n")
    assert list(rows) == [(one.secret, one.secret, one.value, one.value) for one in world.cases]
    for column, case in enumerate(world.cases, 6) if database == "postgres" else ():
        comment = f"SELECT col_description('got'::regclass, {column})"
        assert world.query[database](comment) == [(case.secret,)]


def test_they_reach_a_mailbox_whole(world):
    for case in world.cases:
        secret, value = (text.replace("\r\n", "\n") for text in (case.secret, case.value))
        assert mail_text(world, case, "executor") == f"<{secret}{value}>\n"
        assert mail_text(world, case, "notifier") == f"[{value}] ***\n"


def test_a_notifier_logs_in_with_the_secret_and_tells_only_of_the_value(world):
    for case in world.cases:
        message, token = f"[{case.value}] ***", case.secret.strip()
        [webhook], [slack], [telegram], [mattermost], [apprise] = (
            sent(world, case, name)
            for name in ("webhook", "slack", "telegram", "mattermost", "apprise")
        )
        assert webhook.json == {"s": case.secret, "v": case.value}
        assert webhook.segments == slack.segments == [case.secret]
        assert (telegram.segments[0], mattermost.segments[1]) == (f"bot{token}", token)
        assert apprise.json["key"] == token
        as_read = [
            html.unescape(slack.json["text"]).replace("ˋ", "`"),
            telegram.json["text"],
            re.sub(r"\\(.)", r"\1", mattermost.json["text"]),
            apprise.json["message"],
        ]
        assert [text.replace(INVISIBLE, "") for text in as_read] == [message] * 4


def test_no_part_of_a_secret_shows_anywhere(world):
    sandbox, api, run = world.sandbox, world.api, world.cases[0].run
    files = [*(sandbox.path / ".runner").rglob("*"), *(sandbox.path / "ps").iterdir()]
    places = {str(f): f.read_bytes().decode(errors="replace") for f in files if f.is_file()}
    places["the console"] = world.daemon.log
    paths = ["runs", "chains", "instance", "/metrics", "/chains"]
    for case in world.cases:
        paths += [f"chains/{case.id}", f"runs/{case.run}", f"runs/{case.run}/log"]
        paths += [f"monitors/{case.id}-up"]
    for path in paths:
        answer = api.request("GET", path)
        assert answer.status == 200, path
        places[path] = json.dumps(answer.body)
    places |= {command: sandbox.run(command, run).stdout for command in ("show", "logs")}
    assert "***" in places["logs"]
    assert "runner" in places[str(sandbox.path / "ps/c0.ssh")]

    words = "|".join(word for case in world.cases for word in case.words)
    for place, text in places.items():
        found = re.search(words, text)
        assert not found, f"{place}: {text[max(0, found.start() - 200) : found.end()]}"
