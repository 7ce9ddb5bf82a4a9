import json
from datetime import datetime

from support import chain


def write_monitors(project, *monitors, **config):
    project.write_file("config.json", json.dumps(config))
    project.write_file("plan.json", json.dumps({"monitors": list(monitors)}, indent=1))


def test_one_alert_and_one_recovery_also_across_a_restart(on_any_store, site):
    project = on_any_store
    monitor = {
        "id": "site",
        "endpoint": site.url,
        "contains": "ok",
        "headers": {"x-own": "1"},
        "alert": {"endpoint": f"{site.url}/alert"},
    }
    noisy = {"notifications": {"on_end": [{"id": "console", "message": "noise"}]}}
    write_monitors(
        project,
        monitor,
        defaults={
            "monitor": {"schedule": "* * * * * *", "headers": {"x-all": "2"}},
            "chain": noisy,
        },
        executors=[
            {"id": "http", "type": "http", "auth": {"username": "u", "password": "not-for-it"}}
        ],
    )
    daemon = project.start()
    project.wait(lambda: "success" in project.statuses())
    assert "success" not in daemon.log
    assert "noise" not in daemon.log
    assert project.json("runs", "--status", "success") == []
    assert [site.gets[0][name] for name in ("x-own", "x-all", "authorization")] == ["1", "2", None]

    site.status = 503
    project.wait(lambda: project.statuses().count("failed") >= 2)
    daemon.stop()
    (listed,) = project.json("monitors")
    assert (listed["state"], listed["code"], listed["summary"]) == ("down", 503, "ok")
    assert 0 < listed["uptime"] < 1
    failures = project.statuses().count("failed")
    project.start()
    project.wait(lambda: project.statuses().count("failed") > failures)
    site.status = 200
    project.wait(lambda: len(site.posts) == 2 and project.statuses()[-2:] == ["success"] * 2)
    told = [json.loads(body) for _, body in site.posts]
    assert [one["event"] for one in told] == ["on_alert", "on_recover"]
    assert "503" in told[0]["error"]
    assert {check["ok"] for check in project.json("monitors", "site", "--limit", "100")} == {
        True,
        False,
    }


def test_spread_scatters_checks_over_their_interval(sandbox):
    monitors = [
        {"id": f"m{n}", "endpoint": "http://localhost/", "schedule": "*/5 * * * *"}
        for n in range(200)
    ]
    write_monitors(sandbox, *monitors, defaults={"monitor": {"spread": True}})
    firings = sandbox.json("forecast", "--from", "2030-01-01T00:00Z", "--to", "2030-01-01T00:05Z")
    assert len({one["chain"] for one in firings}) == len(firings) == 200
    assert {datetime.fromisoformat(one["at"]).minute for one in firings} == set(range(5))


def test_a_mistake_is_reported_at_the_monitors_own_key(sandbox):
    write_monitors(
        sandbox, {"id": "m", "endpoint": "example.org", "schedule": "x", "alert": {"id": "slak"}}
    )
    problems = json.loads(sandbox.run("validate", "--json", code=2).stdout)
    assert [(one["line"], one["path"]) for one in problems] == [
        (5, "monitors[m].endpoint"),
        (6, "monitors[m].schedule"),
        (8, "monitors[m].alert.id"),
    ]


def test_a_monitor_is_added_with_one_line(sandbox, site):
    sandbox.write(chain("other", "true"))
    sandbox.run("add", "site", "--url", site.url, "--alert", "console")
    site.status = 500
    assert "Chain site is failing" in sandbox.force("site", code=1).stdout
    assert json.loads(sandbox.run("export").stdout)["monitors"][0]["endpoint"] == site.url


def test_the_example(example, site):
    site.status = 500
    daemon = example("monitors")
    daemon.wait_for_log("site is failing")
    site.status = 200
    daemon.wait_for_log("site has recovered")


def test_a_mistake_in_the_defaults_is_reported_in_the_config(sandbox):
    write_monitors(sandbox, defaults={"monitor": {"timeout": "soon", "contians": "ok"}})
    problems = sandbox.json("validate", code=2)
    assert [(one["file"], one["path"]) for one in problems] == [
        ("config.json", "defaults.monitor.contians"),
        ("config.json", "defaults.monitor.timeout"),
    ]


def test_the_options_of_add_are_stored_under_the_documented_keys(sandbox):
    hook = "http://localhost/hook"
    common = "--schedule", "0 3 * * *", "--timeout", "5s", "--group", "g", "--alert", hook
    sandbox.run("add", "job", "--command", "true", *common)
    sandbox.run("add", "site", "--url", "http://localhost/", *common, "--alert-after", "2")
    told = [{"id": "webhook", "url": hook}]
    assert json.loads(sandbox.run("export", "--with-secrets").stdout) == {
        "chains": [
            {
                "id": "job",
                "processes": [
                    {"id": "run", "exec": {"id": "shell", "command": "true"}, "timeout": "5s"}
                ],
                "triggers": [{"id": "schedule", "schedule_interval": "0 3 * * *"}],
                "worker_group": "g",
                "notifications": {"on_alert": told, "on_recover": told},
            }
        ],
        "monitors": [
            {
                "id": "site",
                "endpoint": "http://localhost/",
                "schedule": "0 3 * * *",
                "timeout": "5s",
                "worker_group": "g",
                "alert": {"endpoint": hook},
                "alerts": {"after_failures": 2},
            }
        ],
    }
    for name, option, kind in (("job", "--url", "chain"), ("site", "--command", "monitor")):
        refused = sandbox.run("update", name, option, "x", code=2)
        assert f"{option} does not apply to a {kind}" in refused.stderr


def test_what_a_browser_accepts_is_up(sandbox, site):
    def raw(*lines):
        return lambda request: request.handler.wfile.write(b"\r\n".join(lines)) and None

    def endless(start):
        def serve(request):
            request.handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + start)
            site.released.wait()

        return serve

    def gate(request):
        is_known = request.headers["cookie"] == "own=1; seen=a/b=="
        return (
            (200, "ok")
            if is_known
            else (302, "", {"location": "/gate", "set-cookie": "seen=a/b=="})
        )

    ok = b"HTTP/1.1 200 OK"
    site.routes = {
        "/gate": gate,
        "/large": (200, b"x" * 20_000_000 + b"needle"),
        "/stream": endless(b"needle"),
        "/silent": endless(b""),
        "/many": (200, "ok", {f"x-{number}": 1 for number in range(500)}),
        "/long": (200, "ok", {"content-security-policy": "x" * 90_000}),
        "/hints": raw(b"HTTP/1.1 103 Early Hints", b"link: </a>", b"", ok, b"", b"ok"),
        "/bare_lf": raw(b"HTTP/1.0 200\nserver: old\n\nok"),
        "/folded": raw(ok, b"x-a: 1", b" 2", b"x-b: \xe9", b"", b"ok"),
        "/twice": raw(ok, b"content-type: a/b", b"content-type: a/c", b"", b"ok"),
        "/latin": (302, "", {"location": "/caf\xe9 au lait"}),
    }
    monitors = [{"id": path[1:], "endpoint": site.url + path} for path in site.routes]
    monitors += [
        {"id": f"in_{name}", "endpoint": f"{site.url}/{name}", "contains": "needle"}
        for name in ("large", "stream", "many")
    ]
    write_monitors(sandbox, *monitors, defaults={"monitor": {"headers": {"cookie": "own=1"}}})
    sandbox.force(",".join(monitor["id"] for monitor in monitors), code=1)
    down = {run["chain"]: run["reason"] for run in sandbox.runs() if run["status"] != "success"}
    assert down == {"in_many": "check: the reply does not contain 'needle'"}


def test_an_alert_that_could_never_be_sent_is_refused_at_load(sandbox, site):
    write_monitors(sandbox, {"id": "m", "endpoint": site.url, "alert": {"endpoint": "o@a.invalid"}})
    assert "must start with http://" in sandbox.run("validate", code=2).stderr
