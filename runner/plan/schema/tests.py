"""The JSON Schema of the files that `runner test` runs."""

from runner.sdk import schema as s

_NAMES = "A process of another chain is `CHAIN/PROCESS`."

_OUTCOME = {
    "result": s.anything("What it gives. Text is also its standard output."),
    "fail": s.text("It fails with this error.", minLength=1),
    "takes": s.duration("How long it runs, by the simulated clock."),
    "extras": s.mapping(description="Becomes `PROCESS_EXEC_<NAME>`."),
}


def _in_turn(keys: dict[str, s.Schema], description: str) -> s.Schema:
    """Describe one outcome, or a list of them for the attempts in turn."""
    one_or_more = s.record(keys, description, items=s.record(_OUTCOME), minItems=1)
    return s.either("object", "array", of=one_or_more)


_ITEM = _in_turn(_OUTCOME, "The outcome of one item.")
_MOCK = _in_turn(
    {**_OUTCOME, "each": s.array(_ITEM, "For the items in turn. The last repeats.", minItems=1)},
    "The outcome of the process. A list is for its attempts in turn, and the last repeats.",
)

_EXPECT = s.record(
    {
        "status": s.choice(("success", "failed", "refused"), "Default: success."),
        "reason": s.text("A part of why it failed or was refused."),
        "ran": s.array(s.text(), f"Processes that ran. {_NAMES}"),
        "not_ran": s.array(s.text(), f"Processes that did not run. {_NAMES}"),
        "attempts": s.mapping(s.integer(minimum=0), "How often each of these processes ran."),
        "exec": s.mapping(s.mapping(), "By process, parameters that an attempt of it was given."),
        "result": s.anything("The chain's `result`."),
        "notified": s.array(s.text(), "Events that were sent: `on_fail`, `PROCESS/on_retry`."),
        "not_notified": s.array(s.text(), "Events that were not sent."),
    },
)

TESTS = s.array(
    s.record(
        {
            "name": s.text(),
            "chain": s.identifier("The chain to run."),
            "for": s.text("The run's business date or time, at which the clock starts."),
            "set": s.mapping(description="Its parameters and values, as for `runner start --set`."),
            "input_values": s.array(description="The items for the chain's `input`."),
            "env": s.mapping(s.scalar(), "Variables for `@ENV` and `@SECRET`."),
            "mock": s.mapping(_MOCK, f"By process. {_NAMES}"),
            "expect": _EXPECT,
        },
        required=["chain"],
    ),
    minItems=1,
)
