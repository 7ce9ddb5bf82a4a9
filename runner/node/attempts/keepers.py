"""A node's keepers: its own, and those of dead nodes whose commands it has adopted."""

import asyncio
import contextlib
import hashlib
import logging
import os
from collections.abc import Collection, Mapping

from runner.keeper import spool
from runner.keeper.link import HeldJob, KeeperError, Link, boot_id
from runner.node.attempts.output import Backlog
from runner.node.tasks import Supervisor, Task
from runner.plan.model import Project
from runner.sdk.helpers.process import TranscriptReader
from runner.store.queries.nodes import NodeRow
from runner.store.store import Store

log = logging.getLogger("runner.engine")

_PING_EVERY = 2.0
_MAX_SILENCE = 5.0
_RUNNERS_OWN = frozenset({"RUNNER_STORE", "NOTIFY_SOCKET"})


class Keepers:
    """Each node has a folder for its keeper, named by its id. The keeper starts on demand."""

    def __init__(self, project: Project, store: Store, node: NodeRow, tasks: Supervisor) -> None:
        if store.file:
            self._root = store.file.with_name(f"{store.file.name}-keepers")
        else:  # a state folder may be mounted on several machines, or serve several stores
            place = hashlib.sha256(f"{node.host} {store.name}".encode()).hexdigest()[:8]
            self._root = project.config.state_folder / f"keepers-{place}"
        self._folder = str(self._root / node.id)
        self.backlog = Backlog(str(self._root))
        self._node_id = node.id
        self._tasks = tasks
        self._own: Link | None = None
        self._inherited: dict[str, Link] = {}
        self._closing: list[Task] = []
        self._environment: tuple[int, Mapping[str, str]] = -1, {}

    def open(self) -> None:
        """Make this node's folder. Until its ledger says more, the node has started nothing."""
        try:
            self._root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._root.mkdir(mode=0o700, exist_ok=True)
            spool.create(self._folder, boot_id())
        except OSError as error:
            log.warning("commands cannot outlive this runner: %s", error)

    async def close(self, *, is_retired: bool) -> None:
        """Hang up. A node that is not retired leaves its ledger for the one that takes over."""
        links = [link.close(dismisses=True) for link in self._inherited.values()]
        await asyncio.gather(self.own.close(dismisses=is_retired), *links, *self._closing)

    @property
    def own(self) -> Link:
        if self._own is None:
            self._own = Link(self._folder)
        return self._own

    def environment(self, project: Project) -> Mapping[str, str]:
        """What commands inherit: runner's variables, less its secrets and the store's address."""
        secret, store_url = project.secrets.variables, project.config.store_url
        if self._environment[0] != len(secret):
            withheld = _RUNNERS_OWN | secret
            inherited = {
                k: v for k, v in os.environ.items() if k not in withheld and v != store_url
            }
            self._environment = len(secret), inherited
        return self._environment[1]

    async def watch(self) -> None:
        """Report a keeper that has stopped answering."""
        while True:
            await asyncio.sleep(_PING_EVERY)
            silence = max(link.ping() for link in (self.own, *self._inherited.values()))
            if is_stuck := silence > _MAX_SILENCE:
                log.error("runner's keeper does not answer, so commands wait", extra={"once": True})
            self._tasks.report("the keeper", is_down=is_stuck, is_vital=True)

    # Those of other nodes

    def is_here(self, node_id: str) -> bool:
        """Whether this node could adopt another's commands."""
        return os.path.isdir(self._root / node_id)

    def unattended(self) -> set[str]:
        """The nodes that have a folder here, but for those whose keeper this node has."""
        with contextlib.suppress(OSError):
            return set(os.listdir(self._root)) - {self._node_id, *self._inherited}
        return set()

    async def reach(self, node_id: str, *, waits: bool = True) -> Link | None:
        """Connect to the keeper that another node started, or return None."""
        if node_id not in self._inherited and node_id != self._node_id and self.is_here(node_id):
            link = Link(str(self._root / node_id))
            try:
                await link.connect(waits=waits)
            except KeeperError as error:
                log.debug("node %s: %s", node_id, error)
            else:
                self._inherited[node_id] = link
        return self._inherited.get(node_id)

    async def clear(self, link: Link, wanted: Collection[str], spared: Collection[str]) -> None:
        """End the jobs in another node's keeper that no attempt has adopted, and forget them.

        Those whose markers are `wanted` stay for a later recovery. `spared` ones run on, unheld.
        """
        ignore = TranscriptReader(lambda _: True, lambda: asyncio.sleep(0))
        ending = []
        for number, (marker, *_) in list(link.found.items()):
            if marker in spared:
                link.release(number)
            elif marker not in wanted:
                ending.append(job := link.attach(number, ignore))
                job.stop()
        for job in ending:
            await job.ended.wait()
            job.release()
        if not link.has_jobs and self._forget(link):
            await link.close(dismisses=True)

    def release(self, job: HeldJob) -> None:
        """Have a job's keeper forget it. A keeper of another node exits after its last."""
        job.release()
        link = job.link
        if not (link is self._own or link.has_jobs or link.found) and self._forget(link):
            self._closing.append(self._tasks.start("a dismissal", link.close(dismisses=True)))

    def _forget(self, link: Link) -> bool:
        before = len(self._inherited)
        self._inherited = {name: one for name, one in self._inherited.items() if one is not link}
        return len(self._inherited) < before
