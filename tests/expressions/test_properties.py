"""Rules that hold for any input: the parser, numbers, conditions and masking."""

import contextlib
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.expressions.conditions import OPERATORS, holds, parse_condition
from runner.expressions.parser import Language
from runner.expressions.secrets import MAX_OUTSIDE_SECRETS, Secrets
from runner.expressions.values import ExpressionError, show

FRAGMENTS = [
    "@GV(",
    "@CONCAT(",
    "@IF(",
    "@no(",
    "@",
    "(",
    ")",
    ",",
    " ",
    "'",
    "\\",
    "a",
    "1.",
    "\n",
]
SOURCES = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=20).map("".join)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


@settings(max_examples=500)
@given(SOURCES)
def test_any_text_gives_a_result_or_an_expression_error(run, source):
    with contextlib.suppress(ExpressionError):
        result = run(source, a="x")
        assert isinstance(result, str)
        assert re.search(r"@(GV|CONCAT|IF)\(", source) or result == source


@settings(max_examples=300)
@given(st.data())
def test_any_arguments_give_a_result_or_an_expression_error(run, data):
    name = data.draw(st.sampled_from(sorted(run.functions)))
    count = data.draw(st.sampled_from(list(filter(run.functions[name].accepts, range(8)))))
    values = {f"v{at}": data.draw(SCALARS | JSON) for at in range(count)}
    with contextlib.suppress(ExpressionError):
        assert isinstance(run(f"@{name}({','.join(f'@GV({v})' for v in values)})", **values), str)


@pytest.mark.parametrize("unit", [*FRAGMENTS, "a'", "\\'", "@GV(a)", "x='@GV(a)' ", "@aaaa", "'@a"])
def test_parsing_takes_a_bounded_number_of_steps_per_character(run, unit):
    """Calls are counted. The long text is for the regular expressions, where none are made."""
    steps = 0

    def count(*_):
        nonlocal steps
        steps += 1

    def parse(repeats):
        with contextlib.suppress(ExpressionError):
            Language(lambda: run.functions).compile("@GV(a) " + unit * repeats)

    sys.setprofile(count)
    try:
        parse(2000)
    finally:
        sys.setprofile(None)
    assert steps < 50 * 2000 * len(unit)
    parse(100_000 // len(unit))


def test_deep_nesting_is_refused(run):
    assert run("@UPPER(" * 64 + "a" + ")" * 64) == "A"
    with pytest.raises(ExpressionError, match="nested more than 64"):
        run("@UPPER(" * 5000 + "a" + ")" * 5000)


@given(st.text())
def test_outside_text_is_never_evaluated_or_unquoted(run, text):
    value = f"'@ENV(PATH){text}'"
    assert run("<@CONCAT(@GV(x))>", x=value) == f"<{value}>"


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_prints_as_in_javascript(number):
    printed = show(number)
    assert float(printed) == number
    assert re.fullmatch(r"-?(0|[1-9]\d*)(\.\d*[1-9])?(e[+-][1-9]\d*)?", printed)
    assert ("e" in printed) == (number != 0 and not 1e-6 <= abs(number) < 1e21)


def judge(run, written, **outside):
    run.outside = outside
    return holds(parse_condition(written, run.language), run)


NUMBERS = st.integers(-(10**30), 10**30) | st.floats(-1e9, 1e9)


@given(NUMBERS, NUMBERS)
def test_conditions_and_functions_compare_numbers_as_numbers(run, left, right):
    expected = {"eq": left == right, "ne": left != right, "gt": left > right}
    expected |= {"gte": left >= right, "lt": left < right, "lte": left <= right}
    for name, truth in expected.items():
        assert judge(run, {"@GV(x)": {f"${name}": right}}, x=str(left)) == truth
        assert run(f"@{name}(@GV(x),'{right}')", x=left) == show(truth)
    assert judge(run, {"@GV(x)": {"$in": [str(right)]}}, x=left) == (left == right)
    assert judge(run, {"@GV(x)": {"$nin": [right]}}, x=left) == (left != right)


KEYS = st.sampled_from([*OPERATORS, "$and", "$or", "$true", "$false", "$end", "@GV(x)", "a"])


@given(
    st.recursive(
        SCALARS | SOURCES,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    )
)
def test_any_condition_gives_a_verdict_or_an_expression_error(run, written):
    with contextlib.suppress(ExpressionError):
        assert judge(run, written, x="1") in (True, False)


def test_a_pattern_guard_lets_no_newline_or_other_script_through(run):
    guard = {"@GV(x)": {"$match": r"^[\w-]+$"}}
    verdicts = [judge(run, guard, x=text) for text in ("a-1", "a\nb", "é", "٣")]
    assert verdicts == [True, False, False, False]


@settings(max_examples=500)
@given(
    st.lists(st.text("ab", min_size=4, max_size=7), min_size=1, max_size=3),
    st.lists(st.text("ab ", max_size=9).map(str.encode), max_size=8),
)
def test_any_chunking_masks_the_same(known, chunks):
    secrets = Secrets()
    for secret in known:
        secrets.add(secret)
    shown, withheld = b"", b""
    for chunk in chunks:
        masked, withheld = secrets.mask_stream(withheld + chunk)
        shown += masked
    shown += secrets.mask_bytes(withheld)
    assert shown == secrets.mask_bytes(b"".join(chunks))
    assert not any(secret.encode() in shown for secret in known)


def test_overlapping_secrets_show_no_part_of_either():
    secrets = Secrets()
    secrets.add("user-abcd"), secrets.add("abcd-password")
    assert secrets.mask("<user-abcd-password>") == "<***>"


def test_secrets_from_outside_are_bounded_and_never_displace_the_authors():
    secrets = Secrets()
    secrets.add("the author's")
    for number in range(MAX_OUTSIDE_SECRETS + 1):
        secrets.add(f"token-{number:04}", from_outside=True)
    assert secrets.mask("the author's token-0000 token-0001") == "*** token-0000 ***"
