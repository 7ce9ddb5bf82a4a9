"""Results as Markdown for people, or as JSON for programs."""

import json
from collections.abc import Sequence

from benchmarks.contenders import CONTENDERS
from benchmarks.figures import REFERENCE
from benchmarks.rounds import Results, Row
from benchmarks.workloads import GROUPS

_VERDICTS = {True: "yes", False: "**no**", None: "not measured"}


def as_markdown(results: Results) -> str:
    paragraphs = []
    for group in GROUPS.values():
        if rows := [row for row in results.rows.values() if row.workload in group.workloads]:
            table = _side_by_side(rows) if group.is_side_by_side else _one_by_one(rows)
            paragraphs += [f"### {group.title}", table]
    method = f"Medians of {results.rounds} round{'s' * (results.rounds > 1)}"
    if results.scale != 1:
        method += f", at {results.scale:g} of the sizes that the targets are set for"
    if results.fsync_delay:
        method += f", with {results.fsync_delay:g} ms added to every fsync"
    paragraphs += [
        f"{method}.",
        "; ".join(f"{key}: {value}" for key, value in results.machine.items()) + ".",
        ", ".join(f"{CONTENDERS[name].title} {one}" for name, one in results.versions.items())
        + ".",
        *(f"Skipped {note}." for note in results.skipped),
        *(f"**Failed**, and left out of the medians: {note}" for note in results.failures),
    ]
    return "\n\n".join(paragraphs)


def as_json(results: Results) -> str:
    rows = [
        {
            "workload": row.workload.name,
            "figure": row.figure.label,
            "samples": row.samples,
            "medians": row.medians,
            "lead": row.figure.lead(row.medians),
            "targets": row.verdicts,
        }
        for row in results.rows.values()
    ]
    return json.dumps(vars(results) | {"rows": rows}, indent=2)


def _side_by_side(rows: Sequence[Row]) -> str:
    """A column for each contender."""
    names = [name for name in CONTENDERS if any(name in row.samples for row in rows)]
    cells = []
    for row in rows:
        lead = row.figure.lead(row.medians)
        numbers = [_number(row.medians.get(name)) for name in names]
        cells.append([*numbers, "" if lead is None else f"{lead:.2f}x"])
    return _table(rows, [*(CONTENDERS[name].title for name in names), "Lead"], cells)


def _one_by_one(rows: Sequence[Row]) -> str:
    """Each row names what runner is compared with."""
    cells = []
    for row in rows:
        others = [
            f"{row.figure.reference if name == REFERENCE else CONTENDERS[name].title}: {_number(n)}"
            for name, n in sorted(row.medians.items())
            if name != "runner"
        ]
        lead = row.figure.lead(row.medians)
        ratio = lead and (f"{lead:.2f}x better" if lead >= 1 else f"{1 / lead:.2f}x as much")
        cells.append([_number(row.medians.get("runner")), "; ".join(others), ratio or ""])
    return _table(rows, ["runner", "Compared with", "Ratio"], cells)


def _table(rows: Sequence[Row], titles: Sequence[str], cells: Sequence[Sequence[str]]) -> str:
    lines = [["Work", *titles, "Target", "Met"], ["---", *["--:"] * len(titles), "---", "---"]]
    for row, numbers in zip(rows, cells, strict=True):
        met = "; ".join(_VERDICTS[verdict] for verdict in row.verdicts.values())
        lines.append([row.figure.label, *numbers, "; ".join(row.verdicts), met])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
