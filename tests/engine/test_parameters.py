"""A chain's parameters are checked before a run exists, at every entrance."""

from support import chain, free_port, process, shell
from support.api_client import FULL_TOKEN, TOKENS

DEPLOY = {
    "env": {"enum": ["staging", "production"]},
    "replicas": {"type": "integer", "minimum": 1, "default": 2},
    "dry": {"default": False},
    "label": {"default": "@GV(env)-@GV(replicas)"},
    "note": {"type": "string", "default": None},
}
SAY = "echo @GV(env) @GV(replicas) @GV(dry) @GV(label) [@GV(note)] >> out.txt"
YEARLY = {"id": "schedule", "schedule_interval": "0 0 1 1 *"}


def test_requests_commands_and_the_api_convert_and_refuse_alike(on_any_store):
    project, api_port = on_any_store, free_port()
    when = [{"@GV(kind)": {"$ne": "ping"}}, {"@GV(replicas)": {"$ne": 13}}]
    listening = [{"id": "server", "server": {"id": "web"}, "when": {"$and": when}}]
    project.write_served(
        chain("MAIN", SAY, parameters=DEPLOY, triggers=listening),
        api={"port": api_port, "tokens": TOKENS},
    )
    project.start()

    def through_api(values):
        headers = {"authorization": f"Bearer {FULL_TOKEN}"}
        return project.post(
            "/api/v1/chains/MAIN/start", {"custom_values": values}, headers, api_port
        )

    for body, field in (
        ({}, "env"),
        ({"env": "prod"}, "env"),
        ({"env": "staging", "replicas": 0}, "replicas"),
    ):
        refused = project.post("/", body)
        assert (refused.status, refused.body["field"]) == (400, field)
        assert through_api(body).status == 400
    assert project.post("/", {"kind": "ping"}).body == {"status": "ignored"}
    assert project.post("/?env=staging&replicas=013").body == {"status": "ignored"}
    refused = project.run("start", "MAIN", "--set", "env=prod", "--set", "replicas=two", code=2)
    assert refused.stderr == (
        'error: parameter env: expected one of "staging", "production", not "prod";'
        ' parameter replicas: expected a whole number, not "two"\n'
    )
    refused = project.run("start", "MAIN", "--set", "env=staging", "--set", "replica=3", code=2)
    assert "unknown parameter 'replica': did you mean 'replicas'?" in refused.stderr
    assert "parameter env: it is missing" in project.force(code=2).stderr
    assert project.runs() == []

    project.post("/?ENV=staging&replicas=03&dry=Yes", {"other": "is not refused", "note": None})
    through_api({"env": "production", "note": "a; b"})
    project.run("start", "MAIN", "--set", "env=staging", "--set", "label=mine", "--wait")
    project.force("MAIN", "--custom_values", '{"env": "staging", "replicas": 4.0}')
    assert project.lines() == [
        "staging 3 true staging-3 []",
        "production 2 false production-2 [a; b]",
        "staging 2 false mine []",
        "staging 4 false staging-4 []",
    ]


def test_only_a_value_from_an_enum_is_the_author_s_and_a_secret_is_shown_to_nobody(sandbox):
    parameters = {
        "tool": {"enum": ["echo a b"]},
        "free": {},
        "pin": {"secret": True, "minLength": 6},
    }
    parameters["host"] = {"type": "string"}
    command = "@GV(tool) @GV(free) >> out.txt; echo @GV(pin) | tee -a out.txt"
    sandbox.write_served(chain("a", command, parameters=parameters))
    daemon = sandbox.start()
    body = {"tool": "echo a b", "free": "$(touch ran)", "pin": "4 & 7;x"}
    assert sandbox.post("/a", body).body["field"] == "host"  # which the header does not supply
    assert "12345" not in str(sandbox.post("/a", body | {"host": "h", "pin": "12345"}).body)
    assert "64 KB" in str(sandbox.post("/a", body | {"host": "h", "pin": "x" * 70_000}).body)
    run_id = sandbox.post("/a", body | {"host": "h"}).body["run_id"]
    sandbox.wait_for_runs(1)
    assert sandbox.lines() == ["a b $(touch ran)", "4 & 7;x"]
    shown = sandbox.run("show", run_id).stdout + sandbox.run("logs", run_id).stdout + daemon.log
    assert "$(touch ran)" in shown
    assert "7;x" not in shown


def test_a_default_is_data_like_what_is_sent_and_a_reply_reads_results(sandbox):
    parameters = {"gap": {"default": None}, "who": {"default": "O'Brien & co"}}
    parameters |= {"n": {"default": 1}, "pin": {"secret": True}}
    route = {"id": "web", "wait": True, "response": {"body": "@RESULT(P1)"}}
    command = "printf '[%s]' @GV(gap) @GV(who) @GV(n)"
    listening = [{"id": "server", "server": route}]
    sandbox.write_served(chain("a", command, parameters=parameters, triggers=listening))
    sandbox.start()
    assert sandbox.post("/?n=&PIN=123").body == "[][O'Brien & co][1]"
    assert "PIN" not in sandbox.json("show", sandbox.runs()[0]["id"])["values"]


def test_a_secret_default_is_read_by_the_daemon_and_never_stored(sandbox):
    password = {"secret": True, "minLength": 6, "default": "@SECRET(PASSWORD)"}
    sandbox.write(chain("MAIN", "echo @GV(password) >> out.txt", parameters={"password": password}))
    sandbox.start(env={"PASSWORD": "open; sesame"})
    sandbox.run("start", "MAIN", "--wait")
    assert sandbox.lines() == ["open; sesame"]
    assert "sesame" not in str(sandbox.runs())


def test_schedules_backfills_files_and_dependent_chains_are_checked_too(sandbox):
    year = {"year": {"type": "integer", "maximum": 2021}}
    given = YEARLY | {"custom_values": {"year": "@RUNDATE(YYYY)"}}
    shares = [{"key": "ROWS", "name": "N", "value": "@GV(PROCESS_EXEC_MSG_OUTPUT)"}]
    later = year | {"ROWS_N": {"type": "string", "pattern": "^2020$"}}
    (sandbox.path / "in").mkdir()
    sandbox.write(
        chain(
            "A",
            shell("P", "echo @GV(year)", output_share=shares),
            parameters=year,
            triggers=[given],
        ),
        chain("B", "echo @GV(year) @GV(ROWS_N) >> out.txt", parameters=later, depends_chains=["A"]),
        chain(
            "FILES",
            "true",
            parameters={"file_name": {"pattern": "csv$"}},
            triggers=[{"id": "file-watcher", "file_name": "in", "settle": "10ms"}],
        ),
    )
    refused = sandbox.run("backfill", "A", "--from", "2020-01-01", "--to", "2022-06-01", code=2)
    assert "2022-01-01T00:00:00+00:00: parameter year: 2022 is greater" in refused.stderr
    assert sandbox.runs() == []
    sandbox.run("backfill", "A", "--from", "2020-01-01", "--to", "2021-06-01")
    sandbox.start()
    sandbox.write_file("in/a.txt", "x")
    sandbox.wait_for_runs(5)
    assert sandbox.lines() == ["2020 2020"]
    assert sorted((run["chain"], run["reason"]) for run in sandbox.runs() if run["reason"]) == [
        ("B", 'parameter ROWS_N: "2021" does not match "^2020$"'),
        ("FILES", 'parameter file_name: "in/a.txt" does not match "csv$"'),
    ]


def test_the_items_of_an_iterable_chain_supply_its_parameters(sandbox):
    parameters = {"n": {"type": "integer"}, "env": {"default": "test"}}
    lists = process("P", "iterable", {"objects": [{"n": "07"}, {"n": "x"}]})
    lists["output_iterable"] = "PROCESS_EXEC_DATA_OUTPUT"
    sandbox.write(
        chain("MAIN", lists, custom_values={"env": "live"}),
        chain(
            "EACH",
            "echo @GV(n) @GV(env) >> out.txt",
            parameters=parameters,
            iterable="serie",
            depends_chains={"chain_id": "MAIN", "process_id": "P"},
        ),
    )
    refused = sandbox.force("EACH", "--input_values", '[{"n": 1}, {}]', code=2)
    assert "parameter n: in item 2, it is missing" in refused.stderr
    sandbox.force("EACH", "--input_values", '[{"n": "01"}, {"n": 2, "env": "own"}]')
    sandbox.force("MAIN", "-fd", code=1)
    assert sandbox.lines() == ["1 test", "2 own", "7 live"]
    assert 'parameter n: expected a whole number, not "x"' in sandbox.runs()[-1]["reason"]


def test_what_can_never_fit_is_an_error_at_load(sandbox):
    env = {"env": {"enum": ["a"]}}
    mistakes = [
        ({"parameters": env, "triggers": [YEARLY]}, "can never supply the parameter 'env'"),
        ({"parameters": env, "triggers": [YEARLY | {"custom_values": {"env": "b"}}]}, 'one of "a"'),
        (
            {"parameters": env, "triggers": [YEARLY | {"custom_values": {"envv": "a"}}]},
            "mean 'env'",
        ),
        ({"parameters": env, "depends_chains": ["PLAIN"]}, "PLAIN, which this one follows, has no"),
        ({"parameters": env, "custom_values": {"env": "a"}}, 'make that value its "default"'),
        ({"parameters": {"n": {"enum": [1], "default": 2}}}, "n.default: expected one of 1, not 2"),
        ({"parameters": {"n": {"defualt": 2}}}, "did you mean 'default'"),
        ({"parameters": {"n": {"type": "str"}}}, "n.type: unknown type 'str'"),
        ({"parameters": {"n": {"required": False}}}, 'required unless it has a "default"'),
        ({"parameters": {"n": {"pattern": "("}}}, "n.pattern: "),
        ({"parameters": {"n": {"default": "@GV(x"}}}, "parameters.n"),
        ({"parameters": {"RUN_ID": {}}}, "runner supplies a value of this name"),
        ({"triggers": [YEARLY | {"when": {"@RESULT(P1)": 1}}]}, "no @RESULT before the run"),
        ({"triggers": [{"id": "immediate", "catch_up": "all"}]}, "catch_up: it has no effect"),
        ({"triggers": [YEARLY | {"input_values": {"a": 1}}]}, "input_values: it has no effect"),
    ]
    # Links between chains are checked once each chain is sound.
    for some in (mistakes[3:5], mistakes[:3] + mistakes[5:]):
        chains = [chain(f"C{n}", "true", **keys) for n, (keys, _) in enumerate(some)]
        sandbox.write(*chains, chain("PLAIN", "true"))
        lines = sandbox.run("validate", code=2).stderr.splitlines()
        for n, (_, wanted) in enumerate(some):
            assert any(f"[C{n}]" in line and wanted in line for line in lines), (wanted, lines)
