"""Where the files of a project are looked for."""

import os
from urllib.parse import urljoin

from runner.plan.source.reading import YAML_SUFFIXES, is_url, is_yaml, shown_name
from runner.sdk.helpers.globs import Glob, split_root

SUFFIXES = (".json", *YAML_SUFFIXES)
"""In the order in which a default file is looked for."""
TEST_SUFFIXES = tuple(f".test{suffix}" for suffix in SUFFIXES)


def default_locations(stem: str, neighbour: str = "") -> list[str]:
    """Return where `config` or `plan` may be. Beside a URL, it has that URL's format."""
    if is_url(neighbour):
        name = shown_name(neighbour)
        return [beside(stem + (os.path.splitext(name)[1] if is_yaml(name) else ".json"), neighbour)]
    return [beside(stem + suffix, neighbour) for suffix in SUFFIXES]


def beside(name: str, neighbour: str) -> str:
    if is_url(neighbour):
        return urljoin(neighbour, name)
    return os.path.normpath(os.path.join(os.path.dirname(neighbour), name))


def near(name: str, neighbour: str) -> str:
    """Return the path of a file: in the working directory, or beside the file that names it."""
    return name if is_url(name) or os.path.exists(name) else beside(name, neighbour)


def is_pattern(name: str) -> bool:
    return not is_url(name) and bool(split_root(name)[1])


def pattern_near(pattern: str, neighbour: str) -> str:
    """Return a pattern as `near` does a path. One that names no folder is beside its file."""
    root, rest = split_root(pattern)
    folder = beside(root, neighbour) if root == "." else near(root, neighbour)
    return os.path.join(folder, rest)


def matches_of(pattern: str) -> list[str]:
    """Return the files that a `chain_path` pattern names, sorted, without those of tests."""
    root, rest = split_root(pattern)
    found = map(os.path.normpath, Glob(rest).find(root))
    return [
        path
        for path in found
        if path.lower().endswith(SUFFIXES)
        and not path.lower().endswith((*TEST_SUFFIXES, ".schema.json"))
        and not os.path.isdir(path)
    ]


def folders_of(pattern: str) -> list[str]:
    """Return the folders below a pattern's root in which a new file or folder could match."""
    root, rest = split_root(pattern)
    names = rest.split("/")
    starts = ("/".join(names[:count]) for count in range(1, len(names) + (names[-1] == "**")))
    return [path for start in starts for path in Glob(start).find(root) if os.path.isdir(path)]
