"""A run keeps its definition: the version of its chain that it was accepted with."""

from collections.abc import Callable

from runner.plan.build.chains import build_chain
from runner.plan.model import Chain, Project
from runner.store.db.connect import Connection
from runner.store.db.transaction import Transaction
from runner.store.queries import definitions
from runner.store.queries.runs import RunRow

_MAX_BUILT = 256


class Definitions:
    """Stores each version of a chain once, and builds it again for a run that outlives it."""

    def __init__(self) -> None:
        self._stored: set[str] = set()
        self._built: dict[str, Chain] = {}

    def keep(self, tx: Transaction, project: Project, chain: Chain) -> str:
        """Store a chain, without the config's secrets. Returns its version."""
        if chain.version not in self._stored:
            definitions.keep(tx, chain.version, project.concealer.chain(chain.document))
            self._stored.add(chain.version)
        return chain.version

    def find(
        self, project: Project, row: RunRow, connect: Callable[[], Connection]
    ) -> Chain | None:
        """The chain as it was for a run. A skip has none."""
        current, version = project.chains.get(row.chain), row.definition
        if version is None:
            return None
        if current and current.version == version:
            return current
        if version not in self._built:
            if len(self._built) >= _MAX_BUILT:
                self._built.clear()
            document = definitions.read(connect(), version)
            self._built[version] = build_chain(document, project.registry.language, project.zone)
        return self._built[version]
