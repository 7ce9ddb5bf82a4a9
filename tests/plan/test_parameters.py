"""Converting text to the type that a parameter declares."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.app.discovery import discover
from runner.plan.chain_parameters import read_parameters

LANGUAGE = discover().language
INTEGERS = {"type": "array", "items": {"type": "integer"}}


def parameter(schema):
    return read_parameters({"p": schema}, LANGUAGE)["p"]


@pytest.mark.parametrize(
    ("schema", "given", "wanted"),
    [
        ({}, "007", "007"),
        ({"type": ["integer", "string"]}, "1.10", "1.10"),
        ({"type": "integer"}, "-12", -12),
        ({"type": "integer"}, "9" * 30, int("9" * 30)),
        ({"minimum": 0}, "1.5", 1.5),
        ({"default": True}, "OFF", False),
        ({"enum": [1, "2", True]}, "2", "2"),
        ({"enum": [5, "x"]}, "5", 5),
        (INTEGERS, "7", [7]),
        (INTEGERS, ["7", "8"], [7, 8]),
        (INTEGERS, ' [7, "8"]', [7, 8]),
        ({"properties": {"n": {"type": "number"}}}, '{"n": "2", "m": "2"}', {"n": 2, "m": "2"}),
    ],
)
def test_text_becomes_the_declared_type(schema, given, wanted):
    assert json.dumps(parameter(schema).accept(given)) == json.dumps(wanted)


@pytest.mark.parametrize(
    ("schema", "given"),
    [
        ({"minimum": 1}, "0"),
        ({"minimum": 1}, "many"),
        ({"pattern": "^[a-z]+$"}, ["; rm"]),
        ({"pattern": r"^\d+$"}, "12\n"),
        ({"type": "integer"}, "1.5"),
        ({"type": "integer"}, ""),
        ({"type": "number"}, "1e999"),
        ({"type": "boolean"}, "maybe"),
        ({"type": "string"}, 1.10),
        ({"type": "array"}, "eu,us"),
        ({"type": "array"}, '["eu"'),
        ({"format": "date"}, "2030-02-30"),
        ({"format": "date"}, "\ud800"),
    ],
)
def test_what_does_not_fit_is_refused(schema, given):
    with pytest.raises(ValueError, match=r"\w"):
        parameter(schema).accept(given)


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4) | st.sampled_from(["1", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@given(st.sampled_from([{"enum": ["a", 1]}, {"items": {"enum": ["a", 1]}}, {}, INTEGERS]), _JSON)
def test_what_counts_as_the_author_s_holds_only_what_the_author_wrote(schema, value):
    declared = parameter(schema)
    try:
        accepted = declared.accept(value)
    except ValueError:
        return
    assert declared.accept(accepted) == accepted
    if declared.is_listed(accepted):
        leaves = accepted if isinstance(accepted, list) else [accepted]
        assert {json.dumps(leaf) for leaf in leaves} <= {'"a"', "1"}
