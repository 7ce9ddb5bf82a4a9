"""Choosing the dispatcher and the peers that go with a store."""

from typing import TYPE_CHECKING

from runner.engine.local_dispatcher import LocalDispatcher
from runner.engine.local_peers import LocalPeers
from runner.engine.seams import Dispatcher, Peers
from runner.store.connecting import StoreError

if TYPE_CHECKING:
    from runner.engine.engine import Engine


def backend_for(engine: "Engine") -> tuple[Dispatcher, Peers]:
    if engine.store.file is None:
        raise StoreError("only SQLite stores are supported")
    return LocalDispatcher(engine), LocalPeers(engine.store.file, engine.node.id)
