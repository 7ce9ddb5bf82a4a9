"""Each example is imported, validated and forecast, as its user would."""

from collections import defaultdict
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "importing"
FIRST_TWO = {
    "crontab": {
        "df": ["2030-01-01T06:30:00+01:00", "2030-01-02T06:30:00+01:00"],
        "cat": ["2030-01-07T09:00:00+01:00", "2030-01-21T09:00:00+01:00"],
        "find": ["2030-01-02T00:00:00+01:00", "2030-01-03T00:00:00+01:00"],
        "echo-2": ["2030-01-01T09:00:00+09:00", "2030-01-02T09:00:00+09:00"],
    },
    "system-crontab": {
        "uptime": ["2030-01-01T01:17:00+01:00", "2030-01-01T02:17:00+01:00"],
        "du": ["2030-01-06T06:47:00+01:00", "2030-01-13T06:47:00+01:00"],
    },
    "cron.yaml": {
        "weekly-report": ["2030-01-07T12:00:00+01:00", "2030-01-14T12:00:00+01:00"],
        "close-month": ["2030-01-31T18:30:00+01:00", "2030-02-28T18:30:00+01:00"],
    },
    "tilloo-backup.json": {
        "Half-year-archive": ["2030-01-01T03:00:00+01:00", "2030-07-01T03:00:00+02:00"],
    },
    "ruok-jobs.json": {
        "shop": ["2030-01-01T01:00:00+01:00", "2030-01-01T01:05:00+01:00"],
        "search": ["2030-01-01T01:00:00+01:00", "2030-01-01T01:00:30+01:00"],
    },
}


@pytest.mark.parametrize("example", sorted(path.name for path in EXAMPLES.iterdir()))
def test_it_keeps_the_sources_timing(sandbox, example):
    report = sandbox.run("import", str(EXAMPLES / example), "--timezone", "Europe/Madrid").stdout
    assert "left out" not in report
    checked = sandbox.run("validate")
    assert "warning:" not in checked.stdout + checked.stderr
    span = "--from", "2030-01-01T00:00Z", "--to", "2031-01-01T00:00Z"
    found = defaultdict(list)
    for firing in sandbox.json("forecast", *span, "--limit", "2"):
        found[firing["chain"]].append(firing["at"])
    assert found == FIRST_TWO[example]
