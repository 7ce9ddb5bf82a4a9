"""Work at two sizes ten times apart, to show what grows faster than its job."""

import time
from collections.abc import Callable
from functools import partial

from benchmarks import plans
from benchmarks.contenders import Contender
from benchmarks.figures import Figure, Readings, Under, Within, Workload
from benchmarks.job import step_script
from benchmarks.plans import RUNNER, Json
from benchmarks.trial import Trial, new_trial
from benchmarks.workloads.posting import seconds_until, warm_up
from benchmarks.workloads.schedules import distant_schedules

FLAT = Under(1.25)
"""For a ratio that should be 1, with room for noise."""

Cost = Callable[[Trial, int], float]
Shape = Callable[[int], list[Json]]
"""The chains by which `POST /chain` runs so many steps."""

_EXPRESSIONS = (
    "@UPPER(@CONCAT(@GV(CHAIN_ID), -, @GV(PROCESS_ID))) @RUNDATE(YYYYMMDD) @LENGTH(@GV(RUN_ID))"
    " @IFNULL(@GV(absent), @LOWER(@TRIM(' NONE '))) @PATHJOIN(inbox, @GV(n))"
    " @HASH(@GV(KEPT_VALUE), sha256)"
)


def at_two_sizes(name: str, label: str, unit: str, cost: Cost, usual: int = 1000) -> Workload:
    """`cost` gives the seconds for the whole size."""

    def measure(_: Contender, outer: Trial) -> Readings:
        each = []
        for size in (outer.scaled(usual), 10 * outer.scaled(usual)):
            with new_trial(outer.scale) as trial:
                each.append(1000 * cost(trial, size) / size)
        figure = Figure(
            f"{label} of {size:,}, ms {unit}", Within(FLAT.limit), reference=f"of {size // 10:,}"
        )
        yield figure, each[1], each[0]

    return Workload(name, measure)


def run_shape(shape: Shape, trial: Trial, size: int) -> float:
    plans.write_project(trial, [plans.step_chain(), *shape(size)])
    trial.start([RUNNER])
    warm_up(trial)
    return seconds_until(trial, "/chain", range(size))


def serial(size: int) -> list[Json]:
    return [plans.served("chain", plans.in_series(map(plans.step, range(size))))]


def fan_in(size: int) -> list[Json]:
    first = [plans.step(tag) for tag in range(size - 1)]
    last = plans.step(size - 1, depends_process=[process["id"] for process in first])
    return [plans.served("chain", [*first, last])]


def _expressions(size: int) -> list[Json]:
    share = [{"key": "KEPT", "name": "VALUE", "value": "@CONCAT(@GV(PROCESS_ID), @GV(n))"}]
    processes = (
        plans.shell(tag, f"true {_EXPRESSIONS}; {step_script(tag)}", output_share=share)
        for tag in range(size)
    )
    return [plans.served("chain", plans.in_series(processes))]


def iterable(mode: str, size: int) -> list[Json]:
    items = {
        "id": "items",
        "exec": {"id": "iterable", "objects": [{"tag": tag} for tag in range(size)]},
        "output_iterable": "PROCESS_EXEC_DATA_OUTPUT",
    }
    each = {
        "id": "each",
        "iterable": mode,
        "depends_chains": [{"chain_id": "chain", "process_id": "items"}],
        "input": [{"tag": "tag"}],
        "processes": [plans.shell(0, step_script("@GV(tag)"))],
    }
    return [plans.served("chain", [items]), each]


def _validate(trial: Trial, size: int) -> float:
    plans.write_project(trial, plans.scheduled(distant_schedules(size)))
    return trial.spawn([RUNNER, "validate"]).finish()


def _reload(trial: Trial, size: int) -> float:
    """From saving the plan with one chain more until that chain has run."""
    chains = plans.scheduled(distant_schedules(size))
    plans.write_project(trial, chains)
    daemon = trial.start([RUNNER])
    trial.write_json("draft.json", {"chains": [*chains, plans.step_chain()]})
    began = time.time()
    (trial.folder / "draft.json").replace(trial.folder / "plan.json")
    daemon.wait_for_log("reloaded:")
    seconds_until(trial, "/step", ["first"])
    return trial.marks.arrived["first"] - began


WORKLOADS = [
    at_two_sizes("long-chain", "Serial chain", "a step", partial(run_shape, serial)),
    at_two_sizes("fan-in", "Fan-in", "a step", partial(run_shape, fan_in)),
    at_two_sizes(
        "serie", "Serie iterable", "an item", partial(run_shape, partial(iterable, "serie"))
    ),
    at_two_sizes(
        "parallel",
        "Parallel iterable",
        "an item",
        partial(run_shape, partial(iterable, "parallel")),
    ),
    at_two_sizes(
        "expressions", "Expression-heavy chain", "a step", partial(run_shape, _expressions)
    ),
    at_two_sizes("validate", "`validate`, plan", "a chain", _validate),
    at_two_sizes("reload", "Reload, plan", "a chain", _reload),
]
