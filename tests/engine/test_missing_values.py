"""A process does not run with a value missing, and `validate` says so ahead of time."""

from runner.engine.values import built_ins
from runner.plan.values import names
from support import chain, process, shell


def shares(name, value="@GV(PROCESS_EXEC_MSG_OUTPUT)"):
    key, _, name = name.partition("_")
    return [{"key": key, "name": name, "value": value}]


def test_a_missing_value_fails_the_process_however_far_back_the_gap_is(sandbox):
    def removes(path, **keys):
        return shell("RM", f"echo rm -rf /data/{path}/ >> out.txt", **keys)

    sharer = shell("S", "true", output_share=shares("S_DIR", "a/@GV(nowhere)"))
    writer = shell("W", "true", output=[{"file_name": "@GV(typo).txt", "write": ["x"]}])
    expected = {
        "TYPO": "the value 'tabel' is missing (did you mean 'table'?)",
        "PATH": "the value 'db.hots' is missing (did you mean 'db.host'?)",
        "UNSET": "the environment variable NOWHERE is not set",
        "CUSTOM": "the value 'nowhere' is missing",
        "GLOBAL": "the environment variable NOWHERE is not set",
        "SHARED": "the value 'nowhere' is missing",
        "ENTRY": "cwd of there in the config: the environment variable NOWHERE is not set",
        "OUTPUT": "it is this process's own output",
        "FILE": "the value 'typo' is missing",
    }
    sandbox.write(
        chain("TYPO", removes("@GV(tabel)"), custom_values={"table": "t"}),
        chain("PATH", removes("@GV(db.hots)"), custom_values={"db": {"host": "h"}}),
        chain("UNSET", removes("@ENV(NOWHERE)")),
        chain("CUSTOM", removes("@GV(dir)"), custom_values={"dir": "a/@GV(nowhere)"}),
        chain("GLOBAL", removes("@GV(data_dir)")),
        chain("SHARED", sharer, removes("@GV(S_DIR)", depends_process="S")),
        chain("ENTRY", process("RM", "there", {"command": "echo ran >> out.txt"})),
        chain("OUTPUT", removes("@GV(PROCESS_EXEC_MSG_OUTPUT)")),
        chain("FILE", writer),
        config={
            "global_values": [{"data": {"dir": "a/@ENV(NOWHERE)"}}],
            "executors": [{"id": "there", "type": "shell", "cwd": "./@ENV(NOWHERE)"}],
        },
    )
    sandbox.force(",".join(expected), code=1)
    for run in sandbox.runs():
        assert expected.pop(run["chain"]) in run["reason"]
    assert expected == {}
    assert not list(sandbox.path.glob("*.txt"))

    warnings = {w["path"].partition("]")[0]: w["message"] for w in sandbox.json("validate")}
    assert warnings.keys() == {
        *(f"chains[{id}" for id in ("TYPO", "UNSET", "CUSTOM", "GLOBAL", "SHARED")),
        *("chains[OUTPUT", "chains[FILE", "executors[there"),
    }
    assert warnings["chains[TYPO"].endswith("so the process fails: did you mean 'table'?")


def test_what_may_be_empty_is_empty_and_gets_no_warning(sandbox):
    empty = "@GV(null)@GV(absent)@GV(PROCESS_RETRIES_COUNT)@GV(ERROR)@IFNULL(@GV(data_dir), '')"
    sandbox.write(
        chain(
            "MAIN",
            f"echo [{empty}@IFNULL(@GV(optional), '')] > out.txt",
            custom_values={"null": None},
            input=[{"absent": None}],
        ),
        chain(
            "FILES", "echo @GV(FILE_NAME)", triggers=[{"id": "filewatcher", "file_name": "in/*"}]
        ),
        config={"global_values": [{"data": {"dir": "@ENV(NOWHERE)"}}]},
    )
    sandbox.force()
    assert sandbox.lines() == ["[]"]
    assert sandbox.json("validate") == []


def test_a_missing_field_of_a_request_shifts_no_argument(sandbox):
    sandbox.write_served(chain("a", "printf '[%s]' @GV(source) @GV(target) >> out.txt"))
    sandbox.start()
    sandbox.post("/a", {"target": "b"})
    sandbox.post("/a", {"source": None, "target": "b\n"})
    first, second = sandbox.wait_for_runs(2)
    assert "the value 'source' is missing" in first["reason"]
    assert (second["status"], sandbox.read()) == ("success", "[][b\n]")
    assert sandbox.json("validate") == []


def test_the_names_that_validate_knows_are_those_that_runs_have():
    assert {*built_ins.OF_RUN, *built_ins.OF_PROCESS} <= names.BUILT_IN


def test_a_custom_value_reads_the_runs_values_and_one_with_a_gap_is_null(sandbox):
    custom = {"dir": "/data/@GV(env)", "file": "@GV(dir)/x", "g_x": "<@GV(g_x)>"}
    custom |= {"gap": "/data/@GV(typo)/", "loop": "a@GV(loop)"}
    words = "@GV(file) @GV(g_x) @IFNULL(@GV(gap), none) @IFNULL(@GV(loop), none)"
    sandbox.write(
        chain(
            "MAIN",
            f'echo "{words}" > out.txt',
            custom_values=custom,
            parameters={"env": {"default": "eu"}},
        ),
        config={"global_values": [{"g": {"x": 1}}]},
    )
    sandbox.force()
    assert sandbox.lines() == ["/data/eu/x <1> none none"]


def test_a_misspelt_function_gets_a_warning(sandbox):
    sandbox.write(chain("MAIN", "echo @SECRETS(PW) me@max(1) @@ROWCOUNT()"))
    (warning,) = sandbox.json("validate")
    assert warning["message"].endswith("so it stays as text: did you mean @SECRET?")
