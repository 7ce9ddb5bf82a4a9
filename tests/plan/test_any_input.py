"""No file gives anything but a project or a report."""

import contextlib
import copy
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.app.discovery import discover
from runner.expressions.secrets import Secrets
from runner.plan.load import Loader, LoadOptions
from runner.plan.problems import PlanError, Problems
from runner.plan.source.reading import parse_source

TEXTS = [
    "",
    "A",
    "P",
    "shell",
    "@GV(",
    "@GV(x)",
    "@SECRET(NO)",
    "1s",
    "* * * * *",
    "$and",
    "id",
    "\0",
    "\ud800",
    "9" * 400,
]
JSON = st.recursive(
    st.sampled_from([None, True, False, 0, -1, 1.5, 10**30, 1e308, *TEXTS]) | st.text(max_size=5),
    lambda values: (
        st.lists(values, max_size=2) | st.dictionaries(st.sampled_from(TEXTS), values, max_size=2)
    ),
    max_leaves=4,
)
NOTIFY = {"on_end": [{"id": "say", "message": "@GV(a)"}]}
SOUND = {
    "config": {
        "general": {
            "timezone": "UTC",
            "retention": "1d",
            "max_parallel_processes": 4,
            "servers": [
                {
                    "id": "web",
                    "port": 1,
                    "endpoint": "/",
                    "limit_req": "1mb",
                    "users": [{"user": "u", "password": "p"}],
                    "hmac": {"secret": "s"},
                }
            ],
            "api": {"port": 2, "tokens": [{"token": "t" * 32}]},
        },
        "executors": [{"id": "sh", "type": "shell", "args": ["x"]}],
        "notifiers": [{"id": "say", "type": "console"}],
        "triggers": [{"id": "clock", "schedule_interval": "* * * * *"}],
        "global_values": [{"g": {"a": {"format": "text", "value": ["x"], "delimiter": ","}}}],
        "circuits": [{"id": "c", "check_delay": 1, "notifiers": ["say", {"id": "say"}]}],
        "defaults": {
            "chain": {"notifications": NOTIFY, "alerts": {"overdue": "1h"}, "max_queued_runs": 5},
            "process": {
                "timeout": {"delay": "1s"},
                "retries": 1,
                "retry_delay": 5,
                "output": [{"file_name": "f", "write": ["x"], "maxsize": "1kb"}],
            },
            "monitor": {"timeout": "1s", "spread": "5s", "headers": {"a": "b"}},
            "circuit": {"max_time": 5},
        },
    },
    "plan": {
        "chains": [
            {
                "id": "A",
                "namespace": "n",
                "priority": 1,
                "timezone": "UTC",
                "custom_values": {"a": "@GV(g_a)"},
                "triggers": [
                    {
                        "id": "clock",
                        "start_date": "2020-01-01",
                        "catch_up": "all",
                        "calendars": {"allow": []},
                    },
                    {
                        "id": "server",
                        "server": {"id": "web", "path": "/x", "response": {"status": 201}},
                        "when": {"a": {"$in": [1]}},
                    },
                    {"id": "file-watcher", "file_name": "in/*.csv", "condition": "add"},
                ],
                "defaults_processes": {"chain_action_on_fail": {"action": "retry"}},
                "processes": [
                    {
                        "id": "P",
                        "circuit": "c",
                        "exec": {"id": "sh", "command": "x"},
                        "output_iterable": "X",
                        "output_filter": {"a": 1},
                        "output_order": ["a desc"],
                    },
                    {
                        "id": "Q",
                        "exec": {"id": "http", "url": "http://localhost/"},
                        "depends_process": {"$or": [{"$end": "P"}, {"a": {"$match": "b"}}]},
                        "output_share": [{"key": "k", "name": "n", "value": "v"}],
                        "notifications": NOTIFY,
                    },
                ],
            },
            {
                "id": "B",
                "iterable": "serie",
                "input": [{"a": "b"}],
                "depends_chains": [{"chain_id": "A", "process_id": "P"}],
                "processes": [{"id": "W", "exec": {"id": "wait"}}],
            },
        ],
        "monitors": [
            {
                "id": "M",
                "endpoint": "http://localhost/",
                "method": "get",
                "schedule": "@hourly",
                "headers": {},
                "alert": [{"endpoint": "http://localhost/"}],
            }
        ],
    },
}


def paths_in(node, path=()):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from paths_in(child, (*path, key))


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder, registry = tmp_path_factory.mktemp("any"), discover()

    def load(documents):
        for name, document in documents.items():
            Path(folder, f"{name}.json").write_text(json.dumps(document))
        return Loader(LoadOptions(str(folder / "config.json")), registry, Secrets()).project()

    return load


def test_the_sound_project_loads(load):
    project = load(SOUND)
    assert (list(project.chains), project.warnings) == (["A", "B", "M"], ())


@settings(max_examples=1500)
@given(st.sampled_from(list(paths_in(SOUND))), JSON, st.booleans())
def test_any_value_anywhere_loads_or_is_reported(load, path, value, removes):
    node = documents = copy.deepcopy(SOUND)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    if removes and len(path) > 1:
        del node[path[-1]]
    problems = []
    try:
        load(documents)
    except PlanError as error:
        problems = error.problems
    assert not [problem for problem in problems if "plugin raised" in problem.message]


@given(
    st.lists(
        st.sampled_from([*'{}[]",:/*\\\n ', "//", "/*", "*/", '"a"', "1", "é"]), max_size=20
    ).map("".join)
)
def test_any_text_parses_or_is_reported(text):
    problems = Problems()
    source = parse_source("plan.json", text, problems)
    assert source is not None or problems.error_count == 1
    with contextlib.suppress(ValueError):
        plain = json.loads(text)
        assert source.data == plain
