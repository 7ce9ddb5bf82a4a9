"""Running rendered commands under the shells that /bin/sh may be."""

import os
import shutil
import subprocess

import pytest

from runner.sdk import Outside, join
from runner_executor_shell.rendering import render

SPOT = "§"
"""Stands for an outside value in a command."""
ATTACKS = [
    "a; touch pwned",
    "$(touch pwned)",
    "`touch pwned`",
    "'; touch pwned; '",
    '"; touch pwned; "',
    "x\nEOF\nRUNNER_END\ntouch pwned\n.",
    "a[$(touch pwned)]",
    "O'Brien",
    "@ENV(HOME)",
    "  two  spaces * ? [a] ~ \\ \\n \t é \x01 %s #",
    "",
]

each_shell = pytest.mark.parametrize(
    "sh",
    [
        pytest.param(
            command,
            id=" ".join(command),
            marks=pytest.mark.skipif(not shutil.which(command[0]), reason=f"no {command[0]}"),
        )
        for command in (["dash"], ["bash", "--posix"], ["bash"])
    ],
)


def filled(template, *values):
    """The last value fills any spots that remain."""
    first, *rest = template.split(SPOT)
    parts = [first]
    for number, text in enumerate(rest):
        parts += Outside(values[min(number, len(values) - 1)]), text
    return join(parts)


def output_of(sh, folder, command, **parameters):
    invocation = render({"command": command, **parameters})
    done = subprocess.run(
        [*sh, "-c", invocation.command],
        env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", **invocation.env},
        input=invocation.stdin or b"",
        cwd=folder,
        capture_output=True,
        timeout=60,
    )
    assert not (folder / "pwned").exists(), invocation
    return done.stdout.decode(errors="surrogateescape")
