"""Plugins from other packages."""

import asyncio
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


def install(sandbox, name, source):
    """Lay out a distribution as pip does, where the sandbox's runner finds it."""
    sandbox.write_file(f"site/{name}.py", "from runner.sdk import *\n" + textwrap.dedent(source))
    sandbox.write_file(
        f"site/{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
    )
    sandbox.write_file(f"site/{name}-1.dist-info/entry_points.txt", f"[runner]\n{name} = {name}\n")
    sandbox.env |= {"PYTHONPATH": str(sandbox.path / "site"), "PYTHONDONTWRITEBYTECODE": "1"}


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
        "aiohttp",
        "alembic",
        "icalendar",
        "jsonschema",
        "psycopg",
        "uvicorn",
    ):
        assert f"import '{module}'" not in imported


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
        assert [firing.values for firing in bench.firings] == [{"a": 1}]

    asyncio.run(drive())


def test_the_kit_drives_an_executor_and_a_notifier(caplog):
    tried = asyncio.run(
        try_executor(ShellExecutor, {"command": join(["printf %s ", outside("a; b")])})
    )
    assert (tried.result.code, tried.text()) == (0, "a; b")
    asyncio.run(try_notifier(ConsoleNotifier, {"mode": "error"}, chain="BACKUP"))
    assert "error: Chain BACKUP failed" in caplog.text
