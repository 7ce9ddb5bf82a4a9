"""A run keeps its definition: the version of its chain that it was accepted with.

That includes its child chains. A dependent chain is a new run, and comes from the current plan.
"""

from collections.abc import Callable
from dataclasses import replace

from runner.plan.build.chains import build_chain, build_outline
from runner.plan.model import Chain, Project
from runner.store.db.connect import Connection
from runner.store.db.transaction import Transaction
from runner.store.queries import definitions
from runner.store.queries.runs import RunRow

_MAX_BUILT = 256
_CHILDREN = "runner.children"
"""The key under which a stored document lists the versions of its child chains."""


def item_chain_id(chain_id: str, process_id: str) -> str:
    """The chain in the rows of a `for_each`'s items, which keeps them apart from its own runs."""
    return f"{chain_id}/{process_id}"


class Definitions:
    """Stores each version of a chain once, and builds it again for a run that outlives it."""

    def __init__(self) -> None:
        self._stored: set[str] = set()
        self._built: dict[str, Chain] = {}

    def keep(self, tx: Transaction, project: Project, chain: Chain) -> str:
        """Store a chain and its descendants, without the config's secrets. Returns its version."""
        if chain.version not in self._stored and not chain.error:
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
        item_of = row.parent_process if row.link == "item" else None
        chain_id = row.chain.removesuffix(item_chain_id("", item_of)) if item_of else row.chain
        if (version := row.definition) is None:
            return None
        chain = project.chains.get(chain_id)
        if chain is None or chain.version != version:
            chain = self._build(project, version, connect)
        return chain.item_chains[item_of] if item_of else chain

    def _build(self, project: Project, version: str, connect: Callable[[], Connection]) -> Chain:
        if (chain := self._built.get(version)) is None:
            document = definitions.read(connect(), version)
            versions = document.pop(_CHILDREN, None)
            children = None
            if versions is not None:
                children = tuple(self._build(project, one, connect) for one in versions)
            language = project.registry.language
            try:
                chain = build_chain(document, language, project.zone)
            except Exception as error:  # a plugin's function has changed, or a time zone is gone
                reason = project.secrets.mask(
                    f"the run's stored definition no longer loads: {error}"
                )
                chain = build_outline(document, language, project.zone, reason)
            if len(self._built) >= _MAX_BUILT:
                self._built.clear()
            chain = self._built[version] = replace(chain, children=children)
            vars(chain)["version"] = version  # which its document, without secrets, may not give
        return chain
