"""The helpers that plugins share for files: patterns and atomic writes."""

import glob
import os
import stat
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.sdk import join
from runner.sdk.helpers.atomic import atomic_write
from runner.sdk.helpers.globs import Glob, escape, expand
from runner.sdk.testing import outside

FILES = [
    *("in/a.csv", "in/b.tsv", "in/.c.csv", "in/a/a.csv", "in/a/b/b.csv", "in/.a/a.csv"),
    *("in/[ab].csv", "in/{a,b}.csv", "in/*.csv", "in/[2024]/a.csv", "in/{a,b}/c.csv", "secret.csv"),
]
NAMES = ["a", "b", "*", "**", "?", "*.csv", "[ab].*", "[!a]*", ".*", "a.csv"]


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in map(Path, FILES):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()


@settings(max_examples=300)
@given(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4))
def test_finding_agrees_with_matching_and_with_the_standard_library(names):
    pattern = "/".join(["in", *names])
    found = list(filter(os.path.isfile, Glob(pattern).find("")))
    assert found == sorted(set(filter(os.path.isfile, glob.glob(pattern, recursive=True))))
    if names[-1] != "**":  # to `matches`, `x/**` takes in `x` itself
        assert found == sorted(file for file in FILES if Glob(pattern).matches(file.split("/")))


@given(st.text("ab*?[]!-{},^\\.", min_size=1), st.text("ab*,-", min_size=1))
def test_escaped_text_matches_only_itself(name, other):
    assert Glob(escape(name)).matches([name])
    assert Glob(escape(name)).matches([other]) == (other == name)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (["in/[ab].csv"], ["in/[ab].csv"]),
        (["in/{a,b}.csv"], ["in/{a,b}.csv"]),
        (["in/?.{csv,tsv}"], ["in/*.csv", "in/a.csv", "in/b.tsv"]),
        (["in/[2024]/*"], ["in/[2024]/a.csv"]),
        (["in/{a,b}/*"], ["in/{a,b}/c.csv"]),
        (["./in/?/../b.*"], ["./in/a/../b.tsv"]),
        (["in/", outside("*"), ".cs?"], ["in/*.csv"]),
        (["in/", outside("[ab]"), ".*"], ["in/[ab].csv"]),
        (["in/", outside("{a,b}"), ".*"], ["in/{a,b}.csv"]),
        (["in/{b,", outside("x,a"), "}.*"], ["in/b.tsv"]),
        (["in/[", outside("!b"), "].*"], ["in/b.tsv"]),
        (["in/", outside("a/b"), "/*"], ["in/a/b/b.csv"]),
        (["in/*", outside(""), "*/b.csv"], []),
    ],
)
def test_only_the_authors_text_is_a_pattern(parts, expected):
    assert expand(join(parts)) == expected


@pytest.mark.parametrize(
    "parts",
    [
        ["in/", outside(".."), "/*.csv"],
        ["in/**/", outside("../**/secret.csv")],
        ["in/**/", outside("a"), "/../../*"],
        ["in/{a,", outside(".."), "}/*.csv"],
        ["{in*,", outside("/"), "}/*"],
    ],
)
def test_outside_data_cannot_take_a_pattern_out_of_its_folder(parts):
    with pytest.raises(ValueError, match="a value from outside takes"):
        expand(join(parts))


def test_finding_follows_links_and_takes_an_absolute_pattern(tmp_path):
    Path("in/link").symlink_to("a/b")
    Path("in/loop").symlink_to("loop")
    assert expand(f"{tmp_path}/in/**/b.csv") == [
        f"{tmp_path}/in/a/b/b.csv",
        f"{tmp_path}/in/link/b.csv",
    ]


def test_an_atomic_write_keeps_the_mode_and_a_failed_one_keeps_the_file():
    path = Path("new/file")
    with atomic_write(path, mode=0o600, fsync=True) as temporary:
        temporary.write_text("first")
    with atomic_write(path) as temporary:
        temporary.write_text("second")
    with pytest.raises(ZeroDivisionError), atomic_write(path) as temporary:
        temporary.write_text(str(1 / 0))
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("second", 0o600)
    assert os.listdir("new") == ["file"]
