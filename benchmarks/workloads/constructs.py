"""Loops, calls, pools, parameters and joins, each at two sizes."""

from functools import partial

from benchmarks import plans
from benchmarks.job import CONCURRENCY, step_script
from benchmarks.plans import RUNNER, Json
from benchmarks.trial import Trial
from benchmarks.workloads.growth import at_two_sizes, run_shape
from benchmarks.workloads.posting import seconds_until, warm_up

_ORDER = {
    "type": "object",
    "properties": {"n": {"type": "integer"}, "mail": {"format": "email"}},
    "required": ["n", "mail"],
}


def _orders(count: int) -> list[Json]:
    return [{"n": number, "mail": f"shop{number}@example.com"} for number in range(count)]


def for_each(size: int) -> list[Json]:
    """The last step reads the results of all the items."""
    each = plans.shell("each", step_script("@GV(item.n)"), for_each=_orders(size - 1))
    last = plans.shell("last", f"true @LENGTH(@RESULT(Peach)); {step_script(size - 1)}")
    return [plans.served("chain", [each, last])]


def calls(size: int) -> list[Json]:
    each = {"id": "each", "for_each": _orders(size), "call": "called", "with": {"one": "@GV(item)"}}
    called = {
        "id": "called",
        "parameters": {"one": _ORDER},
        "processes": [plans.shell(0, step_script("@GV(one.n)"))],
        "result": {"mail": "@GV(one.mail)"},
    }
    return [plans.served("chain", [each]), called]


def parameters(size: int) -> list[Json]:
    """Each item of a list parameter reads another parameter."""
    each = plans.shell(0, f"true @GV(day); {step_script('@GV(item.n)')}", for_each="@GV(orders)")
    declared = {
        "orders": {"type": "array", "items": _ORDER, "default": _orders(size)},
        "day": {"format": "date", "default": "2030-01-31"},
    }
    return [plans.served("chain", [each], parameters=declared)]


def _pooled_steps(trial: Trial, size: int) -> float:
    needs = [{"a": 1}, {"a": 2, "b": 1}, {"b": 3}]
    steps = [plans.step(tag, pools=needs[tag % 3], priority=tag % 5) for tag in range(size)]
    chains = [plans.step_chain(), plans.served("chain", steps)]
    plans.write_project(trial, chains, pools={"a": 8, "b": 6})
    trial.start([RUNNER])
    warm_up(trial)
    return seconds_until(trial, "/chain", range(size))


def _pooled_runs(trial: Trial, size: int) -> float:
    """Each run takes a shared pool, and a lock of its own."""
    chain = plans.step_chain(size) | {"pools": ["a", "order-@GV(n)"]}
    plans.write_project(trial, [chain], pools={"a": 4})
    trial.start([RUNNER])
    warm_up(trial)
    with trial.client(CONCURRENCY) as client:
        began = client.post("/step", range(size))
    return max(trial.marks.wait(range(size))) - began


def _repeat(trial: Trial, size: int) -> float:
    count = (
        f'read n < count; echo $((n + 1)) > count; {step_script("$n")}; test "$n" -ge {size - 1}'
    )
    (trial.folder / "count").write_text("0\n")
    chain = plans.served("chain", [plans.shell(0, count, repeat={"every": "1ms"})])
    return run_shape(lambda _: [chain], trial, size)


def _joined(name: str, chains: list[str], tag: int) -> Json:
    trigger = {"id": "all_of", "chains": chains, "poll": "100ms"}
    return {"id": name, "triggers": [trigger], "processes": [plans.step(tag)]}


def many_joins(size: int) -> list[Json]:
    """Each waits for the same two chains."""
    second = {"id": "second", "depends_chains": ["chain"], "processes": [plans.step("second")]}
    joins = [_joined(f"J{tag}", ["chain", "second"], tag) for tag in range(size)]
    return [plans.served("chain", [plans.step("first")]), second, *joins]


def wide_join(size: int) -> list[Json]:
    inputs = [
        {"id": f"I{tag}", "depends_chains": ["chain"], "processes": [plans.step(tag)]}
        for tag in range(size - 1)
    ]
    join = _joined("join", [one["id"] for one in inputs], size - 1)
    return [plans.served("chain", [plans.step("first")]), *inputs, join]


def _test(trial: Trial, size: int) -> float:
    """`runner test` of a `for_each` whose items each fail once."""
    each = plans.shell("each", "true", for_each=_orders(size), retries=1, retry_delay="10m")
    plans.write_project(trial, [{"id": "chain", "processes": [each]}])
    mock = {"Peach": {"each": [[{"fail": "busy"}, {"result": 1, "takes": "1m"}]]}}
    expect = {"attempts": {"Peach": 2 * size}}
    trial.write_json("chain.test.json", [{"chain": "chain", "mock": mock, "expect": expect}])
    return trial.spawn([RUNNER, "test"]).finish()


WORKLOADS = [
    at_two_sizes("for-each", "`for_each`", "an item", partial(run_shape, for_each)),
    at_two_sizes("call", "`for_each` with `call`", "an item", partial(run_shape, calls)),
    at_two_sizes("parameters", "List parameter", "an item", partial(run_shape, parameters)),
    at_two_sizes("pooled-steps", "Fan-out in two pools", "a step", _pooled_steps),
    at_two_sizes("pooled-runs", "Backlog in a pool", "a run", _pooled_runs),
    at_two_sizes("repeat", "`repeat`", "a round", _repeat, 200),
    at_two_sizes("joins", "Set of joins", "a join", partial(run_shape, many_joins), 100),
    at_two_sizes("wide-join", "Join", "an input", partial(run_shape, wide_join), 100),
    at_two_sizes("test", "`runner test`, `for_each`", "an item", _test, 200),
]
