"""Linking each chain to those below it, so that one version of it holds all that a run needs."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import TopologicalSorter

from runner.plan.model import Chain


def link_children(chains: Mapping[str, Chain]) -> dict[str, Chain]:
    """The same chains with their `children` set. They must be free of cycles."""
    children: dict[str, dict[str, None]] = {name: {} for name in chains if chains[name].children}
    for chain in chains.values():
        for process in chain.processes.values():
            if process.call is not None:
                children.setdefault(chain.id, {})[process.call] = None
        for cause in chain.causes:
            if cause.process is not None and cause.chain in chains:
                children.setdefault(cause.chain, {})[chain.id] = None
    linked = dict(chains)
    for name in TopologicalSorter(children).static_order():
        own = tuple(linked[child] for child in children.get(name, ()))
        if own != linked[name].children:  # one from an earlier load may be linked already
            linked[name] = replace(linked[name], children=own)
    return linked
