import json
from datetime import UTC

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.app.discovery import discover
from runner.expressions.scope import Scope
from runner.expressions.secrets import Secrets
from runner.expressions.template import evaluate
from runner.importers import formats
from runner.importers.imported import SourceError
from runner.importers.literal import literal
from runner.importers.ruok import monitor_of

LANGUAGE = discover().language
RUOK_JOB = {
    "name": "shop",
    "cronexp": "*/5 * * * * *",
    "endpoint": "http://localhost/up",
    "httpmethod": "get",
    "successStatuses": [200],
}


def convert(source, named=None, path="/home/ops/jobs"):
    text = source if isinstance(source, str) else json.dumps(source)
    _, imported = formats.convert(text, path, "ops", named)
    return [job.document for job in imported.jobs], "\n".join(map(str, imported.notes))


def started_by(chain):
    parameters = chain["processes"][0]["exec"]
    return parameters.get("command") or parameters["argv"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*"'\\\"(), @\na1.", "@GV(", "@env(HOME)", "@X(", "''"])))
def test_literal_text_evaluates_to_itself(pieces):
    text = "".join(pieces)
    compiled = LANGUAGE.compile(literal({text: [text]}))
    assert evaluate(compiled, Scope(Secrets(), UTC)) == {text: [text]}
    assert not LANGUAGE.quoted_calls(literal(text))


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("# jobs:\n@daily true", "crontab"),
        ("---\n# mine\njobs:\n- {name: a, cron: b, service: c}", "mercury"),
        ('{"jobs": [{"name": "a", "cron": "b", "service": "c"}]}', "mercury"),
        ('[{"path": "/bin/true"}]', "tilloo"),
        (json.dumps(RUOK_JOB), "ruok"),
        (json.dumps({"claimedJobs": 1, "jobs": [RUOK_JOB]}), "ruok"),
    ],
)
def test_formats_are_recognised(source, name):
    found, imported = formats.convert(source, "jobs", "ops")
    assert (found, len(imported.jobs)) == (name, 1)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "found no job"),
        ("[]", "list of jobs"),
        ('[\n{"path": }]', "line 2: bad JSON"),
        ('{"path": "a", "path": "b"}', "given twice"),
        ('{"chains": []}', "neither"),
        ("[" * 1000, "nested"),
        ("jobs:\n  - cron: */5 * * * * ?", "line 2: bad YAML"),
        ("jobs: " + "[" * 1000, "nested"),
        ("jobs: !!python/name:os.getcwd", "bad YAML"),
        ("jobs: 3", "expected a list"),
    ],
    ids=lambda value: value[:20],
)
def test_unreadable_sources(source, cause):
    with pytest.raises(SourceError, match=cause):
        convert(source)


@pytest.mark.parametrize(
    ("source", "keys", "command", "is_noted"),
    [
        ("@daily ops /bin/job", {}, "/bin/job", False),
        ("@daily ops /bin/job", {"named": "crontab"}, "ops /bin/job", False),
        ("@daily ops job\n@daily php x", {"path": "/etc/crontab"}, "job", False),
        ("@daily env A=1 job", {"path": "/app/etc/crontab"}, "env A=1 job", False),
        ("@daily php /srv/job.php", {}, "php /srv/job.php", False),
        ("@daily root -b macro.C", {}, "root -b macro.C", False),
        ("@daily deploy /bin/job", {}, "deploy /bin/job", True),
        ("@daily root job\n@daily /bin/other", {}, "root job", True),
    ],
)
def test_a_user_column_is_told_from_a_command(source, keys, command, is_noted):
    chains, notes = convert(source, **keys)
    assert started_by(chains[0]) == command
    assert ("--format system-crontab" in notes) == is_noted


@pytest.mark.parametrize(
    ("days", "dialect"),
    [("*/2 * 1", "debian"), ("1 * */2", "debian"), ("1 * 1", None), ("*/2 * *", None)],
)
def test_a_starred_day_field_makes_cron_want_both(days, dialect):
    (chain,), _ = convert(f"0 0 {days} true")
    assert chain["triggers"][0].get("cron_dialect") == dialect


def test_crontab_lines():
    source = "# Nightly\n@daily a=1 b # c\n# 0 0 * * * off\n-0 0 * * * d%\n* * * * * * e\nMAILTO=''"
    (first, second), notes = convert(source)
    assert (first["description"], started_by(first)) == ("Nightly", "a=1 b # c")
    assert "description" not in second
    assert second["processes"][0]["exec"] == {"id": "shell", "command": "d", "cwd": "@ENV(HOME)"}
    assert notes.startswith("line 5: left out: six time fields may start with a second")


@pytest.mark.parametrize(
    ("when", "dialect"),
    [("*/20 * * * * * *", "cronexpr"), ("0 9 * * * 2031", "cronexpr"), ("0 0 9 ? * MON-FRI", None)],
)
def test_more_than_five_time_fields(when, dialect):
    (chain,), notes = convert(f"{when} 7z a x")
    (trigger,) = chain["triggers"]
    assert (trigger["schedule_interval"], trigger.get("cron_dialect")) == (when, dialect)
    assert (started_by(chain), notes) == ("7z a x", "")


def test_crons_own_options_are_no_part_of_the_command():
    (quiet, single), _ = convert("@daily ops -n /bin/job -n\n@daily ops -s -q /bin/other")
    assert (started_by(quiet), started_by(single)) == ("/bin/job -n", "/bin/other")
    assert ("max_concurrent_runs" in quiet, "max_concurrent_runs" in single) == (True, False)


def test_cron_tz_gets_a_note_and_only_a_comment_may_be_in_another_encoding():
    (chain,), notes = convert("CRON_TZ=Asia/Tokyo\n# d\ufffda\n@daily true")
    assert chain["timezone"] == "Asia/Tokyo"
    assert "Debian's and Ubuntu's cron ignore it" in notes
    with pytest.raises(SourceError, match="line 2 is not UTF-8"):
        convert("\n@daily rm d\ufffda")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cd /srv && nice -n 10 ./backup.sh >> log 2>&1", "backup"),
        ("PGPASSWORD=a/b flock -n /run/x.lock timeout 5m /usr/bin/pg_dump db", "pg_dump"),
        ("test -x /usr/sbin/anacron || { cd / && run-parts /etc/cron.daily; }", "run-parts"),
        ("/usr/bin/python3.12 $APP/send_reports.py --token abc", "send_reports"),
        ("bash -c 'curl -u me:secret http://x'", "curl"),
        ("sleep 5", "sleep"),
        ("A=1", "job"),
    ],
)
def test_a_chain_is_named_after_its_program(command, name):
    chains, _ = convert(f"@daily {command}\n@hourly {command}", named="crontab")
    assert [chain["id"] for chain in chains] == [name, f"{name}-2"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("0 0 1 0 *", "0 0 1 1 *"),
        ("0 0 0 1 2-11/3,10 *", "0 0 0 1 3-12/3,11 *"),
        ("0 0 0 1 */10 *", "0 0 0 1 */10 *"),
        ("0 0 0 1 jan-mar *", "0 0 0 1 jan-mar *"),
        ("0 0 0 */1 * 1", "0 0 0 * * 1"),
        ("0 0 0 15 * 0-6", "0 0 0 15 * *"),
    ],
)
def test_tilloo_schedules(written, meant):
    (chain,), _ = convert([{"path": "job", "schedule": written}])
    assert chain["triggers"][0]["schedule_interval"] == meant


def test_tilloo_settings():
    settings = {"timeout": 90, "failuresBeforeAlert": 3, "queueName": "gpu", "mutex": "false"}
    jobs = [
        {"name": "a b", "path": "x", **settings, "image": "alpine"},
        {"name": "a/b", "path": "x", "enabled": False, "queueName": "tilloo.worker"},
        {"path": "x", "deleted": True},
        {"path": "x", "timeout": "soon"},
        7,
    ]
    (first, second), notes = convert(jobs)
    assert first["processes"][0]["timeout"] == "90s"
    assert first["alerts"] == {"after_failures": 3, "repeat_after": "1h"}
    assert (first["worker_group"], first["max_concurrent_runs"]) == ("gpu", 100)
    assert (first["id"], second["id"], second["disable"]) == ("a-b", "a-b-2", True)
    assert not {"worker_group", "max_concurrent_runs", "triggers"} & second.keys()
    assert "not carried over: image" in notes
    assert notes.count("left out") == 3


def test_mercury_parameters_become_text():
    source = """
    jobs:
      - name: a
        cron: 0 0 0 * * ?
        service: v1.say-hello.world
        parameters: {count: 2, flag: true, empty: null, day: 2030-01-31, list: [1], url: "${URL}"}
      - {name: b, service: c}
    """
    (chain,), notes = convert(source)
    call = chain["processes"][0]["exec"]
    assert call["function"] == "v1.say_hello:world"
    assert list(call["parameters"].values()) == ["2", "true", "", "2030-01-31", "[1]", "${URL}"]
    assert "parameter url stays text" in notes
    assert "job 2 (b): left out: cron is missing" in notes


def test_yaml_aliases_cannot_blow_up_a_parameter():
    levels = "".join(f"l{n + 1}: &l{n + 1} [*l{n}, *l{n}]\n" for n in range(60))
    job = "jobs: [{name: a, cron: b, service: c, parameters: {big: *l60}}]"
    chains, notes = convert(f"l0: &l0 x\n{levels}{job}")
    assert not chains
    assert "too large" in notes


def test_a_ruok_job_as_a_monitor():
    alert = {"alertStrategy": "http", "alertEndpoint": "http://localhost/a", "alertmethod": "post"}
    more = {"headers": '{"X-Id": 1}', "alertHeaders": "", "alertPayload": "@ENV(HOME)"}
    assert monitor_of(RUOK_JOB | alert | more | {"successStatuses": ["200", 204.0]}) == {
        "id": "shop",
        "name": "shop",
        "schedule": "*/5 * * * * *",
        "cron_dialect": "cronexpr",
        "endpoint": "http://localhost/up",
        "method": "GET",
        "headers": {"X-Id": "1"},
        "success_statuses": [200, 204],
        "retries": 1,
        "alert": {
            "endpoint": "http://localhost/a",
            "method": "POST",
            "payload": "@CONCAT('@ENV(HOME)')",
        },
        "recovery": {"endpoint": "http://localhost/a", "method": "POST"},
    }


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "", "endpoint": None}, "missing name, endpoint"),
        ({"httpmethod": "PUT"}, "GET or POST"),
        ({"successStatuses": ["ok"]}, "list of numbers"),
        ({"headers": "{"}, "headers must be a JSON object"),
        ({"maxRetries": -1}, "whole number"),
        ({"alertEndpoint": "http://localhost/a"}, "alertStrategy and alertMethod"),
    ],
)
def test_ruok_jobs_that_are_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        monitor_of(RUOK_JOB | change)
