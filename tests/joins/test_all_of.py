"""The all_of trigger, through the daemon."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.sdk.helpers.dated import DatedPattern
from runner.sdk.helpers.globs import Glob
from support import chain

FAST = {"id": "all_of", "poll": "50ms"}
SAY_DATE = "echo @RUNDATE(YYYY-MM-DD) @GV(files) >> out.txt"


def scheduled(id, expression, *processes, **keys):
    trigger = {"id": "schedule", "schedule_interval": expression}
    return chain(id, *processes or ["true"], triggers=[trigger], **keys)


def run_for(sandbox, id, date, *more, code=0):
    sandbox.run("start", id, "--for", date, "--wait", *more, code=code)


def test_a_date_fires_once_when_all_of_it_is_there_in_any_order(on_any_store):
    sandbox = on_any_store
    join = FAST | {"chains": ["SALES", "STOCK"], "files": "in/bank-{date}*", "settle": "50ms"}
    sandbox.write(
        scheduled("SALES", "0 2 25-31 1 *", "true", "[ ! -e broken ]", timezone="Asia/Tokyo"),
        scheduled("STOCK", "0 3 * * 1-5"),
        chain("CLOSE", SAY_DATE, triggers=[join]),
    )
    daemon = sandbox.start()
    for name in ("20200130.csv", "20200131.csv.part", "20201345.csv"):
        sandbox.write_file(f"in/bank-{name}", "")
    with (sandbox.path / "in/bank-20200129.csv").open("w"):
        for date in ("2020-01-29", "2020-01-30", "2020-01-31"):
            run_for(sandbox, "STOCK", date)
        run_for(sandbox, "SALES", "2020-01-29")
        run_for(sandbox, "SALES", "2020-01-31")
        broken = sandbox.write_file("broken", "")
        run_for(sandbox, "SALES", "2020-01-30", code=1)

        # On a Saturday STOCK has no run. That this fires also shows that the others were looked at.
        broken.unlink()
        run_for(sandbox, "SALES", "2020-01-25")
        sandbox.write_file("in/bank-20200125-b.csv", "")
        sandbox.wait_for_runs(1, "CLOSE")
        assert sandbox.lines() == ["2020-01-25 in/bank-20200125-b.csv"]
    sandbox.wait_for_runs(2, "CLOSE")

    daemon.kill()
    for name in ("20200131-b.csv", "20200131-a.csv", "20200125-late.csv"):
        sandbox.write_file(f"in/bank-{name}", "")
    sandbox.start()
    sandbox.wait_for_runs(3, "CLOSE")
    run_for(sandbox, "SALES", "2020-01-29")
    sandbox.run("resume", next(one["id"] for one in sandbox.runs() if one["status"] == "failed"))
    sandbox.wait(lambda: "2020-01-30" in sandbox.read())
    assert sandbox.lines()[1:] == [
        "2020-01-29 in/bank-20200129.csv",
        "2020-01-31 in/bank-20200131-a.csv,in/bank-20200131-b.csv",
        "2020-01-30 in/bank-20200130.csv",
    ]


def test_history_fires_only_with_initial_and_a_part_of_a_run_does_not_count(sandbox):
    def write(**keys):
        join = FAST | {"files": ["in/{date}"], "date_format": "YYYY/MM-DD", "settle": 0, **keys}
        sandbox.write(
            chain("CLOSE", SAY_DATE, triggers=[join]),
            chain("LOAD", "true", "true"),
            chain("AFTER", "true", triggers=[FAST | {"chains": "LOAD"}]),
        )

    write()
    sandbox.write_file("in/2020/01-01", "")
    daemon = sandbox.start()
    sandbox.run("-f", "LOAD", "--force_process", "P1", "--end")
    run_for(sandbox, "LOAD", "2020-01-02")
    sandbox.write_file("in/2020/01-02", "")
    sandbox.wait_for_runs(1, "CLOSE")
    sandbox.wait_for_runs(1, "AFTER")
    daemon.stop()
    write(initial=True)
    sandbox.start()
    sandbox.wait_for_runs(2, "CLOSE")
    assert sandbox.lines() == ["2020-01-02 in/2020/01-02", "2020-01-01 in/2020/01-01"]
    assert [run["key"] for run in sandbox.runs("AFTER")] == ["2020-01-02"]


def test_mistakes_show_at_load(sandbox):
    triggers = {
        'give "chains" or "files"': {},
        "needs {date}": {"files": "bank.csv"},
        "a date_format with HH": {"files": "{date}", "per": "hour"},
        "a date_format with DD": {"files": "{date}", "date_format": "YYYYMM"},
        "not 'yyyyMMdd'": {"files": "{date}", "date_format": "yyyyMMdd"},
        "not 'YYYYmmDD'": {"files": "{date}", "date_format": "YYYYmmDD"},
        "did you mean 'SALES'": {"chains": "SALE"},
        "CHILD runs only as a child": {"chains": "CHILD"},
        "OFF, which is disabled": {"chains": "OFF"},
        "it waits for itself": {"chains": "LOOP"},
    }
    joins = [
        chain(f"C{at}", "true", triggers=[{"id": "all_of", **keys}])
        for at, keys in enumerate(triggers.values())
    ]
    sandbox.write(
        *joins,
        chain("SALES", "true"),
        chain("OFF", "true", disable=True),
        chain("CHILD", "true", depends_chains={"chain_id": "SALES", "process_id": "P1"}),
        chain("LOOP", "true", depends_chains=[joins[-1]["id"]]),
    )
    said = sandbox.run("validate", code=2).stderr
    assert [words for words in triggers if words not in said] == [], said


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)),
    st.sampled_from(["YYYYMMDD", "DD.MM.YY", "YYYY/MM/DD", "YYYY-MM-DDTHH-mm-ss", "YYYYMM"]),
    st.sampled_from(["{date}", "/in 2020/*_{date}.{csv,txt}", "../**/{date}/v1-{date}*"]),
)
def test_the_date_of_a_file_is_read_back(moment, date_format, written):
    pattern = DatedPattern(written, date_format)
    path = pattern.for_date(moment).replace("**", "a/b").replace("{csv,txt}", "csv")
    path = path.replace("*_", "19991231_").replace("*", "7")
    assert Glob(pattern.glob).matches(path.split("/"))
    assert pattern.for_date(pattern.date_of(path)) == pattern.for_date(moment)


@pytest.mark.parametrize("path", ["in/20300230.csv", "in/2030013x.csv", "out/20300131.csv"])
def test_a_name_without_a_real_date_has_none(path):
    assert DatedPattern("in/{date}.csv").date_of(path) is None
