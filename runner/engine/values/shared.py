"""Whose shared values a reader sees: its own run's, and only sometimes another's.

A name that a run's own processes share belongs to that run. If they did not get to share it, it is
missing, rather than what some other run left. Only the sharer and the processes before it read the
last run's value, which is how a cursor is kept.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from fnmatch import fnmatchcase

from runner.engine.run_state import RunState
from runner.engine.values.latest import Latest
from runner.expressions.stored import is_partial
from runner.expressions.values import Json
from runner.plan.model import OutputShare, Process, Project
from runner.plan.values.reads import values_read
from runner.plan.values.sharing import Sharer, Sharers, name_pattern, runs_before, sharers_of


class Turn(Enum):
    """When a sharer runs, as a reader sees it."""

    SAME = "it is the reader"
    EARLIER = "earlier"
    LATER = "later"
    ANY_TIME = "neither depends on the other"


class SharedValues:
    """The shared values of one reader, in stored form."""

    def __init__(
        self,
        project: Project,
        ancestors: Sequence[RunState],
        latest: Latest,
        reader: Process | None,
        name_of: Callable[[RunState, Process, OutputShare], str | None] | None,
    ) -> None:
        """With no `reader`, the values are those of a report on the run, such as a notification.

        `name_of` evaluates a share's name. Without it, the latest of any run is always read.
        """
        self._project, self._ancestors, self._latest = project, ancestors, latest
        self._reader, self._name_of = reader, name_of

    def get(self, name: str) -> Json:
        """Return the stored value of that name, or None."""
        for depth, run in enumerate(self._ancestors):
            if (stored := run.shared.get(name)) is None:
                continue
            if depth and name in run.shared_by_children and self.awaited_sharer(name, depth):
                continue  # a sibling's
            if not is_partial(stored) or self.awaited_sharer(name):
                return stored
        is_readable = name in self._latest and not self.awaited_sharer(name)
        return self._latest.get(name) if is_readable else None

    def awaited_sharer(self, name: str, depth: int | None = None) -> tuple[str, Turn] | None:
        """Return who has to share a name for the reader to see it. None if any run's value will do.

        `depth` limits the search to the first `depth` runs, from the reader's upward.
        """
        sharers = list(self._sharers(name, depth))
        turns = {turn for _, turn in sharers}
        if Turn.SAME in turns or (Turn.LATER in turns and Turn.EARLIER not in turns):
            return None
        return min(sharers, key=lambda one: one[1] is not Turn.EARLIER, default=None)

    def _sharers(self, name: str, depth: int | None) -> Iterator[tuple[str, Turn]]:
        if self._name_of is None:
            return
        reader, below = self._reader, None
        for run in self._ancestors[:depth]:
            chain, known = run.chain, sharers_of(run.chain)
            if below and reader:
                reader = chain.processes.get(below.row.parent_process or "")
            computed = (
                one for one, share in known.computed if self._may_set(run, one, share, name)
            )
            for process, child in (*known.by_name.get(name, ()), *computed):
                if reader is None or runs_before(chain, process, reader):
                    turn = Turn.EARLIER
                elif process.id != reader.id:
                    turn = Turn.LATER if runs_before(chain, reader, process) else Turn.ANY_TIME
                elif below is None:
                    turn = Turn.LATER if child else Turn.SAME
                elif child == below.chain.id:
                    continue  # the run below, whose sharers have been counted
                else:
                    turn = Turn.ANY_TIME if child else Turn.EARLIER
                yield f"chain {child}" if child else f"process {process.id}", turn
            below = run
        if depth is None and (cause := self._cause_that_shares(name)):
            yield f"chain {cause}", Turn.EARLIER

    def _may_set(self, run: RunState, sharer: Sharer, share: OutputShare, name: str) -> bool:
        """Whether a computed name is this one. The values of another run are not at hand."""
        assert self._name_of
        if sharer.child and values_read([share.key, share.name]):
            return fnmatchcase(name, name_pattern(share))
        return self._name_of(run, sharer.process, share) == name

    def _cause_that_shares(self, name: str) -> str | None:
        """The chain that this run follows, if each that it could be following shares the name."""
        root = self._ancestors[-1]
        if root.row.trigger != "dependency":
            return None
        ids = [cause.chain for cause in root.chain.causes if cause.process is None]
        for chain in map(self._project.chains.get, ids):
            known = sharers_of(chain) if chain else Sharers({}, [])
            computed = ((Sharer(one.process, ids[0]), share) for one, share in known.computed)
            if name not in known.by_name and not any(
                self._may_set(root, one, share, name) for one, share in computed
            ):
                return None
        return " or ".join(ids) or None
