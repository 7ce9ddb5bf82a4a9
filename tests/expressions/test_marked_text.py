"""String operations on text that holds outside data."""

import asyncio
import copy
import json
import pickle
import sqlite3
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.sdk import (
    Executor,
    Outside,
    Result,
    Text,
    authored,
    confined_path,
    encoding,
    join,
    pieces,
    schema,
)
from runner.sdk.testing import outside, try_executor

# Only outside data holds an x or a ß, so one in the author's text has lost its mark.
OWN, FOREIGN = st.text("ab /\n\t", max_size=4), st.text("xXßa /\n\t", max_size=4)
MARKED = (
    st.lists(OWN | FOREIGN.map(Outside), min_size=1, max_size=5)
    .map(join)
    .filter(lambda text: isinstance(text, Text))
)
ARGUMENT = OWN | MARKED
NUMBER = st.integers(-6, 12)
INDEX = st.none() | NUMBER
METHODS = {
    **dict.fromkeys(("strip", "lstrip", "rstrip"), (st.none() | ARGUMENT,)),
    **dict.fromkeys(("removeprefix", "removesuffix", "partition", "rpartition"), (ARGUMENT,)),
    **dict.fromkeys(("split", "rsplit"), (st.none() | ARGUMENT, NUMBER)),
    **dict.fromkeys(("lower", "upper", "casefold", "capitalize", "title", "swapcase"), ()),
    **dict.fromkeys(("center", "ljust", "rjust"), (NUMBER, st.sampled_from(["-", outside("x")]))),
    **dict.fromkeys(("zfill", "expandtabs"), (NUMBER,)),
    "splitlines": (st.booleans(),),
    "replace": (ARGUMENT, ARGUMENT, NUMBER),
    "translate": (st.just({ord("a"): "bb", ord(" "): None}),),
    "join": (st.lists(ARGUMENT, max_size=3),),
    "format": (),
    "format_map": (st.just({}),),
}
OPERATORS = {
    "index": (lambda text, at: text[at], NUMBER),
    "slice": (lambda text, key: text[key], st.builds(slice, INDEX, INDEX, INDEX)),
    "+": (lambda text, other: text + other, ARGUMENT | NUMBER),
    "+ on the right": (lambda text, other: other + text, ARGUMENT | NUMBER),
    "*": (lambda text, count: count * text * 2, NUMBER),
    "%": (lambda text, other: (text + "%s") % other, ARGUMENT),
    "% on the right": (lambda text, form: form % text, st.sampled_from(["a%sb", "%r", "%5s", ""])),
}


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    return str(value) if isinstance(value, str) else value


def assert_same_and_marked(operation, *arguments):
    try:
        expected = operation(*map(plain, arguments))
    except (TypeError, ValueError, IndexError) as error:
        with pytest.raises(type(error)):
            operation(*arguments)
        return
    result = operation(*arguments)
    assert result == expected
    for text in [result] if isinstance(result, str) else result:
        parts = text.pieces if isinstance(text, Text) else [text]
        assert "".join(part if isinstance(part, str) else part.text for part in parts) == text
        assert set("".join(part for part in parts if isinstance(part, str))).isdisjoint("xXßsS")


@pytest.mark.parametrize("name", METHODS)
@settings(max_examples=60)
@given(MARKED, st.data())
def test_a_method_gives_what_str_gives_and_loses_no_mark(name, text, data):
    arguments = map(data.draw, METHODS[name])
    assert_same_and_marked(lambda one, *rest: getattr(one, name)(*rest), text, *arguments)


@pytest.mark.parametrize("name", OPERATORS)
@given(MARKED, st.data())
def test_an_operator_gives_what_str_gives_and_loses_no_mark(name, text, data):
    operation, operand = OPERATORS[name]
    assert_same_and_marked(operation, text, data.draw(operand))


def test_every_method_that_gives_text_is_covered():
    others = {"count", "encode", "endswith", "find", "index", "maketrans", "rfind", "rindex"}
    names = {name for name in dir(str) if not name.startswith(("_", "is", "startswith"))}
    assert names - others == set(METHODS)


def test_the_authors_text_stays_the_authors_and_a_whole_value_keeps_its_type():
    url = join([" https://example.org/", outside("a b"), "/", outside(5), "/ "])
    assert encoding.url(url.strip().rstrip("/") + "/end") == "https://example.org/a%20b/5/end"
    assert pieces(url.split("/")[4]) == (Outside(5),)
    assert authored(url.split("/")[2].upper(), "the host") == "EXAMPLE.ORG"
    assert pieces(outside("a_b").replace("_", "/")) == (Outside("a/b"),)


def test_splitting_a_large_object_takes_time_in_proportion_to_it():
    parts = outside(dict.fromkeys(map(str, range(100_000)), 0)).split(",")
    assert (len(parts), pieces(parts[1])) == (100_000, (Outside('"1":0'),))


def test_a_string_class_with_its_own_addition_gets_its_turn():
    class Escaping(str):
        def __radd__(self, other):
            return "escaped"

    assert outside("<") + Escaping("b") == "escaped"


def test_the_standard_library_takes_marked_text(tmp_path):
    name = outside(" a.csv ").strip()
    (tmp_path / name).write_bytes(name.upper().encode())
    assert json.dumps({name: name}) == '{"a.csv": "a.csv"}'
    assert subprocess.check_output(["cat", name], cwd=tmp_path) == b"A.CSV"
    database = sqlite3.connect(":memory:")
    assert database.execute("SELECT ?", [name]).fetchone() == ("a.csv",)
    database.close()
    assert pieces(pickle.loads(pickle.dumps(name))) == pieces(copy.deepcopy(name)) == pieces(name)
    assert type(str(name)) is type(f"{name}") is str


def executor(use):
    class Using(Executor):
        type = "using"
        schema = schema.record({"name": schema.text()})

        async def run(self, attempt):
            return Result(data=use(attempt.parameters["name"]))

    return Using


@pytest.mark.parametrize(
    ("use", "value", "cause"),
    [
        (lambda name: confined_path(f"in/{name}"), "word", r"test_marked_text.py:\d+"),
        (lambda name: authored(str(name), "the host"), "word", r"test_marked_text.py:\d+"),
        (lambda name: encoding.url(f"http://a/{name}/" + name), "word", r"marked_text.py:\d+"),
        (lambda name: confined_path("/".join(["in", name])), "../up", "str.join"),
    ],
)
def test_the_test_kit_fails_a_plugin_that_loses_a_mark(use, value, cause):
    with pytest.raises(AssertionError, match=f"lost its mark in .*{cause}"):
        asyncio.run(try_executor(executor(use), {"name": outside(value)}))


def test_the_test_kit_lets_a_plugin_print_outside_data():
    def use(name):
        return [f"got {name}", encoding.url("http://a/" + name), encoding.body(name, None)[0]]

    tried = asyncio.run(try_executor(executor(use), {"name": outside("a b/c")}))
    assert tried.result.data == ["got a b/c", "http://a/a%20b%2Fc", b"a b/c"]
