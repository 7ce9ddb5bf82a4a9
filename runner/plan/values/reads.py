"""Which values and results an expression reads, as far as its text tells."""

from collections.abc import Collection, Iterator

from runner.expressions.conditions import AllOf, AnyOf, Comparison, comparisons_in
from runner.expressions.template import Compiled, literal_arguments

VALUE_READERS = ("GV", "GVQ", "GVESCAPE", "GVUNESCAPE")


def _expressions(compiled: Compiled) -> Compiled:
    if isinstance(compiled, Comparison | AllOf | AnyOf):
        return [(one.left, one.right) for one in comparisons_in(compiled)]
    return compiled


def values_read(compiled: Compiled) -> set[str]:
    """Return the names that compiled JSON or a condition gives to `@GV` and its kin."""
    return set(literal_arguments(_expressions(compiled), *VALUE_READERS))


def results_read(compiled: Compiled, process_ids: Collection[str]) -> set[str]:
    """Return the processes whose `@RESULT` is read. Those that do not exist are included."""
    paths = literal_arguments(_expressions(compiled), "RESULT")
    return {split_result_path(path, process_ids)[0] for path in paths}


def split_result_path(path: str, process_ids: Collection[str]) -> tuple[str, str | None]:
    """Split `P.a.0` into the process and the path into its result. An id may hold dots itself."""
    known = (one for one in reversed(list(splits(path))) if one[0] in process_ids)
    return (path, None) if path in process_ids else next(known, next(splits(path), (path, None)))


def splits(name: str) -> Iterator[tuple[str, str]]:
    """Yield each way to read a name with dots as a value's name and a path, the shortest first."""
    at = name.find(".")
    while at >= 0:
        yield name[:at], name[at + 1 :]
        at = name.find(".", at + 1)
