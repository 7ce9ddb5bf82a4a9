"""Chains and monitors that are kept in the store. Those in files are read-only here."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Literal, TypeAlias, cast

from runner.admin import audit, documents
from runner.admin.context import Context
from runner.engine.unit_of_work import UnitOfWork
from runner.expressions.secrets import MASK
from runner.expressions.values import Json
from runner.plan.load import StoredChain
from runner.plan.model import Project
from runner.plan.problems import PlanError, Problem, unknown
from runner.plan.values.documents import note_document_secrets
from runner.sdk.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from runner.store.db.connect import Connection
from runner.store.queries import rule_state, stored_chains
from runner.store.queries.stored_chains import StoredRow
from runner.threads import in_thread

Kind: TypeAlias = Literal["chain", "monitor"]
Stored: TypeAlias = dict[str, StoredRow]


class InvalidEditError(InvalidError):
    """An edit with which the project would not load. `problems` says where and why."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


@dataclass
class StoredInfo:
    """A stored chain or monitor with its secrets masked."""

    id: str
    kind: Kind
    version: Annotated[str, "Send it as If-Match, so as not to undo another's edit."]
    document: dict[str, Json]


def describe_stored(project: Project, row: StoredRow) -> StoredInfo:
    if row.id not in project.chains:  # what is not loaded has not made its secrets known
        note_document_secrets(project, row.document)
    shown = documents.masked(project.secrets, row.document)
    return StoredInfo(row.id, cast(Kind, row.kind), row.version, shown)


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

    async def add(self, kind: Kind, new: Sequence[Json], *, replace: bool = False) -> list[Problem]:
        return await self.add_all([StoredChain(kind, one) for one in new], replace=replace)

    async def add_all(self, new: Sequence[StoredChain], *, replace: bool = False) -> list[Problem]:
        """Store all of these chains or none, and return the warnings about them."""

        def change(stored: Stored) -> None:
            ids = [_id_of(one.document) for one in new]
            if len(set(ids)) < len(ids):
                raise InvalidError("two of these have the same id")
            for chain_id, one in zip(ids, new, strict=True):
                self._check_editable(chain_id, stored)
                if chain_id in stored and not replace:
                    raise ConflictError(f"{chain_id} exists already: update it, or use another id")
                if chain_id not in stored:
                    _check_new_id(one, chain_id)
                stored[chain_id] = self._row(one, stored)

        return await self._edit(change)

    async def update(self, chain_id: str, rewrite: Callable[[StoredRow], Json]) -> list[Problem]:
        """Replace a document with what `rewrite` makes of it. Masked secrets are restored."""

        def change(stored: Stored) -> None:
            before = self._stored(chain_id, stored)
            document = rewrite(before)
            if _id_of(document) != chain_id:
                raise InvalidError(f"the id must stay {chain_id!r}: to rename, add and remove")
            stored[chain_id] = self._row(StoredChain(before.kind, document), stored)

        return await self._edit(change)

    async def remove(
        self, chain_id: str, check: Callable[[StoredRow], None] = lambda _: None
    ) -> None:
        """Delete a stored chain, unless `check` raises. Its accepted runs go on.

        Its history stays, but a chain that takes its id does not inherit its totals or its pause.
        """

        def change(stored: Stored) -> None:
            check(self._stored(chain_id, stored))
            del stored[chain_id]

        await self._edit(change, removed=chain_id)

    async def find(self, chain_id: str) -> StoredRow:
        """Return a stored chain, disabled or not. Its secrets are not masked."""
        return self._stored(chain_id, {row.id: row for row in await self.export()})

    async def export(self) -> list[StoredRow]:
        """Return the stored chains, disabled ones too. Their secrets are not masked."""
        rows = await self.context.store.read(stored_chains.read_all)
        return [row for row in rows if self.context.may_see(row.id)]

    async def _edit(self, change: Callable[[Stored], None], *, removed: str = "") -> list[Problem]:
        while True:
            version, before = await self.context.store.read(_read)
            after = dict(before)
            await in_thread(change, after)
            project = await self._check(after, before, may_stay_broken=bool(removed))
            written = [row for name, row in after.items() if before.get(name) is not row]

            def save(uow: UnitOfWork) -> int | None:
                if stored_chains.locked_version(uow.tx) != version:  # noqa: B023
                    return None  # another edit came first, and this one was not checked with it
                if removed:
                    _forget(uow, removed)
                    audit.record(uow, self.context, "remove", removed)
                for row in written:  # noqa: B023
                    action = "update" if row.id in before else "add"  # noqa: B023
                    audit.record(uow, self.context, action, row.id)
                uow.effects.wakes_peers = True
                return stored_chains.change(uow.tx, written, before.keys() - after.keys())  # noqa: B023

            if (saved := await self.context.transact(save, removed)) is not None:
                break
        if project is None:
            return []
        if self.apply:
            await self.apply(project, saved)
        names = {StoredChain(row.kind, row.document).name for row in written}
        return [warning for warning in project.warnings if warning.file in names]

    async def _check(
        self, stored: Stored, before: Stored, *, may_stay_broken: bool
    ) -> Project | None:
        def load(rows: Stored) -> Project:
            return self.load(
                [StoredChain(r.kind, r.document, before.get(r.id) is r) for r in rows.values()]
            )

        try:
            return await in_thread(load, stored)
        except PlanError as error:
            errors = [problem for problem in error.problems if problem.is_error]
        if may_stay_broken:
            try:
                await in_thread(load, before)
            except PlanError:
                return None  # removing may be the very fix that it needs
        raise InvalidEditError(errors)

    def _row(self, new: StoredChain, stored: Stored) -> StoredRow:
        """Return the row for a document, with the secrets that its masks stand for."""
        project, now = self.context.project, self.context.store.now()
        before = stored.get(new.document["id"])
        if before:
            describe_stored(project, before)  # makes its secrets known
        document, doubtful = documents.unmasked(
            new.document, before and before.document, project.secrets
        )
        others = chain(
            (place.value() for place in project.places.values()),
            (row.document for row in stored.values()),
        )
        doubtful += documents.copied_masks(document, others, project.secrets)
        if doubtful:
            message = f"{MASK} matches no stored secret: write the secret out, or use @SECRET"
            paths = dict.fromkeys(documents.path_of(document, keys) for keys in doubtful)
            raise InvalidEditError([Problem(new.name, None, path, message) for path in paths])
        return StoredRow(
            document["id"], new.kind, document, before.created_at if before else now, now
        )

    def _stored(self, chain_id: str, stored: Stored) -> StoredRow:
        self._check_editable(chain_id, stored)
        if chain_id not in stored:
            raise NotFoundError(
                unknown("stored chain", chain_id, filter(self.context.may_see, stored))
            )
        return stored[chain_id]

    def _check_editable(self, chain_id: str, stored: Stored) -> None:
        project = self.context.project
        if not self.context.may_see(chain_id):
            raise ForbiddenError(f"{chain_id} is outside the chains that you are limited to")
        if chain_id in project.chains and chain_id not in stored.keys() | project.stored_ids:
            file = project.places[chain_id].source.name
            raise ConflictError(f"{chain_id} is written in {file}: edit it there")


def _read(connection: Connection) -> tuple[int, Stored]:
    version = stored_chains.version(connection)
    return version, {row.id: row for row in stored_chains.read_all(connection)}


def _id_of(document: Json) -> str:
    if not isinstance(document, Mapping) or not isinstance(document.get("id"), str):
        message = 'expected an object with an "id" in double quotes'
        raise InvalidEditError([Problem("", None, "id", message)])
    return str(document["id"])


def _check_new_id(new: StoredChain, chain_id: str) -> None:
    if not chain_id or not chain_id.isprintable() or chain_id != chain_id.strip():
        message = "an id must be one line of printable text, with no space at either end"
    elif chain_id in (".", ".."):
        message = f"{chain_id!r} cannot be part of a URL: use another id"
    else:
        return
    raise InvalidEditError([Problem(new.name, None, "id", message)])


def _forget(uow: UnitOfWork, chain_id: str) -> None:
    """Clear a removed chain's totals, alerts and pause. A pause that holds a backlog stays."""
    counts = uow.chains[chain_id]
    counts.successes = counts.failures = 0
    counts.last_run = counts.last_status = counts.last_success_run = counts.last_success_at = None
    if not counts.queued:
        counts.paused_at = counts.paused_until = counts.unpaused_at = None
    rule_state.save(uow.tx, "alert", chain_id, {})
