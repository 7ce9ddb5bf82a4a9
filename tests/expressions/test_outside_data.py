"""Outside data stays marked, chooses nothing, and cannot use up the machine."""

import contextlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.expressions.stored import from_stored, to_stored
from runner.expressions.values import ExpressionError, pieces
from runner.sdk import confined_path

PATHS = st.lists(st.sampled_from(["..", ".", "", "a", "inbox", "b.csv"]), max_size=6).map("/".join)


def authored_part(text):
    return "".join(piece for piece in pieces(text) if isinstance(piece, str))


def test_no_function_but_raw_passes_outside_data_off_as_the_authors(run):
    fillers = ("a", "1", "''", "base", "md5", "g")
    results = 0
    for name, function in run.functions.items():
        for count in filter(function.accepts, range(1, 5)):
            for position in range(count):
                for filler in fillers:
                    arguments = [filler] * count
                    arguments[position] = "@CONCAT(in/,@GV(x))"
                    with contextlib.suppress(ExpressionError):
                        result = run(f"@{name}({','.join(arguments)})", x="§")
                        assert ("§" in authored_part(result)) == (name == "RAW"), name
                        results += 1
    assert results > 1000


@pytest.mark.parametrize(
    "text",
    [
        "@REPLACE(a,@GV(x),b,g)",
        "@REPLACE(a,a,b,@GV(x))",
        "@HASH(a,@GV(x))",
        "@ENCRYPT(a,@GV(x),key)",
        "@DECRYPT(a,@GV(x),key)",
        "@ENV(@LOWER(@GV(x)))",
        "@SECRET(@TRIM(@GV(x)))",
        "@GV(@SUBSTR(@GV(x),0))",
    ],
)
def test_it_chooses_nothing(run, text):
    with pytest.raises(ExpressionError, match="from outside cannot choose"):
        run(text, x="g")


def test_a_replacement_from_outside_is_literal(run):
    assert run("@REPLACE(ab,'(a)',@CONCAT('$1',@GV(x)),g)", x="$1$'\\1") == "a$1$'\\1b"


@pytest.mark.parametrize(
    "text",
    [
        "@LPAD(a,@GV(huge),0)",
        "@REPLACE(@GV(long),a,@GV(long),g)",
        "@REPLACE(@GV(long),a,'$`',g)",
        "@CONCATWS(@GV(long)" + ",a" * 20 + ")",
        "@RANDOM(@GV(huge))",
        "@GETDATE(@GV(long))",
        "@GETDATE(L,en,d,@GV(huge))",
    ],
)
def test_it_cannot_ask_for_too_much(run, text):
    with pytest.raises(ExpressionError):
        run(text, huge=10**15, long="a" * 10**6)


@given(
    name=PATHS,
    text=st.sampled_from(
        [
            "@PATHJOIN(inbox,@GV(name))",
            "@PATHJOIN(./x/../inbox/,@GV(name),data.json)",
            "@PATHNORMALIZE(@CONCAT(inbox//,@GV(name)))",
            "@PATHJOIN(@PATHJOIN(inbox,@CONCAT(@GV(name),/)),z)",
            "@LOWER(@CONCAT(INBOX/,@GV(name)))",
            "@TRIM(@REPLACE(@CONCAT(inbox/,@GV(name)),.csv,.json))",
        ]
    ),
)
def test_a_path_stays_in_the_authors_folder(run, name, text):
    marked = run(text, name=name)
    plain = run(text.replace("@GV(name)", f"'{name}'"))
    assert os.path.abspath(marked) == os.path.abspath(plain)
    if Path(os.path.abspath(plain)).is_relative_to(Path("inbox").absolute()):
        assert confined_path(marked) == Path(str(marked))
    else:
        with pytest.raises(ValueError, match="out of the folder"):
            confined_path(marked)


def test_marks_survive_the_store(run):
    text = run("a @ESCAPE(@GV(x)) @DIVIDE(@GV(n),0) @ADD(@GV(n),1)", x="it's", n=1)
    restored = from_stored(json.loads(json.dumps(to_stored(text), allow_nan=False)))
    assert (restored, authored_part(restored)) == ("a it\\'s Infinity 2", "a   ")
