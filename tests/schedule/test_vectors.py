"""Answers recorded from Debian cron, Quartz, cron-parser, cronsim and cronexpr."""

import json
import math
from datetime import UTC
from itertools import islice
from pathlib import Path

import pytest

from runner.sdk import ParameterError, iso, parse_instant, parse_zone
from runner_trigger_schedule import ScheduleTrigger

LINES = Path(__file__).with_name("cron-vectors.jsonl").read_text().splitlines()
VECTORS = [json.loads(line) for line in LINES]


@pytest.mark.parametrize(
    "vector", [one for one in VECTORS if "next" in one], ids=lambda v: f"{v['expr']} {v['tz']}"
)
def test_next_instants(vector):
    zone = parse_zone(vector["tz"])
    parameters = {"schedule_interval": vector["expr"], "cron_dialect": vector.get("dialect")}
    after = math.nextafter(parse_instant(vector["after"], zone), math.inf)
    found = ScheduleTrigger(parameters, zone).occurrences(after, math.inf)
    assert [iso(instant, zone) for instant in islice(found, 3)] == vector["next"]


@pytest.mark.parametrize("expression", [one["expr"] for one in VECTORS if "error" in one])
def test_refused_at_load(expression):
    with pytest.raises(ParameterError) as caught:
        ScheduleTrigger({"schedule_interval": expression}, UTC)
    assert caught.value.keys == ("schedule_interval",)
