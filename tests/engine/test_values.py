"""Which value a name means, and where outside data may not go."""

import json

import pytest

from support import chain, process, shell
from support.web_server import WebServer


def writes(*lines, file_name="out.txt", **keys):
    return process(
        "W",
        "iterable",
        {"objects": []},
        output=[{"file_name": file_name, "write": list(lines)}],
        **keys,
    )


def test_a_request_cannot_replace_reserved_names(sandbox):
    """W4"""
    names = [
        "CHAIN_ID",
        "ENV_HOME",
        "ENV_UNSET",
        "db_host",
        "local",
        "NOT_SHARED",
        "ERROR",
        "PROCESS_EXEC_X",
        "db_host.x",
    ]
    later = shell(
        "LATER",
        "true",
        depends_process="W",
        output_share=[{"key": "NOT", "name": "SHARED", "value": "x"}],
    )
    sandbox.write_served(
        chain(
            "a",
            writes(*(f"[@GV({name})]" for name in (*names, "own"))),
            later,
            input=[{"local": "literal"}],
            custom_values={"own": "default"},
        ),
        config={"global_values": [{"db": {"host": "db1"}, "other": {"x": 1}}]},
    )
    sandbox.start(env={"HOME": "/home/x"})
    sandbox.post(
        "/a", {spelt: "sent" for name in (*names, "own") for spelt in (name, name.swapcase())}
    )
    sandbox.wait_for_runs(1)
    assert sandbox.lines() == [
        "[a]",
        "[/home/x]",
        "[]",
        "[db1]",
        "[literal]",
        "[]",
        "[]",
        "[]",
        "[]",
        "[sent]",
    ]


def test_an_operator_may_override_globals_but_not_built_ins(sandbox):
    """W24: every group of an entry is read."""
    config = {"global_values": [{"db": {"host": "db1"}, "other": {"x": 1}}]}
    sandbox.write(chain("MAIN", writes("@GV(db_host) @GV(CHAIN_ID) @GV(other_x)")), config=config)
    sandbox.force("MAIN", "--custom_values", json.dumps({"db_host": "db2"}))
    assert sandbox.read() == "db2 MAIN 1"
    refused = sandbox.force("MAIN", "--custom_values", '{"CHAIN_ID": "x"}', code=2)
    assert "CHAIN_ID is a built-in value" in refused.stderr


def test_dots_headers_and_segments(sandbox):
    lines = (
        "@GV(head.id) @GV(HEAD.tags.1) @GV(head)",
        "@GV(name) @GV(X-Team) @GV(host) @GV(referer) [@GV(authorization)]",
    )
    route = [{"id": "server", "server": {"id": "web", "path": "/a/:name"}}]
    sandbox.write_served(chain("a", writes(*lines), triggers=route, custom_values={"host": "db1"}))
    sandbox.start()
    headers = {"x-team": "ops", "referer": "there", "authorization": "Bearer abc"}
    sandbox.post("/a/caf%C3%A9%2F1", {"head": {"id": 7, "tags": ["x", "y"]}}, headers)
    sandbox.wait_for_runs(1)
    assert sandbox.lines() == ['7 y {"id":7,"tags":["x","y"]}', "café/1 ops db1 there []"]


def test_outside_text_is_never_evaluated_however_far_it_travels(on_any_store):
    """W2"""
    project, sent = on_any_store, "@ENV(HOME) me@max now $(touch x) '"
    shares = [{"key": "A", "name": "B", "value": "@GV(PROCESS_EXEC_MSG_OUTPUT)"}]
    project.write(
        chain("MAIN", shell("P", "printf %s @GV(v)", output_share=shares)),
        chain(
            "CHILD",
            "printf '%s\\n' @GV(got) >> out.txt",
            depends_chains={"chain_id": "MAIN", "process_id": "P"},
            input=[{"got": "A_B"}],
        ),
        chain("NEXT", "printf '%s\\n' @GV(A_B) >> out.txt", depends_chains=["MAIN"]),
        chain("LATER", "printf '%s\\n' @GV(via) >> out.txt", custom_values={"via": "@GV(A_B)"}),
    )
    project.force("MAIN", "-fd", "--custom_values", json.dumps({"v": sent}))
    project.force("LATER")
    assert project.lines() == [sent] * 3
    assert not (project.path / "x").exists()


@pytest.mark.parametrize("sent", ["../up", "a/../../up", "link/up"])
def test_outside_data_cannot_take_an_output_file_out_of_its_folder(sandbox, sent):
    sandbox.write(chain("MAIN", writes("x", file_name="reports/@GV(name)")))
    (sandbox.path / "reports").mkdir()
    (sandbox.path / "reports" / "link").symlink_to(sandbox.path)
    sandbox.force("MAIN", "--custom_values", json.dumps({"name": sent}), code=1)
    assert "out of the folder 'reports'" in sandbox.runs()[0]["reason"]
    assert not (sandbox.path / "up").exists()


def test_outside_data_chooses_no_name(sandbox):
    choosers = ["@ENV(@GV(v))", "@GV(@GV(v))", "@SECRET(@GV(v))"]
    named = shell("P", "true", output_share=[{"key": "@GV(v)", "name": "x", "value": ""}])
    sandbox.write(
        *(chain(f"C{n}", writes(one)) for n, one in enumerate(choosers)), chain("C3", named)
    )
    sandbox.force("C0,C1,C2,C3", "--custom_values", '{"v": "HOME"}', code=1)
    assert all("a value from outside cannot choose" in run["reason"] for run in sandbox.runs())


def test_secrets_reach_the_process_and_nothing_else(sandbox):
    sandbox.write_file("token", "from-a-file\n")
    command = 'echo "@SECRET(TOKEN) @GV(db_password)" | tee out.txt; printenv UNUSED >&2; exit 1'
    on_fail = {"on_fail": [{"id": "console", "message": "said @GV(PROCESS_EXEC_MSG_OUTPUT)"}]}
    sandbox.write(
        chain("MAIN", shell("P", command, notifications=on_fail)),
        chain("OTHER", "echo @SECRET(UNUSED)"),
        config={"global_values": [{"db": {"password": "from-the-config"}}]},
    )
    printed = sandbox.force(code=1, env={"TOKEN_FILE": "token", "UNUSED": "never-asked-for"}).stdout
    assert sandbox.lines() == ["from-a-file from-the-config"]
    assert "said *** ***" in printed
    stored = b"".join(
        file.read_bytes()
        for file in (sandbox.path / ".runner").glob("runner.db*")
        if file.is_file()
    )
    for secret in ("from-a-file", "from-the-config", "never-asked-for"):
        assert secret not in printed
        assert secret.encode() not in stored
    assert (sandbox.path / ".runner").stat().st_mode & 0o777 == 0o700


def test_a_secret_in_the_configs_defaults_is_used_but_never_stored(sandbox):
    with WebServer() as server:
        told = {
            "id": "webhook",
            "url": server.url + "/s3cret-path",
            "headers": {"x-token": "s3cret"},
        }
        defaults = {"chain": {"notifications": {"on_end": [told]}}}
        sandbox.write(chain("MAIN", "true"), config={"defaults": defaults})
        sandbox.run("start", "MAIN")
        sandbox.write(
            chain("MAIN", "false"), config={"defaults": defaults}
        )  # so the stored one runs
        sandbox.start()
        sandbox.wait(lambda: server.requests)
    assert (server.requests[0].path, server.requests[0].headers["x-token"]) == (
        "/s3cret-path",
        "s3cret",
    )
    files = (file for file in (sandbox.path / ".runner").glob("runner.db*") if file.is_file())
    assert not any(b"s3cret" in file.read_bytes() for file in files)


def test_a_value_over_the_limit_fails_only_the_process_that_uses_it(sandbox):
    large = "head -c 17000000 /dev/zero"
    shares = [{"key": "A", "name": "B", "value": "@GV(PROCESS_EXEC_MSG_OUTPUT)"}]
    sandbox.write(chain("UNUSED", large), chain("USED", shell("P", large, output_share=shares)))
    sandbox.force("UNUSED,USED", code=1)
    assert sandbox.statuses() == ["success", "failed"]
    assert "is over 16 MB" in sandbox.runs("USED")[0]["reason"]


def test_run_values_and_the_values_of_a_failure(sandbox):
    on_fail = {"on_fail": [{"id": "console", "message": "@GV(FAILED_PROCESS_ID)|@GV(ERROR)"}]}
    sandbox.write(
        chain(
            "MAIN",
            writes("@GV(RUN_ID) @GV(TRIGGER_ID) @GV(RUN_URL)", "@GV(SCHEDULED_AT)"),
            "echo why >&2; exit 4",
            notifications=on_fail,
            timezone="asia/kolkata",
        ),
        public_url="https://runner.example/",
    )
    printed = sandbox.force(code=1).stdout
    run_id = sandbox.runs()[0]["id"]
    assert sandbox.lines()[0] == f"{run_id} forced https://runner.example/#/runs/{run_id}"
    assert sandbox.lines()[1].endswith("+05:30")
    assert "P2|exit code 4: why" in printed


def test_the_immediate_trigger_fires_at_start_up_with_its_values(sandbox):
    trigger = {
        "id": "immediate",
        "times": 2,
        "delay": "10ms",
        "custom_values": {"a": "@UPPER(x)"},
        "input_values": {"f": "y z"},
    }
    sandbox.write(
        chain(
            "MAIN", "printf '%s,' @GV(a) @GV(b) >> out.txt", triggers=[trigger], input=[{"b": "f"}]
        )
    )
    sandbox.start()
    sandbox.wait_for_runs(2)
    assert sandbox.read() == "X,y,z,X,y,z,"


def test_a_triggers_path_may_lie_in_its_own_folder_and_nowhere_else(sandbox):
    inbox = sandbox.scratch / "in box"
    inbox.mkdir()
    watch = {"id": "filewatcher", "file_name": f"{inbox}/*.json", "settle": "50ms"}
    escaping = "@GV(file_name)/../../out.txt"
    sandbox.write(
        chain(
            "MAIN",
            process("READ", "iterable", {"jsonFile": "@GV(file_name)"}),
            shell("COUNT", "echo @RESULT(READ) $(wc -l < @GV(file_name)) > out.txt"),
            writes(
                "x", file_name="@REPLACE(@GV(file_name), .json, .done)", depends_process="COUNT"
            ),
            writes("x", file_name=escaping, depends_process="W") | {"id": "ESCAPE"},
            triggers=[watch],
        )
    )
    sandbox.start()
    (inbox / "a.json").write_text("[1]\n")
    (run,) = sandbox.wait_for_runs(1)
    assert (sandbox.lines(), (inbox / "a.done").read_text()) == (["[1] 1"], "x")
    assert run["reason"].startswith("ESCAPE: output: a value from outside takes the path")
