"""`runner diff`."""

import shutil

from support import chain, process, shell
from support.calendars import ics, scheduled


def keep_as_old(sandbox):
    return str(shutil.copytree(sandbox.path, sandbox.scratch / "old"))


def test_it_lists_chains_settings_and_firings(sandbox):
    def write(*chains, password):
        login = process("P", "http", {"url": f"http://me:{password}@localhost/"})
        executors = [{"id": "db", "type": "sql", "url": f"postgresql://u:{password}@localhost/d"}]
        same = (
            scheduled("SAME", "* * * * *"),
            scheduled("OFF", "@daily", calendars={"disable": "off"}),
        )
        sandbox.write(*chains, *same, chain("LOGIN", login), config={"executors": executors})

    sandbox.write_file("calendars/off.ics", ics("DTSTART:29990101"))
    write(scheduled("MOVED", "0 3 * * *", shell("A", "one")), chain("GONE", "x"), password="old-pw")
    old = keep_as_old(sandbox)
    assert sandbox.json("diff", old, "--exit-code") == {"config": [], "chains": []}

    sandbox.write_file("calendars/off.ics", ics("DTSTART:20000101|RRULE:FREQ=DAILY"))
    moved = scheduled("MOVED", "30 3 * * *", shell("FIRST", "x"), shell("A", "one", retries=2))
    write(moved, scheduled("NEW", "* * * * * *"), password="new-pw")
    found = sandbox.json("diff", old, "--exit-code", code=1)
    chains = {one["chain"]: one for one in found["chains"]}
    counts = {
        name: (one["status"], one["firings_lost"]["count"], one["firings_gained"]["count"])
        for name, one in chains.items()
    }
    assert counts == {
        "MOVED": ("changed", 30, 30),
        "NEW": ("added", 0, 49_999),
        "OFF": ("changed", 30, 0),
        "LOGIN": ("changed", 0, 0),
        "GONE": ("removed", 0, 0),
    }
    assert chains["MOVED"]["firings_gained"]["first"][0].endswith("T03:30:00+00:00")
    assert [one["path"] for one in found["config"]] == ["executors[db].url"]

    text = sandbox.run("diff", old).stdout
    assert 'triggers[schedule].schedule_interval: "0 3 * * *" -> "30 3 * * *"' in text
    assert "processes[A].retries: (not set) -> 2" in text
    assert "chains: 1 added, 1 removed, 3 changed" in text
    assert "-pw" not in text + str(found)


def test_each_side_reads_its_own_files_in_any_format(sandbox):
    sandbox.write_file("p/config.json", "{}")
    sandbox.write_file("p/plan.json", '{"chains": [{"chain_path": "p/a.yaml"}]}')
    sandbox.write_file("p/a.yaml", "{id: A, processes: [{id: P, run: one}]}")
    old = keep_as_old(sandbox)
    (sandbox.path / "p/plan.json").rename(sandbox.path / "p/plan.yaml")
    sandbox.write_file("p/a.yaml", "{id: A, processes: [{id: P, run: two}]}")
    assert '"one" -> "two"' in sandbox.run("diff", old, "-c", "p/config.json").stdout
    (sandbox.scratch / "old/p/a.yaml").write_text("id: @")
    report = sandbox.run("diff", old, "-c", "p/config.json", code=2).stderr
    assert report.startswith(f"{old}/p/a.yaml:1: error")


def test_it_shows_no_secret_of_the_config_and_misses_no_header(sandbox):
    def write(word, *more):
        executors = [
            {"id": "db", "type": "postgres", "host": "h", "password": f"p@ss{word}"},
            *more,
        ]
        notifiers = [{"id": "ops", "type": "slack", "webhook_url": f"http://localhost/{word}"}]
        call = process("P", "http", {"url": "http://localhost/", "headers": {"x-a": word[0]}})
        config = {"executors": executors, "notifiers": notifiers, "x-own": word}
        sandbox.write(chain("A", call), config=config)

    write("OLDword")
    old = keep_as_old(sandbox)
    write(
        "NEWword", {"id": "more", "type": "mysql", "password": "pw", "url": "mysql://u:URLword@h"}
    )
    text = sandbox.run("diff", old).stdout
    assert 'headers.x-a: "O" -> "N"' in text
    assert text.count("***") == 6
    assert [word for word in ("OLD", "NEW", "URL", '"pw"') if word in text] == []
