"""With `errexit`, a script stops at its first line that fails."""

import subprocess

import pytest

from runner_executor_shell.rendering import render
from support.shells import each_shell, filled


def outcome(sh, script):
    invocation = render({"command": script, "errexit": True})
    done = subprocess.run(
        [*sh, "-c", invocation.command],
        env={"PATH": "/usr/bin:/bin", **invocation.env},
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout.split(), done.stderr


@each_shell
@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("(exit 3)", 3),
        ("(exit 3); echo no", 3),
        ("(exit 3) && echo no", 3),
        ("true && (exit 3) && echo no  # why\n", 3),
        ("(exit 3) &&\n\n  echo no", 3),
        ("(exit 3) && cat <<EOF\nno && no\nEOF", 3),
        ("! true", 1),
        ("case a in a) : ;; esac; case a in\n a) :\nesac\n(exit 3) && echo no", 3),
        ("f() {\n (exit 3) && echo no\n}\nf", 3),
    ],
)
def test_it_stops_with_the_code_of_the_line(sh, line, code):
    assert outcome(sh, f"echo a\n{line}\necho b\n")[:2] == (code, ["a"])


@each_shell
@pytest.mark.parametrize(
    "lines",
    [
        "false || true",
        "[ -e /absent ] && echo no",
        "set +e\nfalse && echo no\nfalse",
        "false && echo no || true",
        "if true && false\nthen echo no\nfi",
        "while true && ! true\ndo echo no\ndone",
        "for x in 1\ndo\n  false && echo no\n  true\ndone",
        "false && echo no &\nwait",
        "x=$(false && echo no\ntrue)",
        ": 'a &&\nb' && true |\n cat",
    ],
)
def test_a_failure_that_the_script_deals_with_does_not_stop_it(sh, lines):
    assert outcome(sh, f"{lines}\necho b") == (0, ["b"], "")


@each_shell
def test_values_and_line_numbers_are_kept(sh):
    code, words, errors = outcome(sh, filled("true && echo §\n\nno-such-program\necho b", "a&&!"))
    assert (code, words) == (127, ["a&&!"])
    assert " 3: no-such-program" in errors


@pytest.mark.parametrize("first", ["#!/bin/bash", "#! /usr/bin/env bash", "#!/bin/bash -u "])
def test_the_first_line_may_name_the_shell(first):
    script = f"{first}\nset -o pipefail\n[[ a = a ]]\necho a\n(exit 3) | cat\necho b"
    command = render({"command": script, "errexit": True}).command
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "a\n")


def test_another_language_is_not_run_as_shell():
    with pytest.raises(ValueError, match="may name sh, bash or dash"):
        render({"command": "#!/usr/bin/env python3\nimport os", "errexit": True})
