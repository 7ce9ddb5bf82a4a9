"""What a Python step costs, from one step of a series to the next."""

import statistics
import sys

from benchmarks import plans
from benchmarks.contenders import Contender
from benchmarks.figures import Ahead, Figure, Readings, Workload
from benchmarks.trial import Trial
from benchmarks.workloads.posting import seconds_until

_LIBRARIES = ["sqlalchemy", "aiohttp"]


def _start(trial: Trial, imports: list[str], **chains: list[plans.Json]) -> None:
    source = "".join(f"import {name}\n" for name in imports) + "from benchmarks.steps import mark\n"
    (trial.folder / "job.py").write_text(source)
    plans.write_project(
        trial, [plans.served(name, plans.in_series(steps)) for name, steps in chains.items()]
    )
    trial.start([plans.RUNNER])


def _step_cost(trial: Trial, chain: str, tags: range) -> float:
    """The first step, which may have to start an interpreter, only starts the clock."""
    seconds_until(trial, f"/{chain}", tags)
    times = trial.marks.wait(tags)
    return 1000 * (times[-1] - times[0]) / (len(tags) - 1)


def plain(_: Contender, trial: Trial) -> Readings:
    tags = range(trial.scaled(200))
    _start(trial, [], chain=[plans.python(tag, "job:mark") for tag in tags])
    cost = _step_cost(trial, "chain", tags)
    starts = [trial.spawn([sys.executable, "-c", "pass"]).finish() for _ in range(trial.scaled(20))]
    figure = Figure("A Python step that does nothing, ms", Ahead(4), reference="`python -c pass`")
    yield figure, cost, 1000 * statistics.median(starts)


def preload(_: Contender, trial: Trial) -> Readings:
    warm, cold = range(trial.scaled(50)), range(-trial.scaled(4), 0)
    _start(
        trial,
        _LIBRARIES,
        warm=[plans.python(tag, "job:mark", preload=_LIBRARIES) for tag in warm],
        cold=[plans.python(tag, "job:mark") for tag in cold],
    )
    label = "One that imports SQLAlchemy and aiohttp, with `preload`, ms"
    figure = Figure(label, Ahead(20), reference="without it")
    yield figure, _step_cost(trial, "warm", warm), _step_cost(trial, "cold", cold)


WORKLOADS = [Workload("python", plain), Workload("preload", preload)]
