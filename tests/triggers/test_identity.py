"""A trigger's state follows what it is, and not where it is written."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.rules.trigger_keys import Identity, assign
from support import chain
from support.earlier_triggers import FOLDER, once, route, watcher, write_project


def post(project, path, key):
    return project.post(path, {}, {"Idempotency-Key": key}).body["run_id"]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_triggers_of_the_first_format_keep_their_state(request, sandbox, database):
    """The plan is edited along with the upgrade, and again after it."""
    files, times = [watcher("new"), watcher("b"), watcher("a")], [once(2019), once(2021)]
    write_project(sandbox, files, times, [route("a"), route("b")])
    if database == "sqlite":
        stored = gzip.decompress((FOLDER / "0001-triggers.db.gz").read_bytes())
        sandbox.write_file(".runner/runner.db", stored)
    else:
        server = request.getfixturevalue("postgres")
        url = sandbox.env["RUNNER_STORE"] = server.new_database()
        dump = gzip.decompress((FOLDER / "0001-triggers.sql.gz").read_bytes())
        server.execute(dump.decode(), url.rpartition("/")[2])
        sandbox.run("migrate")
    for name in ("a", "b", "new"):
        sandbox.write_file(f"{name}/while-down.csv", "x")
    daemon = sandbox.start()
    sandbox.wait_for_runs(5)
    firsts = [run["id"] for run in sandbox.runs("POSTS")]
    assert [post(sandbox, f"/{path}", f"sent to {path}") for path in "ab"] == firsts

    write_project(sandbox, files, times, [route("new"), route("b"), route("a")])
    daemon.wait_for_log("reloaded")
    assert [post(sandbox, f"/{path}", f"sent to {path}") for path in "ab"] == firsts
    assert sorted(sandbox.lines()) == ["2021", "a/while-down.csv", "b/while-down.csv"]


def test_edits_of_the_plan_leave_each_trigger_its_own_state(on_any_store):
    project = on_any_store
    (project.path / "a").mkdir()
    (project.path / "new").mkdir()

    def write(files, routes):
        project.write_served(
            chain("FILES", "echo @GV(file_name) @GV(TRIGGER_ID) >> out.txt", triggers=files),
            chain("POSTS", "true", triggers=routes),
            config={"triggers": [{"id": "inbox", "type": "file-watcher"}]},
        )

    write([watcher("a")], [route("a")])
    daemon = project.start()
    first = post(project, "/a", "k")
    daemon.stop()

    # Another is put in front, and the first has its settings changed.
    project.write_file("a/1.csv", "x")
    write([watcher("new"), watcher("a", settle="60ms")], [route("new"), route("a", timezone="UTC")])
    daemon = project.start()
    assert post(project, "/a", "k") == first != post(project, "/new", "k")
    project.wait_for_runs(1, "FILES")

    # It is taken out for a while.
    write([watcher("new"), watcher("a", settle="60ms")], [route("new")])
    daemon.wait_for_log("reloaded")
    daemon.stop()

    # It is back, and the watcher has another id.
    project.write_file("a/2.csv", "x")
    write([watcher("a", settle="60ms", id="inbox")], [route("a"), route("new")])
    project.start()
    assert post(project, "/a", "k") == first
    project.wait_for_runs(2, "FILES")
    assert project.lines() == ["a/1.csv file-watcher", "a/2.csv inbox"]


def test_a_backfill_knows_what_a_schedule_has_run_wherever_it_is_written(sandbox):
    sandbox.write(chain("A", "true", triggers=[once(2020)]))
    sandbox.start().stop()
    years = "--from", "2019-01-01", "--to", "2022-01-01"
    assert sandbox.json("backfill", "A", *years)["queued"] == 1
    sandbox.write(chain("A", "true", triggers=[once(2021), once(2020)]))
    result = sandbox.json("backfill", "A", *years)
    assert (result["queued"], result["already_ran"]) == (1, 1)


_digests = st.lists(st.integers(1, 4), unique=True, max_size=3).map(sorted)
_identities = st.builds(Identity, st.sampled_from("xy"), st.just("type"), _digests, _digests)


@given(st.lists(st.lists(_identities, unique_by=repr, max_size=5), max_size=6))
def test_an_unchanged_trigger_keeps_its_key_through_any_edits(plans):
    known = {}
    for plan in plans:
        keys = assign(known, plan)
        assert len(set(keys)) == len(plan)
        assert [key.partition("#")[0] for key in keys] == [one.id for one in plan]
        current = dict(zip(keys, plan, strict=True))
        assert all(current[key] == one for key, one in known.items() if one in plan)
        known = {key: one._replace(is_in_plan=False) for key, one in known.items()} | current
