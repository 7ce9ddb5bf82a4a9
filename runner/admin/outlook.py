"""What is going to run: the forecast, with pauses applied and dependent chains added."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from runner.admin.forecast import FiringInfo, check_range, describe_slot, schedule_zone, slots_of
from runner.engine.admit import PAUSED
from runner.plan.model import Project
from runner.timing.slots import Slot


@dataclass
class Outlook:
    """The firings of a project's chains. A dependent's are at the times of those it follows."""

    project: Project
    pauses: Mapping[str, tuple[float, float]]
    """When each paused chain's pause began, and when it ends."""
    _known: dict[tuple[str, float, float, int], list[tuple[Slot, str]]] = field(
        default_factory=dict
    )

    def firings(self, chain_id: str, start: float, end: float, limit: int) -> list[FiringInfo]:
        """Return a chain's first firings in a range, all in the zone of its first schedule."""
        check_range(start, end)
        zone = schedule_zone(self.project, chain_id)
        slots = self._slots(chain_id, start, end, limit)
        return [describe_slot(chain_id, slot, trigger, zone) for slot, trigger in slots]

    def _slots(self, chain_id: str, start: float, end: float, limit: int) -> list[tuple[Slot, str]]:
        # Depth first, without recursion: a series of chains may be thousands long.
        chains, known, wanted = self.project.chains, self._known, [chain_id]
        while wanted:
            causes = [one.chain for one in chains[wanted[-1]].causes if one.chain in chains]
            if missing := [name for name in causes if (name, start, end, limit) not in known]:
                wanted += missing
            elif (key := (wanted.pop(), start, end, limit)) not in known:
                known[key] = self._merged(*key)
        return known[chain_id, start, end, limit]

    def _merged(
        self, chain_id: str, start: float, end: float, limit: int
    ) -> list[tuple[Slot, str]]:
        since, until = self.pauses.get(chain_id, (0, 0))

        def unless_paused(slot: Slot) -> Slot:
            is_paused = slot.runs and since <= slot.at < until
            return Slot(slot.at, False, PAUSED) if is_paused else slot

        own = islice(slots_of(self.project, chain_id, start, end), limit)
        each = [[(unless_paused(slot), entry.key) for slot, entry in own]]
        for cause in self.project.chains[chain_id].causes:
            before = self._known.get((cause.chain, start, end, limit), ())
            slots = (Slot(one.at, reason=f"after {cause.chain}") for one, _ in before if one.runs)
            # A child run is part of its parent, and no pause stops it.
            each.append([(s if cause.process else unless_paused(s), "dependency") for s in slots])
        return list(islice(heapq.merge(*each, key=lambda pair: pair[0].at), limit))
