"""Mistakes with `run`, `call`, `for_each`, `repeat`, `finally` and `pools` are found at load."""

import re
from pathlib import Path

import pytest

from runner.app.discovery import discover
from runner.expressions.secrets import Secrets
from runner.plan.load import Loader, LoadOptions
from runner.plan.problems import PlanError

PLAN = """\
chains:
  - id: OTHER
    parameters: {{n: {{type: integer}}}}
    processes: [{{id: P, run: "true", {in_other}}}]
  - id: MAIN
    {in_chain}
    processes:
      - {{id: FIRST, run: "true"}}
      - {{id: SECOND, {in_process}}}
  - {{id: OFF, disable: true, processes: [{{id: P, run: "true"}}]}}
"""
CALL = "call: OTHER, with: {n: 1}"


@pytest.fixture
def problems(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.yaml").write_text("pools: {db: 2, gpu: 1, warehouse: 4}")

    def load(text=None, in_process='run: "true"', in_chain="", in_other=""):
        text = text or PLAN.format(in_process=in_process, in_chain=in_chain, in_other=in_other)
        Path("plan.yaml").write_text(text)
        try:
            found = Loader(LoadOptions(), discover(), Secrets()).project().warnings
        except PlanError as error:
            found = error.problems
        return "\n".join(map(str, found))

    return load


@pytest.mark.parametrize(
    ("written", "kind", "message"),
    [
        ("name: x", "error", "one of run, exec and call, and this has none"),
        (f"run: ls, {CALL}", "error", "not run and call"),
        ("run: 'eval @RESULT(FIRST)'", "error", "processes[SECOND].run: "),
        ("run: 'echo @RESULT(FRIST.a)'", "error", "did you mean 'FIRST'?"),
        ("run: 'echo @RESULT(SECOND)'", "error", "has no @RESULT before it has run"),
        ("call: OHTER", "error", "did you mean 'OTHER'?"),
        ("call: 'OFF'", "error", "OFF is disabled"),
        ("call: MAIN", "error", "cannot start itself, as in MAIN -> MAIN"),
        ("call: OTHER", "error", '"n" is missing'),
        ("call: OTHER, with: {n: 1, m: 2}", "error", "unknown parameter 'm'"),
        ("call: OTHER, with: {n: one}", "error", "with.n: "),
        ("run: ls, with: {n: 1}", "error", "this needs call"),
        ("run: ls, max_parallel: 3", "error", "this needs for_each"),
        ("run: ls, for_each: 'a, b'", "error", "write a list"),
        ("run: ls, repeat: {until: {$end: FIRST}}", "error", "repeat.until: unknown condition"),
        ("run: ls, repeat: {every: 30}", "warning", "a bare number is milliseconds"),
        ("run: ls, repeat: {until: ready}", "error", "this reads no value"),
        ("run: ls, repeat: {every: 0}", "error", "without a pause"),
        ("run: ls, repeat: {}, retries: 2", "warning", "repeat already tries again"),
        ("run: ls, priority: 2", "warning", "only orders a queue"),
        (
            f"{CALL}, output_share: [{{key: a, name: b, value: '@RESULT(SECOND)'}}]",
            "error",
            "give it",
        ),
        ("run: ls, pools: [warehose]", "error", "did you mean 'warehouse'?"),
        ("run: ls, pools: {db: 3}", "error", "never fits"),
        ("run: ls, queue: 'db-@GV(CHAIN_ID)'", "error", 'write it in "pools"'),
        ("run: ls, timeout: {delay: 1s, action: eror}", "error", "use error, or end"),
        ("run: ls, chain_action_on_fail: contnue", "error", "use abort, continue or retry"),
        ("run: ls, depends_process: {$finalized: FIRST}", "warning", 'to the chain\'s "finally"'),
        ("run: ls, depends_process: {$fail: FIRST}", "warning", 'to the chain\'s "finally"'),
    ],
)
def test_a_mistake_in_a_process_gets_its_line_and_its_fix(problems, written, kind, message):
    found = problems(in_process=written)
    assert found.startswith(f"plan.yaml:9: {kind}: "), found
    assert message in found


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("depends_chains: {$and: [OTHER, 'OFF']}", "write a list of chains"),
        ("finally: [{id: FIRST, run: ls}]", "another process has this id"),
        ("finally: [{id: F, exec: {id: shel}}]", "finally[F].exec.id: unknown executor"),
        ("result: '@RESULT(THIRD)'", "unknown process 'THIRD'"),
        ("custom_values: {a: '@RESULT(FIRST)'}", "write it in the process"),
        ("retries: 2", "only for a process with chain_action_on_fail: retry"),
    ],
)
def test_so_does_one_in_a_chain(problems, written, message):
    found = problems(in_chain=written)
    assert found.startswith("plan.yaml:6: "), found
    assert message in found


def test_a_process_cannot_need_more_of_a_pool_than_its_chain_lends_it(problems):
    found = problems(in_chain="pools: db", in_process="run: ls, pools: {db: 2}")
    assert "holds 1 of pool db and lends it to its processes and child runs, which need 2" in found


def test_nothing_before_finally_can_wait_for_it(problems):
    found = problems(in_process="run: 'echo @RESULT(F)'", in_chain="finally: [{id: F, run: ls}]")
    assert "F is in finally, which runs later" in found


def test_pools_that_are_taken_in_opposite_orders_get_a_warning(problems):
    plan = """\
    chains:
      - {id: A, pools: db, processes: [{id: P, run: ls, pools: gpu}]}
      - {id: B, processes: [{id: P, call: C, pools: %s}]}
      - {id: C, processes: [{id: P, run: ls, pools: db}]}
    """
    assert problems(plan % "[gpu, db]") == ""
    found = problems(plan % "gpu")
    assert "A holds pool db while it waits for pool gpu" in found
    assert "B holds pool gpu while it waits for pool db" in found


def test_the_examples_in_the_manual_load(problems):
    page = (Path(__file__).parents[2] / "docs/reference/plan/workflows.md").read_text()
    plans = re.findall(r"^```yaml\n(chains:.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert {problems(plan) for plan in plans} == {""}


def test_a_chain_needs_processes(problems):
    for written in ("{id: A}", "{id: A, processes: []}"):
        assert 'a chain needs "processes"' in problems(f"chains: [{written}]")


def test_only_its_own_deadline_makes_a_heartbeat_of_a_chain(problems):
    assert problems('chains: [{id: A, alerts: {finish_by: "00:00"}}]') == ""
    Path("config.yaml").write_text('defaults: {chain: {alerts: {finish_by: "07:00"}}}')
    assert 'a chain needs "processes"' in problems("chains: [{id: A}]")
