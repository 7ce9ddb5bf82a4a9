"""Choosing the dispatcher and the peers that go with a store."""

from typing import TYPE_CHECKING

from runner.engine.local_dispatcher import LocalDispatcher
from runner.engine.local_peers import LocalPeers
from runner.engine.seams import Dispatcher, Peers

if TYPE_CHECKING:
    from runner.engine.engine import Engine


def backend_for(engine: "Engine") -> tuple[Dispatcher, Peers]:
    if file := engine.store.file:
        return LocalDispatcher(engine), LocalPeers(file, engine.node.id)
    from runner.engine.cluster.backend import cluster_backend

    return cluster_backend(engine)
