"""Putting a cluster node together."""

import json
from typing import TYPE_CHECKING

from runner.engine.cluster import settings
from runner.engine.cluster.dispatcher import ClusterDispatcher
from runner.engine.cluster.peers import ClusterPeers
from runner.engine.cluster.presence import Presence, session_name

if TYPE_CHECKING:
    from runner.engine.engine import Engine


def cluster_backend(engine: "Engine") -> tuple[ClusterDispatcher, ClusterPeers]:
    node, postgres = engine.node, engine.store.postgres
    assert postgres
    if node.role == "daemon":
        node.groups = json.dumps(settings.daemon_groups(engine.project.config))
    postgres.sign(session_name(node.id))
    presence = Presence(engine, postgres)
    dispatcher = ClusterDispatcher(engine, postgres, presence)
    return dispatcher, ClusterPeers(engine, postgres, presence, dispatcher)
