"""The ways in which real projects are written."""

import base64
import http.server
import json
import threading

import jsonschema
import pytest
import yaml

from support import chain, shell

SAYS = "echo @GV(CHAIN_ID) >> out.txt"


def test_a_bom_crlf_and_comments_change_nothing(sandbox):
    command = json.dumps("echo 'http://x/* é */' >> out.txt")
    text = f"""// first\r\n{{"chains": [ /* a "quote,\r\n more */ {{"id": "MAIN", "processes":\r\n
      [{{"id": "P", "exec": {{"id": "shell", "command": {command}}}}}]}}]}} // last"""
    sandbox.write_file("plan.json", b"\xef\xbb\xbf" + text.encode())
    sandbox.force()
    assert sandbox.lines() == ["http://x/* é */"]


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        (b"", "the file is empty"),
        ('{"chains": []}'.encode("utf-16"), "save the file as UTF-8"),
        (b"[" * 100_000, "nested more than 64 deep"),
        (b'{"chains": [], "x": NaN}', "NaN is not a JSON number"),
        (b'{"id": "A", "processes": []}', "this is a chain, not a plan"),
    ],
    ids=["empty", "utf-16", "deep", "nan", "chain"],
)
def test_a_file_that_cannot_be_read_says_why(sandbox, content, wanted):
    sandbox.write_file("plan.json", content)
    assert wanted in sandbox.run("validate", code=2).stderr


def test_the_plan_overrides_a_config_trigger_key_by_key(sandbox):
    """W8. With no `type`, and with what real projects bring along."""
    config = {
        "$schema": "x",
        "triggers": [{"id": "same", "file_name": "elsewhere", "condition": "add"}],
        "executors": [
            {"id": "same", "type": "@runnerty/executor-shell"},
            {"id": "x", "type": "nope"},
        ],
    }
    said = {"id": "P", "exec": {"id": "same", "command": "echo @gv(file_name) >> out.txt"}}
    said |= {
        "depends_process": {},
        "chain_action_on_fail": {"action": "end"},
        "notifications": {"on_end": []},
    }
    triggers = [{"id": "same", "file_name": "@GV(folder)"}]
    sandbox.write(
        chain("A", said, triggers=triggers, custom_values={"folder": "in"}),
        chain("B", "true"),
        config=config,
    )
    (sandbox.path / "in").mkdir()
    sandbox.start()
    sandbox.write_file("in/a.csv", "x")
    sandbox.wait_for_runs(1)
    assert sandbox.lines() == ["in/a.csv"]


def test_namespaces_are_seen_inside_chain_files(sandbox):
    """W24"""
    sandbox.write_file("sub/chains/a.json", json.dumps(chain("A", SAYS, namespace="one")))
    others = [
        chain("B", SAYS, namespace="two", depends_chains=["A"]),
        chain("OFF", SAYS, disable=True, depends_chains=["A"]),
    ]
    sandbox.write_file(
        "sub/plan.json", json.dumps({"chains": [{"chain_path": "chains/a.json"}, *others]})
    )
    for flags in (["-n", "one"], ["-en", "two"], []):
        sandbox.force("A", "-fd", "-p", "sub/plan.json", *flags)
    assert sandbox.lines() == ["A", "A", "A", "B"]


def test_where_the_plan_is_looked_for(sandbox):
    for name in ("named", "flag"):
        sandbox.write_file(
            f"{name}.json", json.dumps({"chains": [chain("MAIN", f"echo {name} >> out.txt")]})
        )
    sandbox.write(planFilePath="named.json")
    sandbox.force()
    sandbox.force("MAIN", "--plan", "flag.json")
    sandbox.write(plan={"chains": [chain("MAIN", "echo inline @GV(PROCESS_ID) >> out.txt")]})
    sandbox.force("MAIN", "--plan", "flag.json")
    assert sandbox.lines() == ["named", "flag", "inline P1"]


def test_a_config_and_a_plan_may_be_urls(sandbox):
    """W24"""
    files = {
        "/p/config.json": {"global_values": [{"a": {"b": "served"}}]},
        "/p/plan.json": {"chains": [{"chain_path": "main.json"}]},
        "/p/main.json": chain("MAIN", "echo @GV(a_b) >> out.txt"),
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_allowed = (
                self.headers["authorization"] == f"Basic {base64.b64encode(b'u:p').decode()}"
            )
            self.send_response(200 if is_allowed else 401)
            self.end_headers()
            self.wfile.write(json.dumps(files[self.path]).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/p/config.json"
        assert "Unauthorized" in sandbox.force("MAIN", "-c", url, code=2).stderr
        sandbox.force("MAIN", "-c", url, "--config_user", "u", "--config_password", "p")
        server.shutdown()
    assert sandbox.lines() == ["served"]


def test_a_new_project_runs_and_its_schemas_know_the_plugins(sandbox):
    sandbox.run("new")
    assert "Hello, world" in sandbox.force("HELLO").stdout
    assert "nothing was written" in sandbox.run("new", code=2).stderr
    for name in ("config", "plan"):
        schema = json.loads(sandbox.run("schema", name).stdout)
        assert schema == json.loads(sandbox.read(f"{name}.schema.json"))
        jsonschema.validate(json.loads(sandbox.read(f"{name}.json")), schema)
    wrong = shell("P", "true")
    wrong["exec"] = {"id": "shell_default", "outputJSON": "yes"}
    with pytest.raises(jsonschema.ValidationError, match="yes"):
        jsonschema.validate({"chains": [chain("A", wrong)]}, schema)


def test_a_new_yaml_project_runs_passes_its_tests_and_keeps_its_schemas_out_of_git(sandbox):
    sandbox.write_file(".gitignore", "mine\n.env")
    sandbox.run("new", "--yaml")
    assert "Hello, world" in sandbox.force("HELLO").stdout
    assert "2 passed" in sandbox.run("test").stdout
    assert "plan.yaml" in sandbox.run("new", code=2).stderr
    for file, name in (("config", "config"), ("hello.test", "test"), ("plan", "plan")):
        text, schema = sandbox.read(f"{file}.yaml"), json.loads(sandbox.read(f"{name}.schema.json"))
        assert text.startswith(f"# yaml-language-server: $schema=./{name}.schema.json")
        assert sandbox.lines(".gitignore").count(f"{name}.schema.json") == 1
        jsonschema.validate(yaml.safe_load(text), schema)
    assert sandbox.lines(".gitignore")[:3] == ["mine", ".env", ".runner/"]
    jsonschema.validate(yaml.safe_load(text) | {"x-anchors": 1}, schema)
    with pytest.raises(jsonschema.ValidationError, match="for_eahc"):
        jsonschema.validate({"chains": [chain("A", shell("P", "true", for_eahc=[]))]}, schema)
