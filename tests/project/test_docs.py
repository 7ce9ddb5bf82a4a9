"""The manual covers the product, and its examples load."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path
from unittest.mock import AsyncMock

import pytest

from runner.app.discovery import discover
from runner.cli.root import COMMANDS
from runner.expressions.secrets import Secrets
from runner.plan.load import Loader, LoadOptions
from runner.plan.registry import KINDS
from runner.plan.schema.config import config_schema
from runner.plan.schema.plan import CHAIN
from runner.plan.values.names import BUILT_IN
from runner.sdk import hooks
from runner.sdk.testing import try_executor

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def keys_of(schema):
    for key, child in schema.get("properties", {}).items():
        yield key
        yield from keys_of(child)
    if isinstance(schema.get("items"), dict):
        yield from keys_of(schema["items"])


def test_every_key_value_hook_and_command_is_in_the_manual():
    registry = discover()
    schemas = [
        config_schema({}),
        CHAIN,
        registry.shorthand("monitor").schema,
        *(one.schema for kind in KINDS for one in registry.all(kind)),
    ]
    names = {key for schema in schemas for key in keys_of(schema)}
    names |= BUILT_IN
    names |= {name for name in vars(hooks) if name.startswith("runner_")}
    names |= {f"runner {name}" for name in COMMANDS}
    assert sorted(name for name in names if name not in MANUAL) == []


@pytest.mark.parametrize(
    "page",
    [*PAGES, *sorted(ROOT.glob("examples/**/*.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else ()
        slugs = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
        assert not anchor or anchor in slugs, (target, anchor)


@pytest.mark.parametrize(
    "name", ["config", "plan", "http-triggers", "monitors", "alerts", "circuits"]
)
def test_whole_files_in_the_manual_load(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOOK_KEY", "sesame")
    (page,) = ROOT.glob(f"docs/reference/*/{name}.md")
    for block in blocks(page, "json"):
        is_plan = json.loads(block).keys() & {"chains", "monitors"}
        Path("plan.json" if is_plan else "config.json").write_text(block)
        assert Loader(LoadOptions(), discover(), Secrets()).project().warnings == ()


def test_the_code_on_the_plugin_page_runs():
    names = {}
    exec("\n".join(blocks(ROOT / "docs/reference/extending/plugins.md", "python")), names)
    asyncio.run(names["test_it_goes_on_counting_after_a_restart"]())
    assert names["reverse"](None, ["abc"]) == "cba"

    names["submit"], names["status"] = AsyncMock(return_value=7), AsyncMock()
    names["status"].side_effect = ["running", "done"]
    first = asyncio.run(try_executor(names["RemoteJob"], {}))
    second = asyncio.run(try_executor(names["RemoteJob"], {}, state=first.state))
    assert (first.parked.summary, second.parked) == ("waits for the job", None)
    names["submit"].assert_awaited_once()


def test_the_commands_for_stored_chains_run(sandbox):
    (script,) = blocks(ROOT / "docs/reference/operating/commands.md", "sh")
    path = f"{Path(sandbox.command).parent}:{os.environ['PATH']}"
    subprocess.run(
        ["sh", "-ec", script], cwd=sandbox.path, env=sandbox.environment({"PATH": path}), check=True
    )
    assert [one["id"] for one in sandbox.json("chains")] == ["backup"]
