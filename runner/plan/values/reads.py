"""Which values and results an expression reads, as far as its text tells."""

from collections.abc import Collection, Iterable, Iterator

from runner.expressions.conditions import AllOf, AnyOf, Comparison, comparisons_in
from runner.expressions.template import Compiled, calls_in, literal_arguments
from runner.expressions.values import Json
from runner.plan.model import Process

VALUE_READERS = ("GV", "GVQ", "GVESCAPE", "GVUNESCAPE")
_PROSE = ("name", "description", "meta", "runnerty.io")
_SECTIONS = ("processes", "finally")


def evaluated_parts(document: Json) -> Json:
    """Return a chain or a process without its names and descriptions, which are plain text."""
    return {
        key: list(map(evaluated_parts, value)) if key in _SECTIONS else value
        for key, value in document.items()
        if key not in _PROSE
    }


def _expressions(compiled: Compiled) -> Compiled:
    if isinstance(compiled, Comparison | AllOf | AnyOf):
        return [(one.left, one.right) for one in comparisons_in(compiled)]
    return compiled


def after_attempt(process: Process) -> Compiled:
    """Return the expressions that are evaluated as an attempt ends, but for its notifications."""
    return [
        [(share.key, share.name, share.value) for share in process.shares],
        [(output.file_name, output.lines) for output in process.outputs],
        _expressions(process.output_filter),
        _expressions(process.repeat and process.repeat.until),
    ]


def values_read(compiled: Compiled) -> set[str]:
    """Return the names that compiled JSON or a condition gives to `@GV` and its kin."""
    return set(literal_arguments(_expressions(compiled), *VALUE_READERS))


def with_starts(names: Iterable[str]) -> set[str]:
    """Return the names, and the shorter ones that they could be paths into."""
    return {one for name in names for one in (name, *(start for start, _ in splits(name)))}


def may_read(compiled: Compiled, name: str) -> bool:
    """Whether compiled JSON or a condition reads a value, or reads one by a computed name."""
    calls = (c for c in calls_in(_expressions(compiled)) if c.function.names[0] in VALUE_READERS)
    names = (call.arguments[0] for call in calls)
    return any(not isinstance(one, str) or one.partition(".")[0] == name for one in names)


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
