"""Secrets in a run: data wherever they are written, and masked whoever reads."""

import json

from support import chain, process, shell

PASSWORD = "Zp;w8 $vT7 'x"


def dump(sandbox):
    tables = ("runs", "steps", "attempts", "shared_values", "definitions", "logs")
    return str([sandbox.query(f"SELECT * FROM {table}") for table in tables])


def test_a_secret_is_data_wherever_it_is_written_and_is_never_stored(sandbox):
    sharing = [{"key": "S", "name": "PW", "value": "@TRIM(@SECRET(PW))"}]
    names = ("g_pw", "g_password", "g_from_env_token", "own", "nested.pw", "S_PW")
    words = " ".join(("@SECRET(PW)", *(f"@GV({name})" for name in names)))
    sandbox.write(
        chain(
            "MAIN",
            shell("SHARE", "true", output_share=sharing),
            shell("USE", f"printf '%s\\n' {words} >> out.txt", depends_process="SHARE"),
            process("ENTRY", "login", depends_process="USE"),
            custom_values={"own": "@SECRET(PW)", "nested": {"pw": "@GV(g_pw)"}},
        ),
        config={
            "global_values": [
                {"g": {"pw": "@SECRET(PW)", "password": PASSWORD, "from_env_token": "@ENV(PLAIN)"}}
            ],
            "executors": [
                {"id": "login", "type": "shell", "command": "echo @SECRET(PW) >> out.txt"}
            ],
        },
    )
    done = sandbox.force(env={"PW": PASSWORD, "PLAIN": PASSWORD})
    assert sandbox.lines() == [PASSWORD] * 8
    assert "w8" not in dump(sandbox) + done.stdout + done.stderr


def test_a_secret_that_could_not_be_read_again_is_not_shared(sandbox):
    sharing = [{"key": "S", "name": "X", "value": "@TRIM(@CONCAT(@SECRET(PW), @GV(RUN_ID)))"}]
    sandbox.write(chain("MAIN", shell("SHARE", "true", output_share=sharing)))
    sandbox.force(env={"PW": PASSWORD}, code=1)
    assert "write the call where the secret is used" in sandbox.runs()[0]["reason"]
    assert "w8" not in dump(sandbox)


def test_a_reader_without_the_variables_sees_no_secret(sandbox):
    sharing = [{"key": "DB", "name": "URL", "value": "@GV(PROCESS_EXEC_MSG_OUTPUT)"}]
    given = {"db_password": "typed-one", "pin": "pin-1234", "region": "north"}
    sandbox.write(
        chain(
            "MAIN",
            shell("URL", "echo db://app:@SECRET(PW)@db/x", output_share=sharing),
            shell("LOGIN", """printf '{"token": "%s-one"}' minted"""),
            "echo @LENGTH(@RESULT(LOGIN)) >&2;"
            " echo @GV(db_password) @GV(pin) @GV(api_token) @RESULT(URL) @GV(region); false",
            custom_values={"api_token": "written-one"},
            parameters={"pin": {"secret": True}, "db_password": {}, "region": {}},
        )
    )
    done = sandbox.force("MAIN", "--custom_values", json.dumps(given), env={"PW": PASSWORD}, code=1)
    run_id = sandbox.runs()[0]["id"]
    shown, logs = sandbox.run("show", run_id, "--json").stdout, sandbox.run("logs", run_id).stdout
    assert "db://app:***@db/x" in shown
    assert "minted-one" not in shown
    assert "*** *** *** db://app:***@db/x north" in logs
    for secret in ("w8", "typed-one", "pin-1234", "written-one"):
        assert secret not in shown + logs + done.stdout + done.stderr


def test_a_runs_value_under_a_password_key_is_masked_in_that_run_alone(sandbox):
    uses = process("P", "shell", {"command": "echo $X_TOKEN", "env": {"X_TOKEN": "@GV(RUN_ID)"}})
    sandbox.write_served(chain("a", uses), chain("b", "echo @GV(said)"))
    sandbox.start()
    first = sandbox.post("/a").body["run_id"]
    sandbox.wait_for_runs(1)
    second = sandbox.post("/b", {"said": first}).body["run_id"]
    sandbox.wait_for_runs(2)
    assert "***" in sandbox.run("logs", first).stdout
    assert first in sandbox.run("logs", second).stdout
