"""Each message that the troubleshooting page quotes is one that runner gives."""

import json
import re

from support import chain, process, shell
from support.calendars import WallClock, ics, scheduled
from support.cluster import until_exists
from support.pages import ROOT, Reader

PAGE = ROOT / "docs/troubleshooting.md"
KEY = {"x-api-key": "open-sesame"}
FAILING = ("NOT_FOUND", "NO_PROGRAM", "MISSPELT", "AS_CODE", "HANGS")


def write_troubled_project(sandbox):
    hook = {"id": "server", "server": {"id": "web", "path": "/hook"}, "when": {"@GV(ref)": "main"}}
    then = shell("THEN", "true", depends_process="SIGN_OFF")
    sandbox.write_file("calendars/off.ics", ics("DTSTART;VALUE=DATE:20300101|SUMMARY:New Year"))
    sandbox.write(
        chain("VACUUM", until_exists("go"), pools=["warehouse"]),
        chain("LOAD", "true", pools=["warehouse"]),
        chain("OFF", "true", disable=True),
        scheduled("BUSY", "* * * * * *", until_exists("go")),
        scheduled("NIGHTLY", "0 2 * * *", calendars={"disable": "off"}),
        chain("JOIN", "true", triggers=[{"id": "all_of", "files": ["in/{date}.csv"]}]),
        chain("WATCH", "true", triggers=[{"id": "file-watcher", "file_name": "in/*.txt"}]),
        chain("HOOK", "true", triggers=[hook], parameters={"count": {"default": 1}}),
        chain("ASK", process("SIGN_OFF", "approval"), then),
        chain("FLAKY", shell("TRY", "false", retries=1, retry_delay="1h")),
        chain("NOT_FOUND", "no-such-command", notifications={"on_fail": [{"id": "refuses"}]}),
        chain("NO_PROGRAM", "./plan.json"),
        chain("MISSPELT", "echo @GV(tabel)"),
        chain("AS_CODE", 'sh -c "echo @GV(word)"', parameters={"word": {"default": "a b"}}),
        chain("HANGS", shell("SLEEP", "sleep 600", timeout="50ms")),
        config={
            "pools": {"warehouse": 1},
            "notifiers": [
                {"id": "refuses", "type": "webhook", "url": f"http://127.0.0.1:{sandbox.port}/"}
            ],
        },
        servers=[
            {"id": "web", "host": "127.0.0.1", "port": sandbox.port, "apikey": "@SECRET(HOOK_KEY)"}
        ],
    )


def test_every_quoted_message_is_real(sandbox):
    heard = []

    def run(*arguments, **keys):
        done = sandbox.run(*arguments, code=None, **keys)
        heard.append(done.stdout + done.stderr)

    def request(method, path, body, headers, status):
        answer = sandbox.request(method, path, body, headers)
        assert answer.status == status
        heard.append(json.dumps(answer.body))

    run("runs")
    clock = WallClock(sandbox)
    clock.set("2029-12-30T12:00Z")
    write_troubled_project(sandbox)
    run()
    assert heard[-1].count("error:") == 1  # the server that lacks its key is not called unknown
    sandbox.env["HOOK_KEY"] = KEY["x-api-key"]
    run("start", "VACUUM")
    run("why", "VACUUM")
    assert "`runner runs VACUUM` lists its runs" in sandbox.run("resume", "VACUUM", code=2).stderr

    daemon = sandbox.start()
    for name in ("LOAD", "ASK", "FLAKY", "ASK", *FAILING):
        run("start", name)
    Reader(sandbox).follow(PAGE)
    for name in FAILING:
        sandbox.wait_for_runs(1, name)
    daemon.wait_for_log("could not send")
    run("show", sandbox.runs("NOT_FOUND")[0]["id"])
    for name in ("LOAD", "OFF", "BUSY", "NIGHTLY", "WATCH", "ASK", "FLAKY", "HANGS"):
        run("why", name)
    for name, day in (("NIGHTLY", "2030-01-01"), ("NIGHTLY", "yesterday"), ("JOIN", "today")):
        run("why", name, "--for", day)

    request("POST", "/hook", {"ref": "main"}, {}, 401)
    request("POST", "/elsewhere", {}, KEY, 404)
    request("GET", "/hook", None, KEY, 405)
    request("POST", "/hook", {"ref": "main", "count": "many"}, KEY, 400)
    request("POST", "/hook", {"ref": "draft"}, KEY, 200)
    run("pause", "HOOK")
    request("POST", "/hook", {"ref": "main"}, KEY, 409)

    run(env={"RUNNER_STATE_DIR": str(sandbox.scratch / "another")})
    sandbox.start(until="standing by").kill()
    daemon.wait_for_log("still busy")
    daemon.kill_with_keeper()
    clock.move(3600)
    daemon = sandbox.start()
    daemon.wait_for_log("lost: ")
    daemon.wait_for_log("missed, ")
    sandbox.write_file("plan.json", "{")
    daemon.wait_for_log("not reloaded")

    said = "\n".join([*heard, *(one.log for one in sandbox.daemons)])
    quoted = re.findall(r"^\| `([^`]+)`", PAGE.read_text(), re.MULTILINE)
    patterns = {one: ".+".join(map(re.escape, one.split("…"))) for one in quoted}
    assert patterns
    assert [one for one, pattern in patterns.items() if not re.search(pattern, said)] == []
