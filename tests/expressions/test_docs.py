import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/reference/plan/functions.md").read_text()
VALUES = {"a": "x", "list": ["p", "q"], "doc": {"k": 1}, "said": 'say "hi"', "name": "b.csv"}


def test_every_function_is_on_the_page(run):
    assert [name for name in run.functions if not re.search(rf"`@{name}[(`]", PAGE)] == []


def test_the_page_names_no_other_function(run):
    assert set(re.findall(r"`@([A-Z0-9]+)[(`]", PAGE)) <= {*run.functions, "NAME", "FOO"}


@pytest.mark.parametrize(("text", "expected"), re.findall(r"`([^`]+)` → `([^`]+)`", PAGE))
def test_example(run, text, expected):
    assert run(text, **VALUES) == expected


@pytest.mark.parametrize(
    ("token", "expected"),
    re.findall(r"`(\w+)` \(([^)]+)\)", PAGE.split("### Tokens")[1].split("\n#")[0]),
)
def test_date_token(run, token, expected):
    assert run(f"@GETDATE({token})") == expected
