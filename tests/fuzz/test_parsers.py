"""No input makes a parser crash, hang or fill the memory.

A short seeded run is part of every test run. `make fuzz` runs long, on fresh seeds.
"""

import multiprocessing
import os
import secrets
from concurrent.futures import ProcessPoolExecutor

import pytest

from support.fuzzing import outcome_of
from support.parsers import TARGETS, fuzz_target

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
"""Of CPU time, for all the parsers together."""


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input_is_read_or_refused(name, tmp_path):
    seed = os.environ.get("FUZZ_SEED") or (secrets.token_hex(4) if SECONDS else "seeded")
    tried, faults = in_a_process(name, seed)
    print(f"{name}: {tried} inputs from FUZZ_SEED={seed}")
    report = []
    for number, (fault, data) in enumerate(faults.items()):
        (file := tmp_path / f"input-{number}").write_bytes(data)
        report.append(f"{fault}: {data[:200]!r}, whole in {file}")
    assert not report, "\n".join(report)


def in_a_process(name, seed):
    extent = {"seconds": SECONDS / len(TARGETS)} if SECONDS else {"count": 300}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(fuzz_target, name, seed, **extent).result()


@pytest.mark.parametrize("name", TARGETS)
def test_the_samples_reach_past_the_parser(name):
    assert "" in {outcome_of(TARGETS[name], sample) for sample in TARGETS[name].samples}
