"""What the engine knows of the node that it runs in."""

from dataclasses import dataclass, field

from runner.store.queries.nodes import NodeRow


@dataclass
class NodeState:
    """This node's row, and how it stands. Only the event loop changes it."""

    row: NodeRow
    is_working: bool = False
    """Whether it takes new work: from the end of its recovery until it drains."""
    is_listed: bool = False
    """Whether it should have a row in `nodes`."""
    is_abandoning: bool = False
    """Set by a forced shutdown: it no longer waits for a store that is down."""
    is_leaving: bool = False
    """Set by a restart: it leaves running commands to the next node, and does not wait for them."""
    others: list[NodeRow] = field(default_factory=list)
    """The other nodes that were alive at the last review."""

    def serves(self, pinned: str) -> bool:
        """Whether this node starts the runs and attempts that are pinned so."""
        if not self.is_working:
            return False
        return pinned == self.row.id if pinned else self.row.role != "one-shot"
