"""`Progress` judges only what an event can settle. It must agree with judging everything always."""

from datetime import UTC

from hypothesis import given, settings
from hypothesis import strategies as st

from runner.expressions.parser import Language
from runner.plan.build.chains import build_chain
from runner.rules.flow import Progress, Verdict
from support import chain, shell

FINAL = {"end", "error", "ignored"}
TESTS = {"$end": {"end"}, "$fail": {"error"}, "$ignored": {"ignored"}, "$finalized": FINAL}


def built(conditions):
    processes = [
        shell(str(n), "true", depends_process=one, chain_action_on_fail="continue")
        for n, one in enumerate(conditions)
    ]
    return build_chain(chain("C", *processes), Language(dict), UTC)


def conditions_on(count):
    names = st.integers(0, count - 1).map(str)
    leaves = st.builds(lambda test, name: {test: name}, st.sampled_from(list(TESTS)), names)
    leaves |= st.sampled_from([{"$true": "true"}, {"$true": "false"}])

    def joined(terms):
        return st.builds(
            lambda how, many: {how: many},
            st.sampled_from(["$and", "$or"]),
            st.lists(terms, min_size=1, max_size=3),
        )

    return st.none() | st.recursive(leaves, joined, max_leaves=6)


def by_the_book(condition, states):
    named = []

    def judge(node):
        ((key, operand),) = node.items()
        if key == "$true":
            return "run" if operand == "true" else "wait"
        if key in TESTS:
            named.append(states.get(operand))
            return "run" if named[-1] in TESTS[key] else "ignored" if named[-1] in FINAL else "wait"
        verdicts = [judge(term) for term in operand]
        order = ["ignored", "wait", "run"][:: 1 if key == "$and" else -1]
        return next(one for one in order if one in verdicts)

    verdict = judge(condition) if condition else "run"
    return "ignored" if verdict == "wait" and FINAL.issuperset(named) else verdict


def settle(progress):
    while wave := progress.decide(lambda _, comparison: comparison.left == "true"):
        for one, verdict in wave:
            if verdict is not Verdict.WAIT:
                progress.enter(one, "running" if verdict is Verdict.RUN else "ignored")


@settings(max_examples=300)
@given(st.tuples(st.none(), *map(conditions_on, range(1, 7))), st.randoms(use_true_random=False))
def test_agrees_with_judging_every_process_after_every_event(conditions, random):
    plan, expected = built(conditions), {}
    progress = Progress(plan)
    while True:
        settle(progress)
        for name, condition in enumerate(conditions):  # each names only earlier ones
            if (
                str(name) not in expected
                and (verdict := by_the_book(condition, expected)) != "wait"
            ):
                expected[str(name)] = "running" if verdict == "run" else verdict
        assert progress.states == expected
        if not (running := [name for name, state in expected.items() if state == "running"]):
            break
        name, state = random.choice(running), random.choice(["end", "error"])
        expected[name] = state
        progress.enter(plan.processes[name], state)
    assert len(expected) == len(conditions)


def test_a_fan_in_is_judged_twice_however_wide_it_is():
    plan = built([None] * 2000 + [[str(n) for n in range(2000)]])
    progress, judged = Progress(plan), 0
    for one, _ in progress.decide(None):
        progress.enter(one, "running")
    for number in range(2000):
        judged += len(progress.decide(None))
        progress.enter(plan.processes[str(number)], "end")
    assert (judged, progress.decide(None)) == (1, [(plan.processes["2000"], Verdict.RUN)])
