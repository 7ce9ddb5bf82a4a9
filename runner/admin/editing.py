"""Chains and monitors that are kept in the store. Those in files are read-only here."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from runner.admin.context import Context
from runner.engine.unit_of_work import UnitOfWork
from runner.expressions.secrets import MASK, Secrets
from runner.expressions.values import Json
from runner.plan.load import StoredChain
from runner.plan.model import Project
from runner.plan.problems import PlanError, Problem, unknown
from runner.sdk.errors import ConflictError, InvalidError, NotFoundError
from runner.store.db.connect import Connection
from runner.store.queries import stored_chains
from runner.store.queries.stored_chains import StoredRow

Kind: TypeAlias = Literal["chain", "monitor"]
Stored: TypeAlias = dict[str, StoredRow]


class InvalidEditError(InvalidError):
    """An edit with which the project would not load. `problems` says where and why."""

    def __init__(self, message: str, problems: Sequence[Problem]) -> None:
        super().__init__(message)
        self.problems = problems


@dataclass(frozen=True)
class Editor:
    """Adds, changes and removes stored chains.

    Every change is checked by loading the whole project with it, before it is stored.
    """

    context: Context
    load: Callable[[Sequence[StoredChain]], Project]
    """Loads the files with these stored chains. It blocks, and raises `PlanError`."""
    apply: Callable[[Project, int], Awaitable[None]] | None = None
    """Takes up the project that goes with that version of the stored chains."""

    async def add(
        self, kind: Kind, documents: Sequence[Json], *, replace: bool = False
    ) -> list[Problem]:
        return await self.add_all([StoredChain(kind, one) for one in documents], replace=replace)

    async def add_all(self, new: Sequence[StoredChain], *, replace: bool = False) -> list[Problem]:
        """Store all of these chains or none, and return the warnings about them."""

        def change(stored: Stored) -> None:
            ids = [_id_of(one.document) for one in new]
            if len(set(ids)) < len(ids):
                raise InvalidError("two of these have the same id")
            for chain_id, one in zip(ids, new, strict=True):
                self._refuse_file_chain(chain_id, stored)
                if chain_id in stored and not replace:
                    raise ConflictError(f"{chain_id} exists already: update it, or use another id")
                stored[chain_id] = _row(one.kind, one.document, stored.get(chain_id))

        return await self._edit(change)

    async def update(self, chain_id: str, rewrite: Callable[[StoredRow], Json]) -> list[Problem]:
        """Replace a document with what `rewrite` makes of it. Masked secrets are restored."""

        def change(stored: Stored) -> None:
            before = self._stored(chain_id, stored)
            document = _unmasked(rewrite(before), before.document, self.context.project.secrets)
            if _id_of(document) != chain_id:
                raise InvalidError(f"the id must stay {chain_id!r}: to rename, add and remove")
            stored[chain_id] = _row(before.kind, document, before)

        return await self._edit(change)

    async def remove(self, chain_id: str) -> None:
        """Delete a stored chain. Its history stays, and its accepted runs go on."""

        def change(stored: Stored) -> None:
            del stored[self._stored(chain_id, stored).id]

        await self._edit(change, may_stay_broken=True)

    async def export(self) -> list[StoredRow]:
        """Return the stored chains, disabled ones too. Their secrets are not masked."""
        return await self.context.store.read(stored_chains.read_all)

    async def _edit(
        self, change: Callable[[Stored], None], *, may_stay_broken: bool = False
    ) -> list[Problem]:
        while True:
            version, before = await self.context.store.read(_read)
            after = dict(before)
            change(after)
            project = await self._check(after, before if may_stay_broken else None)
            written = [row for name, row in after.items() if before.get(name) is not row]

            def save(uow: UnitOfWork) -> int | None:
                if stored_chains.locked_version(uow.tx) != version:  # noqa: B023
                    return None  # another edit came first, and this one was not checked with it
                uow.effects.wakes_peers = True
                return stored_chains.change(uow.tx, written, before.keys() - after.keys())  # noqa: B023

            if (saved := await self.context.transact(save)) is not None:
                break
        if project is None:
            return []
        if self.apply:
            await self.apply(project, saved)
        names = {StoredChain(row.kind, row.document).name for row in written}
        return [warning for warning in project.warnings if warning.file in names]

    async def _check(self, stored: Stored, unless_broken: Stored | None) -> Project | None:
        def load(rows: Stored) -> Project:
            return self.load([StoredChain(row.kind, row.document) for row in rows.values()])

        try:
            return await asyncio.to_thread(load, stored)
        except PlanError as error:
            errors = [problem for problem in error.problems if problem.is_error]
        if unless_broken is not None:
            try:
                await asyncio.to_thread(load, unless_broken)
            except PlanError:
                return None  # removing may be the very fix that it needs
        raise InvalidEditError("\n".join(map(str, errors)), errors)

    def _stored(self, chain_id: str, stored: Stored) -> StoredRow:
        self._refuse_file_chain(chain_id, stored)
        if chain_id not in stored:
            raise NotFoundError(unknown("stored chain", chain_id, stored))
        return stored[chain_id]

    def _refuse_file_chain(self, chain_id: str, stored: Stored) -> None:
        project = self.context.project
        if chain_id in project.chains and chain_id not in stored.keys() | project.stored_ids:
            file = project.places[chain_id].source.name
            raise ConflictError(f"{chain_id} is written in {file}: edit it there")


def _read(connection: Connection) -> tuple[int, Stored]:
    version = stored_chains.version(connection)
    return version, {row.id: row for row in stored_chains.read_all(connection)}


def _id_of(document: Json) -> str:
    if not isinstance(document, Mapping) or not isinstance(document.get("id"), str):
        problem = Problem("", None, "id", 'expected an object with an "id" in double quotes')
        raise InvalidEditError(problem.message, [problem])
    if not document["id"] or not document["id"].isprintable():
        raise InvalidError("an id is one line of printable text")
    return str(document["id"])


def _row(kind: str, document: Json, before: StoredRow | None) -> StoredRow:
    now = time.time()
    return StoredRow(document["id"], kind, document, before.created_at if before else now, now)


def _unmasked(new: Json, old: Json, secrets: Secrets) -> Json:
    originals = {secrets.mask(text): text for text in _texts(old)}

    def restore(node: Json, before: Json) -> Json:
        if isinstance(node, dict):
            known = before if isinstance(before, dict) else {}
            return {key: restore(child, known.get(key)) for key, child in node.items()}
        if isinstance(node, list):
            aligned = (
                before
                if isinstance(before, list) and len(before) == len(node)
                else [None] * len(node)
            )
            return [restore(child, was) for child, was in zip(node, aligned, strict=True)]
        if not isinstance(node, str) or MASK not in node:
            return node
        if isinstance(before, str) and secrets.mask(before) == node:
            return before
        if any(MASK in masked and masked != text for masked, text in originals.items()):
            raise InvalidError(
                f"{node!r} holds {MASK} where a secret was: write the secret out again"
            )
        return node

    return restore(new, old)


def _texts(node: Json) -> list[str]:
    if isinstance(node, dict | list):
        children = node.values() if isinstance(node, dict) else node
        return [text for child in children for text in _texts(child)]
    return [node] if isinstance(node, str) else []
