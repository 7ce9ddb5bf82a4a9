"""Where a missing value is an error, and where it is empty."""

import pytest

from runner.expressions.conditions import holds, parse_condition
from runner.expressions.template import evaluate_strictly
from runner.expressions.values import ExpressionError


def strictly(run, text, **outside):
    run.outside = outside
    return evaluate_strictly(run.language.compile(text), run)


@pytest.mark.parametrize(
    "text",
    [
        "rm -rf /data/@GV(gone)/",
        "@GVQ(gone)",
        "@UPPER(@CONCAT(a, @GVESCAPE(gone)))",
        "@SUBSTR(abc, @GV(gone))",
        "@IF(true, @GV(gone), b)",
        "@IF(@GV(unset), a, @GV(gone))",
        "@IFNULL(@GV(unset), a) @GV(gone)",
    ],
)
def test_a_missing_value_is_named(run, text):
    with pytest.raises(ExpressionError, match="the value 'gone' is missing"):
        strictly(run, text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@IFNULL(@GV(gone), none)", "none"),
        ("@IFNULL(@TRIM(@ENV(GONE)), '', @CONCAT(--x=, @ENV(GONE)))", ""),
        ("@IF(@GV(gone), a, b)", "b"),
        ("@IF(false, @GV(gone), b)", "b"),
        ("@IF(true, a, @GV(gone))", "a"),
        ("@EQ(@GV(gone), '')", "true"),
        ("[@GV(null)@GV(empty)@ENV(EMPTY)]", "[]"),
    ],
)
def test_it_is_empty_where_the_author_allows_for_that(run, monkeypatch, text, expected):
    monkeypatch.setenv("EMPTY", "")
    assert strictly(run, text, null=None, empty="") == expected


@pytest.mark.parametrize("text", ["@ENV(DATA_DRI)", "@GV(ENV_DATA_DRI)"])
def test_an_unset_variable_gets_the_nearest_one(run, monkeypatch, text):
    monkeypatch.setenv("DATA_DIR", "/data")
    with pytest.raises(ExpressionError, match=r"DATA_DRI is not set \(did you mean 'DATA_DIR'"):
        strictly(run, text)


@pytest.mark.parametrize(
    ("test", "clean"),
    [({"$match": r"^\d+$"}, "12"), ({"$in": [12]}, "12"), ({"$eq": "eu"}, "eu"), ("eu", "eu")],
)
def test_a_condition_judges_what_would_be_used(run, test, clean):
    condition = parse_condition({"@GV(sent)": test}, run.language)
    verdicts = []
    for sent in (clean, f"{clean}\n", f" {clean}"):
        run.outside = {"sent": sent}
        verdicts.append(holds(condition, run))
    assert verdicts == [True, False, False]


def test_a_regular_expression_has_a_time_limit(run):
    with pytest.raises(ExpressionError, match="a regular expression took over"):
        run("@REPLACE(@GV(sent), '^(a|aa)+$', b, g)", sent="a" * 100 + "!")
    with pytest.raises(ExpressionError, match="a regular expression took over"):
        holds(parse_condition({"@GV(sent)": {"$match": "^(a|aa)+$"}}, run.language), run)
