"""Shared values and items: whose they are, and in what form they arrive."""

import json

from support import chain, process, shell

PRINTED = "@GV(PROCESS_EXEC_MSG_OUTPUT)"


def shares(name, value=PRINTED):
    key, _, name = name.partition("_")
    return [{"key": key, "name": name, "value": value}]


def for_alice(**keys):
    """A process that shares BANK_BALANCE, but is ignored for anybody else."""
    return shell(
        "GET",
        "echo balance of @GV(user)",
        depends_process={"@GV(user)": "alice"},
        output_share=shares("BANK_BALANCE"),
        **keys,
    )


def reads(label, **keys):
    line = f"{label} @GV(user): @IFNULL(@GV(BANK_BALANCE), none)"
    return shell(label, f"echo {line} >> out.txt", **keys)


def test_no_reader_of_a_run_falls_back_on_another_run(on_any_store):
    sandbox, after = on_any_store, {"$finalized": "GET"}
    route = {"id": "web", "path": "a", "wait": True, "response": {"body": "[@GV(BANK_BALANCE)]"}}
    told = [{"id": "console", "message": "told @GV(user) [@GV(BANK_BALANCE)]"}]
    sandbox.write_served(
        chain(
            "a",
            for_alice(),
            reads("later", depends_process=after),
            shell("STRICT", "echo @GV(BANK_BALANCE)", depends_process="later"),
            triggers=[{"id": "server", "server": route}],
            notifications={"on_fail": told},
        ),
        chain("child", reads("child"), depends_chains={"chain_id": "a", "process_id": "later"}),
        chain("other", reads("other")),
    )
    daemon = sandbox.start()
    assert sandbox.post("/a", {"user": "alice"}).body == "[balance of alice\n]"
    assert sandbox.post("/a", {"user": "bob"}).body == "[]"
    daemon.wait_for_log("told bob []")
    sandbox.post("/other", {"user": "audit"})
    runs = sandbox.wait_for_runs(5)
    assert sandbox.lines() == [
        *("later alice: balance of alice", "child alice: balance of alice"),
        *("later bob: none", "child bob: none", "other audit: balance of alice"),
    ]
    assert "process GET has not shared it in this run" in runs[2]["reason"]


def test_a_chain_that_follows_a_run_reads_only_that_runs_values(sandbox):
    follower = shell("NEXT", "echo [@IFNULL(@GV(BANK_BALANCE), none)] >> out.txt")
    sandbox.write(chain("MAIN", for_alice()), chain("NEXT", follower, depends_chains=["MAIN"]))
    for user in ("alice", "bob"):
        sandbox.force("MAIN", "-fd", "--custom_values", json.dumps({"user": user}))
    assert sandbox.lines() == ["[balance of alice]", "[none]"]


def test_what_a_child_shares_belongs_to_its_parent_and_not_to_its_siblings(sandbox):
    users = [{"user": "alice"}, {"user": "bob"}]
    listing = {"output_iterable": "PROCESS_EXEC_DATA_OUTPUT"}
    total = "echo @GV(CHAIN_ID): @IFNULL(@GV(BANK_BALANCE), none) >> out.txt"

    def parent(id, items):
        return chain(
            id,
            process("LIST", "iterable", {"objects": items}, **listing),
            shell("TOTAL", total, depends_process="LIST"),
        )

    each = chain(
        "EACH",
        for_alice(),
        reads("item", depends_process={"$finalized": "GET"}),
        iterable="serie",
        input=[{"user": "user"}],
        depends_chains=[{"chain_id": id, "process_id": "LIST"} for id in ("BOTH", "BOB")],
    )
    sandbox.write(parent("BOTH", users), parent("BOB", users[1:]), each)
    sandbox.force("BOTH", "-fd")
    sandbox.force("BOB", "-fd")
    assert sandbox.lines() == [
        *("item alice: balance of alice", "item bob: none", "BOTH: balance of alice"),
        *("item bob: none", "BOB: none"),
    ]


def test_a_cursor_is_read_from_the_last_run(on_any_store):
    computed = "@IFNULL(@GV(@CONCAT(SYNC_, CURSOR)), 0)"
    on_any_store.write(
        chain(
            "MAIN",
            shell("BEFORE", f"echo from {computed} >> out.txt"),
            shell(
                "SYNC",
                "expr @IFNULL(@GV(SYNC_CURSOR), 0) + 10",
                depends_process="BEFORE",
                output_share=shares("SYNC_CURSOR"),
            ),
        )
    )
    for _ in range(3):
        on_any_store.force()
    assert on_any_store.lines() == ["from 0", "from 10", "from 20"]


def test_a_reader_that_could_run_before_the_sharer_is_told_so(sandbox):
    sharer = shell("S", "echo x", output_share=shares("S_OUT"))
    sandbox.write(chain("MAIN", sharer, shell("R", "echo @GV(S_OUT)")))
    (warning,) = sandbox.json("validate")
    assert "S may not have shared S_OUT yet" in warning["message"]


def test_output_loses_its_final_newline_only_as_an_argument(sandbox):
    after = {"depends_process": {"$and": ["NAME", {"@GV(FILE_NAME)": {"$match": r"^a\.txt$"}}]}}
    sandbox.write(
        chain(
            "MAIN",
            shell("NAME", "printf 'a.txt\\r\\n\\n'", output_share=shares("FILE_NAME")),
            shell("USE", "printf '[%s]' @GV(FILE_NAME) @UPPER(@GV(FILE_NAME)) > args", **after),
            process("PIPE", "shell", {"command": "cat > in", "stdin": "@GV(FILE_NAME)"}, **after),
            shell(
                "FILE", "true", output=[{"file_name": "@GV(FILE_NAME)", "write": ["x"]}], **after
            ),
        )
    )
    sandbox.force()
    assert (sandbox.read("args"), sandbox.read("a.txt")) == ("[a.txt][A.TXT]", "x")
    assert (sandbox.path / "in").read_bytes() == b"a.txt\r\n\n"


def test_a_shared_object_keeps_its_type(sandbox):
    sandbox.write_file(
        "jobs.py",
        "def make(): return {'a': {'b': [1, 2]}}\n"
        "def take(**given): print(given, file=open('out.txt', 'w'))\n",
    )
    given = {"whole": "@GV(X_Y)", "part": "@GV(X_Y.a.b)", "text": "is @GV(X_Y)", "own": "@GV(n)"}
    data = shares("X_Y", "@GV(PROCESS_EXEC_DATA_OUTPUT)")
    sandbox.write(
        chain("MAKE", process("P", "python", {"function": "jobs:make"}, output_share=data)),
        chain(
            "TAKE",
            process("P", "python", {"function": "jobs:take", "parameters": given}),
            custom_values={"n": 5},
        ),
    )
    sandbox.force("MAKE")
    sandbox.force("TAKE")
    whole = {"a": {"b": [1, 2]}}
    expected = {"whole": whole, "part": [1, 2], "text": 'is {"a":{"b":[1,2]}}', "own": 5}
    assert sandbox.lines() == [str(expected)]


def test_items_in_the_plan_are_the_authors_and_data_in_them_stays_data(sandbox):
    items = [{"command": "echo north"}, {"command": "echo @GV(sent) @SECRET(PW)"}]
    listing = {"output_iterable": "PROCESS_EXEC_DATA_OUTPUT"}
    sandbox.write(
        chain("MAIN", process("LIST", "iterable", {"objects": items}, **listing)),
        chain(
            "EACH",
            "@GV(command) >> out.txt",
            iterable="serie",
            input=[{"command": "command"}],
            depends_chains={"chain_id": "MAIN", "process_id": "LIST"},
        ),
    )
    sandbox.force("MAIN", "-fd", "--custom_values", '{"sent": "a;b"}', env={"PW": "Zp;w8"})
    assert sandbox.lines() == ["north", "a;b Zp;w8"]
    assert "Zp;w8" not in str(sandbox.runs())


def test_only_names_that_were_made_for_one_run_are_pruned(on_any_store):
    sandbox = on_any_store
    named = [("RUN", "@GV(RUN_ID)"), ("@GV(CHAIN_ID)", "CURSOR"), ("PLAIN", "CURSOR")]
    entries = [{"key": key, "name": name, "value": "x"} for key, name in named]
    last = shell("LAST", "true", depends_process="P", output_share=shares("LAST_ONE"))
    sandbox.write(chain("MAIN", shell("P", "true", output_share=entries), last), retention="1ms")
    sandbox.force()
    sandbox.run("prune")
    kept = {json.loads(row["name"]) for row in sandbox.query("SELECT name FROM shared_values")}
    assert kept == {"MAIN_CURSOR", "PLAIN_CURSOR", "LAST_ONE"}


def test_a_result_is_read_with_its_type_and_stays_data(sandbox):
    rows = [{"name": "a b"}, {"name": "c;d"}]
    parts = "@RESULT(ROWS) @RESULT(ROWS.1.name) @LENGTH(@RESULT(ROWS)) @RESULT(a.b.tags.0)"
    sandbox.write_file("rows.json", json.dumps(rows))
    sandbox.write(
        chain(
            "MAIN",
            process("ROWS", "iterable", {"jsonFile": "rows.json"}),
            shell("a.b", """printf '{"tags": ["$(id)"]}\\n\\n'"""),
            shell("USE", f"printf '%s\\n' {parts} @RESULT(a.b) > out.txt"),
            shell("TYPO", "echo @RESULT(ROWS.0.nmae)", depends_process="USE"),
        )
    )
    sandbox.force(code=1)
    listed = '[{"name":"a b"},{"name":"c;d"}]'
    assert sandbox.lines() == [listed, "c;d", "2", "$(id)", '{"tags": ["$(id)"]}']
    assert "ROWS.0 has no 'nmae' (did you mean 'name'?)" in sandbox.runs()[0]["reason"]


def test_a_list_parameter_is_data_as_a_whole_and_its_listed_items_are_the_authors(sandbox):
    query = "SELECT count(*) AS n FROM (SELECT 'echo' AS name) WHERE name IN (@GV(programs))"
    sandbox.write(
        chain(
            "MAIN",
            process("COUNT", "sql", {"url": "sqlite:///:memory:", "command": query}),
            shell("EACH", "@GV(item) @RESULT(COUNT.0.n) >> out.txt", for_each="@GV(programs)"),
            parameters={"programs": {"items": {"enum": ["echo", "true"]}}},
        )
    )
    sandbox.force("MAIN", "--custom_values", '{"programs": ["echo", "true"]}')
    assert sandbox.lines() == ["1"]


def test_a_failure_wipes_no_cursor_for_the_next_run_or_for_a_resume(sandbox):
    cursors = "@IFNULL(@GV(A_TEXT), none) @IFNULL(@GV(A_FIELD), none)"
    command = f"echo {cursors} >> out.txt; test ! -e broken && echo [42]"
    both = shares("A_TEXT") + shares("A_FIELD", "@RESULT(P.0)")
    sandbox.write(chain("MAIN", shell("P", command, output_share=both)))
    sandbox.force()
    sandbox.write_file("broken", "")
    sandbox.force(code=1)
    sandbox.force(code=1)
    sandbox.start()
    sandbox.run("resume", sandbox.runs()[-1]["id"], "--wait", code=1)
    assert sandbox.lines() == ["none none", *["[42] 42"] * 3]


def test_a_computed_name_of_a_child_or_a_cause_belongs_to_the_run_too(sandbox):
    def sharer(key):
        entry = {"key": key, "name": "V", "value": "@GV(user)"}
        return shell("S", "true", depends_process={"@GV(user)": "alice"}, output_share=[entry])

    reader = "echo @IFNULL(@GV(K_V), none) @IFNULL(@GV(CHILD_V), none) >> out.txt"
    below = {"chain_id": "MAIN", "process_id": "P1"}
    sandbox.write(
        chain("MAIN", "true", shell("R", reader, depends_process="P1")),
        chain("CHILD", sharer("@GV(CHAIN_ID)"), depends_chains=below),
        chain("OTHER", sharer("@UPPER(k)"), depends_chains=below),
        chain("NEXT", reader, depends_chains=["MAIN"]),
    )
    for user in ("alice", "bob"):
        sandbox.force("MAIN", "-fd", "--custom_values", json.dumps({"user": user}))
    assert sandbox.lines() == ["alice alice"] * 2 + ["none none"] * 2


def test_the_lines_of_a_result_can_be_the_items(sandbox):
    each = shell("EACH", "echo [@GV(item)] >> out.txt", for_each="@SPLIT(@RESULT(P1))")
    sandbox.write(chain("MAIN", "printf 'a  b\\r\\n\\nc;d\\n'", each))
    sandbox.force()
    assert sorted(sandbox.lines()) == ["[a  b]", "[c;d]"]
