"""The part of a large plan that a command about a few chains has to check and build."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence

from runner.expressions.values import Json, flatten
from runner.plan.build.chain_reader import ChainReader
from runner.plan.following import followed_by

LARGE_PLAN = 100
"""With fewer chains, a plan is always read whole, so that every command tells of its mistakes."""


def in_focus(
    documents: Sequence[Json], wanted: Collection[str], defaults: Json, reader: ChainReader
) -> Iterator[int]:
    """Yield the position of each chain that is wanted, or that what happens to those may touch.

    The caller has `reader` read each one before it asks for the next. An unknown id brings all
    chains into focus, since the message about it names the nearest.
    """
    positions, followers = defaultdict[str, list[int]](list), defaultdict[Json, list[str]](list)
    sharing, pooled, for_all = list[str](), list[str](), str(defaults)
    for position, document in enumerate(documents):
        fields = document if isinstance(document, dict) else {}
        chain_id, text = str(fields.get("id")), for_all + str(document)
        positions[chain_id].append(position)
        if "depends_chains" in fields:
            for cause in flatten(fields["depends_chains"]).values():
                followers[cause].append(chain_id)
        if "'output_share'" in text:  # any chain may read what it shares
            sharing.append(chain_id)
        if "'pools'" in text or "'queue':" in text:
            pooled.append(chain_id)
    # The runs of a process's items are of CHAIN/PROCESS.
    wanted = [one if one in positions else one.rpartition("/")[0] for one in wanted]
    if "depends_chains" in for_all:
        yield from range(len(documents))
        return
    waiting, in_pools, known = deque([*wanted, *sharing]), set(pooled), set(positions)
    while waiting:
        if (chain_id := waiting.popleft()) not in known:
            yield from sorted(one for some in positions.values() for one in some)
            return
        if chain_id in positions:
            yield from positions.pop(chain_id)
            waiting += (*followers[chain_id], *_named_by(chain_id, reader))
            if chain_id in in_pools:  # the room that it leaves lets another's run start
                waiting += pooled
                in_pools.clear()


def _named_by(chain_id: str, reader: ChainReader) -> list[str]:
    """Return the chains that one calls, follows or waits for."""
    if (chain := reader.chains.get(chain_id)) is None:
        return []
    called = (process.call for process in chain.processes.values() if process.call)
    return [*called, *(one.chain for one in chain.causes), *followed_by(reader.triggers[chain_id])]
