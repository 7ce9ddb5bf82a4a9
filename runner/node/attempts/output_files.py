"""A process's `output` files."""

import fcntl
import os
from pathlib import Path
from typing import NamedTuple

from runner.expressions.scope import Scope
from runner.expressions.template import evaluate, evaluate_strictly
from runner.expressions.values import show
from runner.plan.model import OutputFile
from runner.sdk.helpers.paths import confined_path


class Write(NamedTuple):
    """An `output` entry, evaluated."""

    file_name: str
    content: bytes
    append: bool
    max_bytes: int | None


def evaluate_output(output: OutputFile, scope: Scope) -> Write:
    text = "\n".join(filter(None, map(show, evaluate(output.lines, scope))))
    return Write(
        evaluate_strictly(output.file_name, scope),
        text.encode(errors="surrogateescape"),
        output.append,
        output.max_bytes,
    )


def write_files(writes: list[Write]) -> None:
    for write in writes:
        path = confined_path(write.file_name)
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(path, write)


def _write(path: Path, write: Write) -> None:
    content, limit = write.content, write.max_bytes
    if path.exists() and not path.is_file():  # such as /dev/stdout
        with path.open("ab") as device:
            device.write(content)
        return
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # processes that end together often share a file
        size = file.seek(0, os.SEEK_END) if write.append else 0
        if limit is not None and size + len(content) > limit:
            if (room := limit - len(content)) > 0:
                file.seek(size - room)
                content = file.read() + b"\n" + content
            else:
                content = content[-limit:]
            file.truncate(0)
        elif not write.append:
            file.truncate(0)
        file.write(content)
