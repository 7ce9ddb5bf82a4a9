"""The command line."""

import os
import signal
import sys
import tempfile

import click

from benchmarks import machine, report, rounds
from benchmarks.contenders import CONTENDERS
from benchmarks.workloads import DEFAULT_GROUPS, GROUPS

_GROUPS = {name: group.workloads for name, group in GROUPS.items()}
_ALL = [workload for group in _GROUPS.values() for workload in group]
_CHOICES = {"all": _ALL, **_GROUPS, **{workload.name: [workload] for workload in _ALL}}
_EPILOG = "\b\nGroups, and the workloads in them:\n" + "\n".join(
    f"  {name:16}{' '.join(workload.name for workload in group)}" for name, group in _GROUPS.items()
)


@click.command(
    epilog=f"{_EPILOG}\n\nName any of these, or all. Default: {' '.join(DEFAULT_GROUPS)}.",
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.argument("names", nargs=-1, type=click.Choice(_CHOICES), metavar="[WORKLOAD]...")
@click.option(
    "-c",
    "--contender",
    "contenders",
    multiple=True,
    type=click.Choice(CONTENDERS),
    help="Only this one. Repeat it for several.",
)
@click.option("-r", "--rounds", "count", type=click.IntRange(1), default=3, metavar="N")
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1,
    metavar="X",
    help="Multiply every size by this.",
)
@click.option(
    "--fsync-delay",
    type=click.FloatRange(0, 1000),
    default=0,
    metavar="MS",
    help="Add this to every fsync and fdatasync. Needs a C compiler.",
)
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, writable=True, resolve_path=True),
    default="/var/tmp",  # /tmp is often in memory, where fsync is free
    help="Keep the stores on this folder's disk.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every round's value.")
def main(
    names: tuple[str, ...],
    contenders: tuple[str, ...],
    count: int,
    scale: float,
    fsync_delay: float,
    folder: str,
    as_json: bool,
) -> None:
    """Measure runner beside its peers, and print the medians as Markdown.

    Exits with 1 if a contender failed to do its work. A missed target only shows in the table.
    """
    if sys.platform != "linux":
        raise click.UsageError("the benchmarks need Linux")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that children are ended
    tempfile.tempdir = os.environ["TMPDIR"] = folder
    workloads = {one.name: one for name in names or DEFAULT_GROUPS for one in _CHOICES[name]}
    needed = {name for workload in workloads.values() for name in workload.contenders}
    described = machine.with_slow_fsync(fsync_delay, machine.describe)
    results = rounds.Results(count, scale, fsync_delay, described)
    rounds.enter(results, needed.intersection(contenders or needed))
    try:
        for workload in workloads.values():
            rounds.run(results, workload)
    except KeyboardInterrupt:
        results.failures.append(f"{workload.name} and what follows it: interrupted")
    click.echo(report.as_json(results) if as_json else report.as_markdown(results))
    sys.exit(bool(results.failures))


if __name__ == "__main__":
    main()
