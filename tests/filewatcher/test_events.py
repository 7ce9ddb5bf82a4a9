"""What fires, and what does not, while the daemon runs."""

import os
import shutil
import sys
from datetime import datetime

import pytest

from runner_trigger_filewatcher.settings import read_settings
from support import chain, process

LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="it needs inotify and leases")
BOTH_WAYS = pytest.mark.parametrize("how", [{}, {"poll": "50ms"}], ids=["events", "polling"])


@BOTH_WAYS
def test_each_condition_fires_for_its_own_event(sandbox, drop, how):
    conditions = ("add", "change", "unlink", "addDir", "unlinkDir")
    drop.plan(**{one: {"file_name": "./in/", "condition": one, **how} for one in conditions})
    drop.write("in/old/kept.txt")
    sandbox.start()

    drop.write("in/new/deep/a.txt")
    drop.expect(add=["in/new/deep/a.txt"], addDir=["in/new", "in/new/deep"], change=[])
    drop.write("in/old/kept.txt", "more", "a")
    drop.expect(change=["in/old/kept.txt"], add=["in/new/deep/a.txt"], unlink=[], unlinkDir=[])
    shutil.rmtree(drop.path / "in/old")
    (drop.path / "in/new").rename(drop.path / "away")
    drop.expect(
        unlink=["in/old/kept.txt", "in/new/deep/a.txt"],
        unlinkDir=["in/old", "in/new", "in/new/deep"],
    )
    rows = sandbox.query("SELECT * FROM trigger_state WHERE chain = 'add'")
    assert len(rows) == 1, "only the watch's own row is left"


@BOTH_WAYS
def test_a_new_delivery_under_an_old_name_fires_again_and_a_touch_does_not(sandbox, drop, how):
    watch = {"file_name": "in/a.csv", **how}
    drop.plan(ADD=watch, CHANGE={**watch, "condition": "change"})
    (drop.path / "in").mkdir()
    sandbox.start()

    def expect(adds, changes):
        drop.expect(ADD=["in/a.csv"] * adds, CHANGE=["in/a.csv"] * changes)

    file = drop.write("in/a.csv", "one")
    drop.write("in/other.csv")
    expect(1, 0)
    file.touch()
    file.chmod(0o600)
    drop.write("in/a.csv", "one")
    expect(1, 0)
    drop.write("in/a.csv", "two")
    expect(2, 1)
    drop.write("draft", "two").replace(file)
    expect(3, 1)


@pytest.mark.parametrize("how", [{}, {"poll": "100ms"}], ids=["events", "scans"])
def test_a_large_file_fires_only_when_its_content_differs(sandbox, drop, how):
    drop.plan(MAIN={"file_name": "in", **how})
    start, middle = "x" * 2**20, "y" * 2**21
    file = drop.write("in/large", start + middle + "one")
    daemon = sandbox.start()
    drop.let_settle()
    file.touch()
    drop.expect(MAIN=[])
    drop.write("in/large", start + middle + "two")
    drop.expect(MAIN=["in/large"])
    drop.write("in/large", middle, mode="a")
    drop.expect(MAIN=["in/large"])
    daemon.stop()
    file.touch()
    sandbox.start()
    drop.expect(MAIN=["in/large"])
    with file.open("r+") as opened:
        opened.seek(2**21)
        opened.write("z")
    drop.expect(MAIN=["in/large"] * 2)


def test_an_editors_save_is_one_change(sandbox, drop):
    drop.plan(ALL={"file_name": "in", "condition": ["add", "change", "unlink"], "settle": "1s"})
    file = drop.write("in/notes.txt", "one")
    sandbox.start()
    drop.write("in/.notes.txt.swp")
    file.rename(drop.path / "in/notes.txt~")
    drop.write("in/notes.txt", "two")
    (drop.path / "in/notes.txt~").unlink()
    drop.expect(ALL=["in/notes.txt"])


@LINUX_ONLY
def test_what_is_moved_into_place_needs_no_settle_time(sandbox, drop):
    drop.plan(SLOW={"file_name": "in", "settle": "1h"}, QUICK={"file_name": "in"})
    (drop.path / "in").mkdir()
    sandbox.start()
    drop.write("in/written.csv")
    drop.write("in/renamed.csv.part").rename(drop.path / "in/renamed.csv")
    drop.write("elsewhere/moved.csv").rename(drop.path / "in/moved.csv")
    os.link(drop.write("elsewhere/linked.csv"), drop.path / "in/linked.csv")
    drop.write("batch/inside.csv").parent.rename(drop.path / "in/batch")
    quick = [f"in/{name}.csv" for name in ("written", "renamed", "moved", "linked", "batch/inside")]
    drop.expect(SLOW=["in/renamed.csv", "in/moved.csv"], QUICK=quick)

    (drop.path / "in/batch").rename(drop.path / "batch")
    drop.let_settle()
    (drop.path / "batch").rename(drop.path / "in/batch")
    drop.expect(QUICK=[*quick, "in/batch/inside.csv"])


def test_patterns_and_ignores(sandbox, drop):
    drop.plan(
        FLAT={"file_name": "in/*.{csv,tsv}"},
        DEEP={"file_name": "in/**/*.csv", "ignore": ["skip", "in/sub/b*", "draft-*"]},
        ABSOLUTE={"file_name": f"{drop.path}/in/*/?.csv"},
        HIDDEN={"file_name": "in/.*"},
        BRACKETS={"file_name": "in/[2024]"},
    )
    (drop.path / "in/[2024]").mkdir(parents=True)
    sandbox.start()
    for name in ("a.csv", "a.tsv", "a.txt", ".h.csv", "draft-1.csv", "[2024]/y.txt"):
        drop.write(f"in/{name}")
    for name in ("sub/a.csv", "sub/bb.csv", "sub/skip/a.csv", ".git/a.csv"):
        drop.write(f"in/{name}")
    os.mkfifo(drop.path / "in/pipe.csv")
    (drop.path / "in/loop.csv").symlink_to("loop.csv")
    drop.expect(
        FLAT=["in/a.csv", "in/a.tsv", "in/draft-1.csv"],
        DEEP=["in/a.csv", "in/sub/a.csv"],
        ABSOLUTE=[f"{drop.path}/in/sub/a.csv"],
        HIDDEN=["in/.h.csv"],
        BRACKETS=["in/[2024]/y.txt"],
    )


@LINUX_ONLY
@BOTH_WAYS
def test_each_marker_releases_one_delivery(sandbox, drop, how):
    drop.plan(MARKED={"file_name": "in", "marker": ".done", **how})
    drop.write("in/old.csv"), drop.write("in/old.csv.done"), drop.write("in/a.csv")
    sandbox.start()
    drop.write("in/b.csv.done")
    drop.expect(MARKED=[])
    with (drop.path / "in/a.csv.done").open("w") as marker:
        drop.write("in/b.csv")
        drop.wait("MARKED", 1)
        marker.write("a checksum, written late")
    drop.expect(MARKED=["in/a.csv", "in/b.csv"])

    (drop.path / "in/a.csv").unlink()
    drop.let_settle()
    drop.write("in/a.csv", "again")
    drop.expect(MARKED=["in/a.csv", "in/b.csv"])
    (drop.path / "in/a.csv.done").touch()
    drop.expect(MARKED=["in/a.csv", "in/b.csv", "in/a.csv"])


def test_any_name_reaches_the_command_as_data(sandbox, drop):
    names = [
        b"a; touch pwned",
        b"$(id) 'q' \"d\"",
        b"@ENV(HOME)",
        b"line\nbreak",
        b"caf\xe9",
        b"-rf",
    ]
    trigger = {"id": "file-watcher", "file_name": "*", "settle": "100ms"}
    sandbox.write(chain("MAIN", "cat @GV(file_name) >> ../out.txt", triggers=[trigger]))
    sandbox.start()
    for number, name in enumerate(names):
        drop.write(os.fsdecode(name), f"{number}\n")
    assert {run["status"] for run in sandbox.wait_for_runs(len(names))} == {"success"}
    assert sandbox.lines("../out.txt") == [str(number) for number in range(len(names))]
    assert not (drop.path / "pwned").exists()


def test_the_store_is_never_watched(sandbox, drop):
    drop.plan(ALL={"file_name": ".", "condition": ["add", "change"], "ignore": "sentinels"})
    sandbox.start(env={"RUNNER_STATE_DIR": "state"})
    sandbox.env["RUNNER_STORE"] = f"sqlite:///{drop.path}/state/runner.db"
    drop.write("a.txt")
    drop.expect(ALL=["a.txt"])


def test_the_config_entry_needs_no_type_and_the_name_may_be_a_value(sandbox, drop):
    entry = {"id": "files", "file_name": "unused", "condition": "add", "settle": 0}
    main = chain(
        "MAIN",
        "echo @GV(file_event) @PATHPARSE(@GV(file_name),base) >> out.txt",
        triggers=[{"id": "files", "file_name": "@GV(folder)"}],
        custom_values={"folder": "in"},
    )
    sandbox.write(main, config={"triggers": [entry]})
    (drop.path / "in").mkdir()
    sandbox.start()
    drop.write("a.txt").rename(drop.path / "in/a.txt")
    sandbox.wait_for_runs(1)
    assert sandbox.lines() == ["add a.txt"]


def test_mistakes_are_reported_at_load(sandbox, drop):
    drop.plan(
        A={"file_name": "@ENV(NOT_SET_ANYWHERE)"},
        B={"file_name": "in", "condition": "create"},
        C={"file_name": "in", "poll": 5},
        D={"file_name": "in", "marker": "*.done"},
    )
    done = sandbox.run("-f", "A", "--end", code=2)
    for expected in ("must name a file", "'create' is not one of add", "under 50 ms", '".done"'):
        assert expected in done.stdout + done.stderr


def test_a_wider_pattern_loses_no_file_that_came_meanwhile(sandbox, drop):
    drop.plan(MAIN={"file_name": "in/*.csv"})
    drop.write("in/old.txt")
    daemon = sandbox.start()
    drop.write("in/first.csv")
    drop.expect(MAIN=["in/first.csv"])
    daemon.stop()
    drop.write("in/meanwhile.csv")
    drop.plan(MAIN={"file_name": "in/*.{csv,txt}"})
    sandbox.start()
    drop.expect(MAIN=["in/first.csv", "in/meanwhile.csv"])


def test_the_date_in_a_name_is_the_runs(sandbox, drop):
    watch = {"file_name": "in/bank-{date}.csv", "date_format": "YYYY-MM-DD"}
    drop.plan(drop.chain("MAIN", watch, timezone="Asia/Tokyo"))
    daemon = sandbox.start()
    for name in ("bank-2030-01-31.csv", "bank-2030-02-31.csv", "bank-latest.csv"):
        drop.write(f"in/{name}")
    drop.expect(MAIN=["in/bank-2030-01-31.csv"])
    (run,) = sandbox.runs("MAIN")
    assert run["scheduled_at"] == datetime.fromisoformat("2030-01-31T00:00+09:00").timestamp()
    assert "bank-2030-02-31.csv has no real date" in daemon.log


@pytest.mark.parametrize("watched", ["", "*.json", "items.json"])
def test_a_file_of_an_absolute_folder_can_be_read(sandbox, drop, watched):
    folder = sandbox.scratch / "elsewhere"
    folder.mkdir()
    trigger = {"id": "file-watcher", "file_name": str(folder / watched), "settle": "100ms"}
    reads = process("P", "iterable", {"jsonFile": "@GV(file_name)"})
    sandbox.write(chain("MAIN", reads, triggers=[trigger]))
    sandbox.start()
    (folder / "items.json").write_text("[]")
    assert [(run["status"], run["reason"]) for run in sandbox.wait_for_runs(1)] == [
        ("success", None)
    ]


@pytest.mark.parametrize("written", ["{DATE}", "{YYYYMMDD}", "{date:YYYY-MM-DD}", "{ date }"])
def test_another_spelling_of_the_date_is_an_error(written):
    with pytest.raises(ValueError, match="would be taken literally"):
        read_settings({"file_name": f"in/bank-{written}.csv"})
