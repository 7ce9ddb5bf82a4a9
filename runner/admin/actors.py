"""Who is acting, and with which rights."""

import os
import pwd
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import get_args

from runner.expressions.values import Json
from runner.plan.chain_patterns import compile_patterns
from runner.plan.model import Project
from runner.sdk.api import Access

_LEVELS: tuple[Access, ...] = get_args(Access)


@dataclass(frozen=True)
class Actor:
    """A user, a token or a command, on whose behalf an operation runs."""

    name: str
    access: Access
    chains: tuple[str, ...] | None = None
    """Patterns for the ids of all the chains that it may see and act on. None is any."""
    groups: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, entry: Mapping[str, Json], default_access: Access) -> "Actor":
        """Return the actor of an entry with the keys `access`, `chains` and `groups`."""
        chains = _listed(entry["chains"]) if entry.get("chains") is not None else None
        groups = _listed(entry.get("groups", ()))
        return cls(name, entry.get("access", default_access), chains, groups)

    def may(self, access: Access) -> bool:
        return _LEVELS.index(self.access) >= _LEVELS.index(access)


def local_actor() -> Actor:
    """Return the user of this process. Whoever can open the store has full rights anyway."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container may run as a user that it does not list
        name = str(os.getuid())
    return Actor(f"os:{name}", "full")


class ChainScope:
    """The chains that some patterns cover."""

    def __init__(self, patterns: tuple[str, ...]) -> None:
        self._regex = compile_patterns(patterns)
        self._last: tuple[Project, Project] | None = None

    def covers(self, project: Project, chain_id: str) -> bool:
        """Return whether a chain is covered. The items of `CHAIN/PROCESS` are CHAIN's."""
        owner = chain_id
        while owner and owner not in project.chains:
            owner = owner.rpartition("/")[0]
        processes = project.chains[owner].processes if owner else {}
        process = processes.get(chain_id[len(owner) + 1 :])
        return bool(self._regex.match(owner if process and process.for_each else chain_id))

    def view_of(self, project: Project) -> Project:
        """Return the project as if it had no other chains, nor warnings that may name them."""
        if (last := self._last) is None or last[0] is not project:
            ids = [name for name in project.chains if self._regex.match(name)]
            view = replace(
                project,
                chains={name: project.chains[name] for name in ids},
                triggers={name: project.triggers[name] for name in ids},
                places={name: project.places[name] for name in ids},
                monitors={name: project.monitors[name] for name in ids if name in project.monitors},
                stored_ids=project.stored_ids.intersection(ids),
                switched_off=frozenset(filter(self._regex.match, project.switched_off)),
                warnings=(),
            )
            last = self._last = project, view
        return last[1]


@lru_cache(maxsize=64)
def scope_of(patterns: tuple[str, ...]) -> ChainScope:
    return ChainScope(patterns)


def _listed(written: Json) -> tuple[str, ...]:
    return (written,) if isinstance(written, str) else tuple(written)
