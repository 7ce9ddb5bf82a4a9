"""Plugins from other packages."""

import asyncio
import json
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from runner.sdk import join
from runner.sdk.testing import TriggerBench, outside, try_executor, try_notifier
from runner_executor_shell import ShellExecutor
from runner_notifier_console import ConsoleNotifier
from runner_trigger_server import ServerTrigger
from support import chain, process

EXAMPLE = Path(__file__).parents[2] / "examples/trigger_disk_space"


def install(sandbox, name, source, *more_names):
    sandbox.install(name, "from runner.sdk import *\n" + textwrap.dedent(source), *more_names)


def test_the_example_package_installs_and_keeps_its_state(sandbox):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", sandbox.path / "site", EXAMPLE], check=True)
    sandbox.env["PYTHONPATH"] = str(sandbox.path / "site")
    assert {"type": "disk-space", "package": "runner-trigger-disk-space"}.items() <= next(
        one for one in sandbox.json("plugins") if one["type"] == "disk-space"
    ).items()
    full = {"id": "disk-space", "path": ".", "percent": 0}
    sandbox.write(chain("FULL", "echo @GV(used) >> out.txt", triggers=[full]))
    sandbox.start()
    sandbox.wait_for_runs(1)
    assert 0 <= int(sandbox.read()) <= 100
    assert [row["value"] for row in sandbox.query("SELECT value FROM trigger_state")] == ["true"]


def test_a_plugin_answers_requests_and_adds_executors_notifiers_and_functions(sandbox):
    install(
        sandbox,
        "kitchen",
        """
        class Teapot(Trigger):
            type = "teapot"
            async def on_request(self, request):
                if "crash" in request.values:
                    raise RuntimeError("spilt")
                await self.context.fire(request.values)
                return Reply(418, "short and stout")

        class Brew(Executor):
            type = "brew"
            async def run(self, attempt):
                return Result(extras={"cup": attempt.parameters["tea"]})

        class Whistle(Notifier):
            type = "whistle"
            async def send(self, notice):
                open("out.txt", "w").write(notice.message)

        @hookimpl
        def runner_triggers(): return [Teapot]
        @hookimpl
        def runner_executors(): return [Brew]
        @hookimpl
        def runner_notifiers(): return [Whistle]
        @hookimpl
        def runner_functions(): return [function("STEEP")(lambda leaves: f"steeped {leaves}")]
        """,
    )
    told = {"on_end": [{"id": "whistle", "message": "@GV(PROCESS_EXEC_CUP)"}]}
    brews = process("P", "brew", {"tea": "@steep(@GV(tea))"}, notifications=told)
    sandbox.write_served(chain("a", brews, triggers=[{"id": "teapot", "server": {"id": "web"}}]))
    sandbox.start()
    assert sandbox.post("/?crash=1").status == 500
    assert sandbox.post("/?tea=mint")[:2] == (418, "short and stout")
    sandbox.wait(lambda: sandbox.read() == "steeped mint")


def test_a_method_fails_closed_and_an_f_string_is_reported_once(sandbox):
    install(
        sandbox,
        "careless",
        """
        class Careless(Executor):
            type = "careless"
            async def run(self, attempt):
                name = attempt.parameters["name"]
                confined_path(f"in/{name}")
                confined_path("in/" + name.strip())
                return Result()

        @hookimpl
        def runner_executors():
            return [Careless]
        """,
    )
    first = process("FIRST", "careless", {"name": "@GV(inside)"})
    second = process("SECOND", "careless", {"name": "@GV(up)"}, depends_process="FIRST")
    sandbox.write(chain("MAIN", first, second))
    values = json.dumps({"inside": "a.csv", "up": " ../plan.json"})
    done = sandbox.force("MAIN", "--custom_values", values, code=1)
    said = done.stdout + done.stderr
    assert said.count("lost its mark") == 1
    assert "careless.py:7" in said
    assert "takes the path 'in/../plan.json' out of the folder 'in'" in said


FLAKY = """
import os, sys
if not os.path.exists("mended"):
    sys.exit("no driver")

class Flaky(Trigger):
    type = "flaky"
    async def run(self):
        crashes = self.context.state.get("crashes", 0)
        if crashes < 2:
            await self.context.save({"crashes": crashes + 1})
            raise RuntimeError("boom")
        await self.context.fire()

@hookimpl
def runner_triggers(): return [Flaky]
"""


def test_a_plugin_that_fails_is_reported_and_tried_again_while_the_rest_runs(sandbox):
    install(sandbox, "trigger_flaky", FLAKY)
    sandbox.write_served(chain("sound", "true"), chain("flaky", "true", triggers=[{"id": "flaky"}]))
    assert (
        "trigger_flaky failed to load: SystemExit: no driver"
        in sandbox.run("validate", code=2).stderr
    )
    daemon = sandbox.start()
    assert "no driver" in daemon.log
    assert sandbox.post("/sound").status == 200
    sandbox.write_file("mended", "")
    sandbox.wait_for_runs(1, "flaky")
    assert "crashed, and restarts in 500ms" in daemon.log
    assert "crashed, and restarts in 1s" in daemon.log


def test_a_broken_plugin_that_a_reload_first_uses_is_tried_again_too(sandbox):
    install(sandbox, "trigger_flaky", FLAKY)
    sandbox.write()
    daemon = sandbox.start()
    sandbox.write(chain("flaky", "true", triggers=[{"id": "flaky"}]))
    daemon.wait_for_log("no driver")
    sandbox.write_file("mended", "")
    assert sandbox.wait_for_runs(1, "flaky")[0]["status"] == "success"


def test_a_plugin_that_raises_cancelled_error_as_it_is_imported_stops_nothing(sandbox):
    install(sandbox, "rude", "import asyncio\nraise asyncio.CancelledError")
    sandbox.write(chain("MAIN", "true"))
    assert "the plugin rude failed to load: CancelledError" in sandbox.force().stdout


def test_a_clash_that_turns_up_after_the_start_stops_no_reload(sandbox):
    hook = "@hookimpl\ndef runner_executors(): return [Acme]"
    install(
        sandbox,
        "executor_acme",
        f"class Acme(Executor): type, aliases = 'acme', ('shell',)\n{hook}",
    )
    sandbox.write(chain("MAIN", "true"))
    daemon = sandbox.start()
    sandbox.write(chain("MAIN", "true"), chain("NEW", process("P", "acme")))
    daemon.wait_for_log("reloaded: 2 chain(s)")
    assert "two plugins provide the executor type 'shell'" in daemon.log
    assert "two plugins provide" in sandbox.run("validate", code=2).stderr


def test_an_executor_with_an_unknown_pool_is_reported(sandbox):
    hook = "@hookimpl\ndef runner_executors(): return [Acme]"
    install(sandbox, "executor_acme", f"class Acme(Executor): type, pool = 'acme', 'net'\n{hook}")
    sandbox.write(chain("MAIN", process("P", "acme")))
    assert (
        "Acme.pool is not one of process, network, idle" in sandbox.run("validate", code=2).stderr
    )


def test_two_plugins_of_one_type_are_an_error_and_a_misspelt_hook_is_reported(sandbox):
    install(
        sandbox,
        "rival",
        "class Rival(Trigger): type = 'file_watcher'\n"
        "@hookimpl\ndef runner_triggers(): return [Rival]",
    )
    install(sandbox, "typo", "@hookimpl\ndef runner_trigger(): return []")
    sandbox.write()
    report = sandbox.run(code=2).stderr
    assert "two plugins provide the trigger type 'file-watcher'" in report
    assert "unknown hook 'runner_trigger'" in report


def test_only_the_plugins_and_libraries_in_use_are_imported(sandbox):
    sandbox.write(chain("MAIN", "true"))
    imported = sandbox.force(env={"PYTHONVERBOSE": "1"}).stderr
    assert "import 'runner_executor_shell'" in imported
    for module in (
        "runner_executor_http",
        "runner_trigger_server",
        "runner_shorthand_monitor",
        "aiohttp",
        "alembic",
        "icalendar",
        "jsonschema",
        "psycopg",
        "uvicorn",
    ):
        assert f"import '{module}'" not in imported


def imported_by(done):
    """The modules that a command imported, if it ran with `VERBOSE`."""
    return set(re.findall(r"^import '([\w.]+)'", done.stderr, re.MULTILINE))


VERBOSE = {"PYTHONVERBOSE": "1"}
UNUSED = {"trigger_a", "executor_a", "notifier_a", "functions_a", "routes_a", "shorthand_a"}


def test_an_unused_outside_plugin_is_imported_only_to_validate_or_list_it(sandbox):
    for name in (*UNUSED, "unprefixed"):
        install(sandbox, name, "")
    told = {"on_end": [{"id": "console"}]}
    daily = [{"id": "schedule", "schedule_interval": "0 3 * * *"}]
    sandbox.write(chain("MAIN", "echo @GV(CHAIN_ID) me@host", triggers=daily, notifications=told))
    imported = imported_by(sandbox.force(env=VERBOSE))
    assert imported & {*UNUSED, "unprefixed"} == {"unprefixed"}
    for command in ("validate", "plugins"):
        assert imported_by(sandbox.run(command, env=VERBOSE)) >= UNUSED


def test_text_that_looks_like_a_call_imports_no_further_bundled_plugin(sandbox):
    sandbox.write(chain("MAIN", 'echo "@nothing(1)" > out.txt'))
    imported = imported_by(sandbox.force(env=VERBOSE))
    assert sandbox.read() == "@nothing(1)\n"
    plugins = {name.partition(".")[0] for name in imported if name.startswith("runner_")}
    assert plugins == {"runner_executor_shell", "runner_observer_otel"}  # no plan names an observer


GRAB_BAG = """
class Tick(Trigger):
    type = "tick"
    aliases = ("tock",)
    implied_by = ("ticks",)

class Brew(Executor):
    type = "brew"
    async def run(self, attempt):
        return Result()

class Whistle(Notifier):
    type = "whistle"
    async def send(self, notice): pass

@hookimpl
def runner_triggers(): return [Tick]
@hookimpl
def runner_executors(): return [Brew]
@hookimpl
def runner_notifiers(): return [Whistle]
@hookimpl
def runner_functions(): return [function("STEEP")(lambda: "steeped")]
"""


@pytest.mark.parametrize("name", ["trigger_other", "notifier_other"])
@pytest.mark.parametrize(
    "user",
    [
        chain("MAIN", "true", triggers=[{"id": "tick"}]),
        chain("MAIN", "true", triggers=[{"id": "tock"}]),
        chain("MAIN", "true", triggers=[{"id": "untyped"}]),
        chain("MAIN", process("P", "brew", {})),
        chain("MAIN", "true", notifications={"on_end": [{"id": "whistle"}]}),
        chain("MAIN", "test @STEEP() = steeped"),
    ],
    ids=["type", "alias", "implied", "executor", "notifier", "function"],
)
def test_a_plugin_may_provide_more_than_its_name_says(sandbox, name, user):
    install(sandbox, name, GRAB_BAG)
    sandbox.write(user, config={"triggers": [{"id": "untyped", "ticks": 1}]})
    sandbox.force()
    assert sandbox.statuses() == ["success"]


RIVAL = """
class Rival(Executor): type = "shell"
@hookimpl
def runner_executors(): return [Rival]
"""
CLASH = "two plugins provide the executor type 'shell'"


def test_a_clash_that_the_names_reveal_stops_a_plan_that_uses_the_type(sandbox):
    install(sandbox, "executor_shell", RIVAL)
    sandbox.write(chain("MAIN", "true"))
    assert CLASH in sandbox.force(code=2).stderr


def test_unused_plugins_that_clash_or_are_broken_show_only_when_checked(sandbox):
    install(sandbox, "executor_rival", RIVAL)
    install(sandbox, "trigger_broken", "import no_such_driver")
    sandbox.write(chain("MAIN", "true"))
    assert "plugin" not in sandbox.force().stderr
    for command in ("validate", "plugins"):
        done = sandbox.run(command, code=2)
        assert CLASH in done.stderr
        assert "no_such_driver" in done.stdout + done.stderr


def test_a_broken_observer_is_reported_at_start(sandbox):
    install(sandbox, "observer_broken", "import no_such_driver")
    sandbox.write(chain("MAIN", "true"))
    assert "observer_broken failed to load" in sandbox.start().log


OBSERVING = """
class Tracer(Observer):
    async def on_event(self, event):
        if isinstance(event, RunEvent) and event.status == "success":
            open("out.txt", "a").write("heard\\n")

@hookimpl
def runner_observers(): return [Tracer]
"""


def test_an_observer_needs_an_entry_point_whose_name_does_not_hide_it(sandbox):
    install(sandbox, "trigger_tick", GRAB_BAG + OBSERVING)
    sandbox.write(chain("MAIN", "true", triggers=[{"id": "tick"}]))
    advice = 'hides its runner_observers: add the entry point observer_tick = "trigger_tick"'
    assert advice in sandbox.run("validate").stderr
    sandbox.force()
    assert sandbox.lines() == []

    install(sandbox, "trigger_tick", GRAB_BAG + OBSERVING, "observer_tick")
    assert sandbox.json("validate") == []
    sandbox.force()
    assert sandbox.lines() == ["heard"]


@pytest.mark.parametrize("parameter", ["server", "listen"])
def test_a_trigger_says_which_parameter_holds_its_route_and_condition(sandbox, parameter):
    install(
        sandbox,
        "trigger_door",
        f"""
        class Door(Trigger):
            type = "door"
            {"" if parameter == "server" else f"route_parameter = {parameter!r}"}
            schema = schema.record({{{parameter!r}: schema.per_use(schema.mapping())}})
            async def on_request(self, request):
                return Reply(200, (await self.context.fire(request.values)).status)

        @hookimpl
        def runner_triggers(): return [Door]
        """,
    )

    def write(**route):
        sandbox.write_served(chain("a", "true", triggers=[{"id": "door", parameter: route}]))

    for mistake, key in (({"id": "wob"}, "id"), ({"id": "web", "when": {"$nope": 1}}, "when")):
        write(**mistake)
        (problem,) = sandbox.json("validate", code=2)
        assert problem["path"] == f"chains[a].triggers[door].{parameter}.{key}"
    write(id="web", when={"@GV(word)": {"$eq": "sesame"}})
    sandbox.start()
    assert [sandbox.post(f"/?word={word}")[1] for word in ("barley", "sesame")] == [
        "ignored",
        "accepted",
    ]


def test_the_kit_drives_a_trigger():
    plugin = runpy.run_path(EXAMPLE / "runner_trigger_disk_space.py")["DiskSpaceTrigger"]
    with pytest.raises(ValueError, match="percent"):
        TriggerBench(plugin, {"path": "."})

    async def drive():
        async with TriggerBench(plugin, {"path": ".", "percent": 0}).running() as bench:
            (firing,) = await bench.wait_for_firings(1)
        assert (list(firing.values), bench.state) == (["used"], {"full": True})

        bench = TriggerBench(ServerTrigger, {"server": {"id": "web"}})
        assert (await bench.request({"a": 1})).status == 200
        bench.refusing = True
        assert (await bench.request({"a": 2})).status == 429
        assert [firing.values for firing in bench.firings] == [{"a": 1, "REQUEST_BODY": '{"a": 1}'}]

    asyncio.run(drive())


def test_the_kit_drives_an_executor_and_a_notifier(caplog):
    tried = asyncio.run(
        try_executor(ShellExecutor, {"command": join(["printf %s ", outside("a; b")])})
    )
    assert (tried.result.code, tried.text()) == (0, "a; b")
    asyncio.run(try_notifier(ConsoleNotifier, {"mode": "error"}, chain="BACKUP"))
    assert "error: Chain BACKUP failed" in caplog.text
