"""A run keeps its definition: the version of its chain that it was accepted with.

That includes its child chains. A dependent chain is a new run, and comes from the current plan.
"""

from collections.abc import Callable
from dataclasses import replace

from runner.plan.build.chains import build_chain
from runner.plan.model import Chain, Project
from runner.store.db.connect import Connection
from runner.store.db.transaction import Transaction
from runner.store.queries import definitions
from runner.store.queries.runs import RunRow

_MAX_BUILT = 256
_CHILDREN = "runner.children"
"""The key under which a stored document lists the versions of its child chains."""


class Definitions:
    """Stores each version of a chain once, and builds it again for a run that outlives it."""

    def __init__(self) -> None:
        self._stored: set[str] = set()
        self._built: dict[str, Chain] = {}

    def keep(self, tx: Transaction, project: Project, chain: Chain) -> str:
        """Store a chain and its descendants, without the config's secrets. Returns its version."""
        if chain.version not in self._stored:
            document = dict(project.concealer.chain(chain.document))
            if chain.children is not None:
                document[_CHILDREN] = [self.keep(tx, project, child) for child in chain.children]
            definitions.keep(tx, chain.version, document)
            self._stored.add(chain.version)
        return chain.version

    def find(
        self, project: Project, row: RunRow, connect: Callable[[], Connection]
    ) -> Chain | None:
        """The chain as it was for a run. A skip has none."""
        current, version = project.chains.get(row.chain), row.definition
        if current and current.version == version:
            return current
        return None if version is None else self._build(project, version, connect)

    def _build(self, project: Project, version: str, connect: Callable[[], Connection]) -> Chain:
        if (chain := self._built.get(version)) is None:
            document = definitions.read(connect(), version)
            versions = document.pop(_CHILDREN, None)
            children = None
            if versions is not None:
                children = tuple(self._build(project, one, connect) for one in versions)
            chain = build_chain(document, project.registry.language, project.zone)
            if len(self._built) >= _MAX_BUILT:
                self._built.clear()
            chain = self._built[version] = replace(chain, children=children)
        return chain
