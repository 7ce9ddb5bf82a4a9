"""Writing the small project that `runner new` gives a newcomer."""

import json
import re
from collections.abc import Callable
from importlib import resources
from pathlib import Path

from runner.plan.source.locations import SUFFIXES
from runner.sdk.errors import InvalidError

_NOT_FOR_GIT = (".runner/", ".env", "config.schema.json", "plan.schema.json", "test.schema.json")
_SCHEMA_NAME = re.compile(r"(\w+)\.schema\.json")


def write_starter(folder: Path, file_format: str, schema_of: Callable[[str], object]) -> None:
    """Write the starter's files in `json` or `yaml`, then the schemas that they name.

    Raises `InvalidError` if the folder holds a project already, or cannot be written.
    """
    starter = resources.files(__package__) / "starter" / file_format
    files = {one.name: one.read_text() for one in starter.iterdir()}
    schemas = {name for text in files.values() for name in _SCHEMA_NAME.findall(text)}
    names = {stem + suffix for stem in ("config", "plan") for suffix in SUFFIXES}
    names |= {*files, *(f"{which}.schema.json" for which in schemas)}
    if taken := [str(folder / name) for name in sorted(names) if (folder / name).exists()]:
        raise InvalidError(f"nothing was written, because these files exist: {', '.join(taken)}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_text(content)
        _keep_out_of_git(folder / ".gitignore")
        for which in schemas:
            (folder / f"{which}.schema.json").write_text(json.dumps(schema_of(which), indent=1))
    except OSError as error:
        raise InvalidError(f"cannot write {error.filename}: {error.strerror}") from None


def _keep_out_of_git(ignore_file: Path) -> None:
    listed = ignore_file.read_text(errors="replace") if ignore_file.exists() else ""
    with ignore_file.open("a") as file:
        file.write("\n" if listed and not listed.endswith("\n") else "")
        file.writelines(f"{line}\n" for line in _NOT_FOR_GIT if line not in listed.splitlines())
