"""The core spells out no plugin's type or parameter.

Importers write plans, so they may, as may the code that the SDK holds for plugins to share. The
starter files and the UI are not Python, and are not read.
"""

import ast
from pathlib import Path

import pytest

from runner.app.discovery import discover
from runner.plan.registry import KINDS
from runner.plan.schema.config import config_schema
from runner.plan.schema.plan import CHAIN, full_schema
from runner.sdk import Executor, Notifier, Trigger

CORE = Path(__file__).parents[2] / "runner"

# The core has its own use for these words: a URL's scheme, the store's dialect, a monitor's key.
HOMONYMS = {
    *("application_name", "console", "http", "iterable", "postgres", "postgresql", "python"),
    *("schedule", "server", "shell", "sqlite", "wait"),
}
EXEMPT = ("importers/", "sdk/helpers/", "sdk/polling.py")
EXCEPTIONS = {
    "admin/approvals.py": {"four_eyes"},  # a field of any executor's question
    "engine/questions.py": {"four_eyes"},
    "cli/commands/show.py": {"approval"},
    "plan/build/triggers.py": {"idempotency_key"},  # a server's key, which a route may override
    "plan/schema/listeners.py": {"slack"},  # a signature's scheme
    "servers/signatures.py": {"slack"},
    "engine/values/built_ins.py": {"command"},  # PROCESS_EXEC_COMMAND, for any executor with one
}


def keys_in(schema):
    yield from schema.get("properties", ())
    for child in (*schema.get("properties", {}).values(), schema.get("items")):
        if child:
            yield from keys_in(child)


@pytest.fixture(scope="module")
def plugin_names_in():
    registry = discover()
    plugins = [plugin for kind in KINDS for plugin in registry.all(kind)]
    types = {name for plugin in plugins for name in (plugin.type, *plugin.aliases)}
    bases = {"trigger": Trigger, "executor": Executor, "notifier": Notifier}
    common = {key for kind, base in bases.items() for key in keys_in(full_schema(kind, base))}
    parameters = {key for one in plugins for key in one.schema.get("properties", ())} - common
    # A single word such as `path` may be anything, so it counts only where its use is plain.
    compounds = {key for key in parameters if "_" in key or not key.islower()}
    telling = (types | compounds) - {*keys_in(CHAIN), *keys_in(config_schema({})), *HOMONYMS}

    def find(source):
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Constant(str(text)) if text in telling:
                    yield text
                case ast.Dict([ast.Constant("id"), *_], [ast.Constant(text), *_]) if text in types:
                    yield text
                case ast.Call(ast.Attribute(_, "find"), [_, ast.Constant(text)]) if text in types:
                    yield text
                case ast.Subscript(owner, ast.Constant(text)) | ast.Call(
                    ast.Attribute(owner, "get"), [ast.Constant(text), *_]
                ) if text in parameters and ast.unparse(owner).endswith("parameters"):
                    yield text

    return lambda source: set(find(source))


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ('kind == "webhook"', "webhook"),
        ('"schedule_interval" in trigger', "schedule_interval"),
        ('{"id": "shell"}', "shell"),
        ('registry.find("trigger", "schedule")', "schedule"),
        ('entry.parameters.get("server")', "server"),
        ('parameters["url"]', "url"),
    ],
)
def test_each_way_to_name_a_plugin_is_noticed(plugin_names_in, source, name):
    assert plugin_names_in(source) == {name}


def test_the_core_names_no_plugin_and_no_parameter_of_one(plugin_names_in):
    found = {
        name: names
        for path in CORE.rglob("*.py")
        if not (name := path.relative_to(CORE).as_posix()).startswith(EXEMPT)
        if (names := plugin_names_in(path.read_text()) - EXCEPTIONS.get(name, set()))
    }
    assert found == {}
