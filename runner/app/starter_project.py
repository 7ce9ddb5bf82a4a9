"""Writing the small project that `runner new` gives a newcomer."""

import json
from collections.abc import Callable
from importlib import resources
from pathlib import Path

from runner.sdk.errors import InvalidError

_MUST_BE_NEW = ("config.json", "plan.json", "config.schema.json", "plan.schema.json")


def write_starter(folder: Path, schema_of: Callable[[str], object]) -> None:
    """Write the starter's files, then the schemas of its `config` and its `plan`.

    Raises `InvalidError` if the folder holds a project already, or cannot be written.
    """
    starter = resources.files(__package__) / "starter"
    files = {one.name: one.read_text() for one in starter.iterdir()}
    files[".gitignore"] = ".runner/\n.env\n"
    if taken := [str(folder / name) for name in _MUST_BE_NEW if (folder / name).exists()]:
        raise InvalidError(f"nothing was written, as this exists: {', '.join(taken)}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            if not (folder / name).exists():
                (folder / name).write_text(content)
        for which in ("config", "plan"):
            (folder / f"{which}.schema.json").write_text(json.dumps(schema_of(which), indent=1))
    except OSError as error:
        raise InvalidError(f"cannot write {error.filename}: {error.strerror}") from None
