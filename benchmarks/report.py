"""Results as Markdown for people, or as JSON for programs."""

import json
from collections.abc import Sequence

from benchmarks.contenders import CONTENDERS
from benchmarks.rounds import Results, Row


def as_markdown(results: Results) -> str:
    compared = [row for row in results.rows.values() if len(row.workload.contenders) > 1]
    alone = [row for row in results.rows.values() if len(row.workload.contenders) == 1]
    method = f"Medians of {results.rounds} round{'s' * (results.rounds > 1)}"
    if results.scale != 1:
        method += f", at {results.scale:g} of the sizes that the targets are set for"
    if results.fsync_delay:
        method += f", with {results.fsync_delay:g} ms added to every fsync"
    paragraphs = [
        compared and _table(compared, list(results.versions), with_lead=True),
        alone and _table(alone, ["runner"], with_lead=False),
        f"{method}.",
        "; ".join(f"{key}: {value}" for key, value in results.machine.items()) + ".",
        ", ".join(f"{name} {version}" for name, version in results.versions.items()) + ".",
        *(f"Skipped {note}." for note in results.skipped),
        *(f"**Failed**, and left out of the medians: {note}" for note in results.failures),
    ]
    return "\n\n".join(paragraph for paragraph in paragraphs if isinstance(paragraph, str))


def as_json(results: Results) -> str:
    rows = [
        {
            "workload": row.workload.name,
            "figure": row.figure.label,
            "samples": row.samples,
            "medians": row.medians,
            "lead": row.figure.lead(row.medians),
            "target": row.figure.target and str(row.figure.target),
            "met": row.is_met,
        }
        for row in results.rows.values()
    ]
    return json.dumps(vars(results) | {"rows": rows}, indent=2)


def _table(rows: Sequence[Row], names: Sequence[str], *, with_lead: bool) -> str:
    numeric = [CONTENDERS[name].title for name in names]
    numeric += ["Lead over the best durable peer"] * with_lead
    lines = [["Work", *numeric, "Target", "Met"], ["---", *["--:"] * len(numeric), "---", "---"]]
    for row in rows:
        lead = row.figure.lead(row.medians)
        lines.append(
            [
                row.figure.label,
                *(_number(row.medians[name]) if name in row.samples else "" for name in names),
                *["" if lead is None else f"{lead:.2f}x"] * with_lead,
                str(row.figure.target or ""),
                {True: "yes", False: "**no**", None: ""}[row.is_met],
            ]
        )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
