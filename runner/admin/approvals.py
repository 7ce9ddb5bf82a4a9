"""Approvals: the attempts that wait for a person, who may answer them, and the answer."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from runner.admin import audit
from runner.admin.context import Context
from runner.admin.lookup import find_visible_run, visible_chains
from runner.admin.results import iso_or_none
from runner.engine import attempts
from runner.engine.questions import accepted
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.masking import run_secrets
from runner.expressions.secrets import MASK, is_secret_name
from runner.expressions.values import Json, show
from runner.plan.build.approvals import api_groups
from runner.plan.model import Chain
from runner.sdk.api import IsoTime
from runner.sdk.errors import ConflictError, ForbiddenError, InvalidError
from runner.sdk.executor import Result
from runner.store.db.connect import Connection
from runner.store.queries import questions
from runner.store.queries.questions import Asked
from runner.timing.instants import iso_millis

_MAX_FOR_A_RUN = 100
_MAX_NAMED = 5
_CURSOR = re.compile(r"([0-9]{1,18})\.([0-9]{1,9})")


@dataclass
class Approval:
    """A process that waits for a person's answer."""

    run_id: str
    chain: str
    process: str
    message: str
    approvers: Annotated[list[str], "Users or groups. With none, anyone who may operate."]
    four_eyes: bool
    parameters: Annotated[dict[str, Any], "The JSON Schema of each value that an approval gives."]
    asked_at: IsoTime
    deadline: IsoTime | None
    barred: Annotated[str, "Why the caller may not answer."] | None


def _describe(asked: Asked, context: Context) -> Approval:
    question = asked.question
    return Approval(
        asked.run_id,
        asked.chain,
        asked.process,
        question["message"],
        question["approvers"],
        question["four_eyes"],
        question["parameters"],
        iso_millis(asked.asked_at),
        iso_or_none(asked.deadline),
        _why_barred(context, question),
    )


def _why_barred(context: Context, question: Mapping[str, Json]) -> str | None:
    def is_among(names: Iterable[str], *own: str) -> bool:
        return not set(map(str.casefold, names)).isdisjoint(map(str.casefold, own))

    actor, approvers = context.actor, question["approvers"]
    if not actor.may("operate"):
        return "you may only look"
    if is_among(question.get("starters", ()), actor.name):
        return "you started this run, so someone else has to answer"
    is_command = actor.name.startswith("os:")  # whoever can open the store can do anything
    if is_command or not approvers or is_among(approvers, *actor.groups):
        return None
    # A group's name stands for its members, and not for a user who happens to be called so.
    if is_among(approvers, actor.name) and not is_among(api_groups(context.project), actor.name):
        return None
    return f"only {' or '.join(approvers)} may answer"


def of_runs(
    context: Context, connection: Connection, seqs: Collection[int]
) -> dict[int, list[Approval]]:
    """Return what each of these runs waits for, in its child runs too."""
    found = defaultdict[int, list[Approval]](list)
    for top, asked in questions.under(connection, context.store.now(), seqs) if seqs else ():
        if context.may_see(asked.chain) and len(found[top]) < _MAX_FOR_A_RUN:
            found[top].append(_describe(asked, context))
    return dict(found)


async def list_approvals(
    context: Context, *, after: str | None = None, limit: int = 50
) -> tuple[list[Approval], int, str | None]:
    """Return a page of approvals, oldest run first, their total, and the `after` of the next."""
    if not (cursor := _CURSOR.fullmatch(after or "0.0")):
        raise InvalidError("`after` must be the `next` of an earlier page")
    key = int(cursor[1]), int(cursor[2])

    def read(connection: Connection) -> tuple[list[Approval], int, str | None]:
        now, chains = context.store.now(), visible_chains(connection, context)
        found = questions.page(connection, now, chains, key, limit + 1)
        following = f"{found[limit - 1].run}.{found[limit - 1].number}" if found[limit:] else None
        listed = [_describe(asked, context) for asked in found[:limit]]
        return listed, questions.count(connection, now, chains), following

    return await context.store.read(read)


async def answer(
    context: Context,
    run_id: str,
    *,
    approves: bool,
    values: Mapping[str, Json] | None = None,
    note: str | None = None,
    process: str | None = None,
) -> str:
    """Approve or reject what a run waits for, and return the run's whole id. The first one wins."""
    if len(note or "") > audit.MAX_NOTE_LENGTH:
        raise InvalidError(f"a note may have at most {audit.MAX_NOTE_LENGTH:,} characters")
    if values and not approves:
        raise InvalidError("a rejection takes no values: give a note")
    row = await find_visible_run(context, run_id)
    under = await context.store.read(
        partial(questions.under, now=context.store.now(), seqs=[row.seq])
    )
    asked = _only_one(row.id, [one for _, one in under if context.may_see(one.chain)], process)
    question, who = asked.question, context.actor.name
    if reason := _why_barred(context, question):
        raise ForbiddenError(reason)
    remark = f": {note}" if note else ""
    given: dict[str, Json] = {}
    if approves:
        given = accepted(question["parameters"], values or {}, context.project.registry.language)
        data = {**given, "approved_by": who, "note": note or ""}
        result = Result(data=data, extras=data, summary=f"approved by {who}{remark}")
    else:
        result = Result(f"rejected by {who}{remark}")

    def work(uow: UnitOfWork) -> None:
        if uow.now >= asked.due_at:
            raise ConflictError(f"the deadline of {asked.process} has passed")
        try:
            attempts.complete(uow, f"{asked.run_id}.{asked.number}", result)
        except ConflictError:
            raise ConflictError(f"{asked.process} has just been answered or ended") from None
        action = "approve" if approves else "reject"
        audit.record(
            uow, context, action, asked.chain, asked.run_id, _audit_note(uow, asked, note, given)
        )
        uow.announce_change()

    # Not `context.transact`: an approver of a called chain need not see the chain that calls it.
    await context.transactor.transact(work, asked.root_chain)
    return row.id


def _audit_note(uow: UnitOfWork, asked: Asked, note: str | None, given: Mapping[str, Json]) -> str:
    """The person's note, and then the values, since the entry outlasts the run."""
    secrets = run_secrets(uow.project, uow.run(asked.run))
    values = ", ".join(f"{k}={MASK if is_secret_name(k) else show(v)}" for k, v in given.items())
    return secrets.mask(" ".join(filter(None, (note, values and f"({values})"))))


def _only_one(run_id: str, found: list[Asked], process: str | None) -> Asked:
    fitting = [one for one in found if process in (None, one.process)]
    if process is not None:  # its own comes before one of the same name in a child run
        fitting = [one for one in fitting if one.run_id == run_id] or fitting
    if len(fitting) == 1:
        return fitting[0]
    if not found:
        raise ConflictError(f"run {run_id} waits for no approval: it may have been answered")
    named = ", ".join(f"{one.process} of run {one.run_id}" for one in found[:_MAX_NAMED])
    if fitting:
        raise InvalidError(f"run {run_id} waits for several approvals: name one, such as {named}")
    raise ConflictError(f"{process} waits for no approval, but these do: {named}")


def check_may_skip(context: Context, chain: Chain) -> None:
    """Raise `ForbiddenError` unless the actor may skip or change a process of this chain."""
    if not context.actor.may("full") and _asks_people(context, chain):
        raise ForbiddenError(f"{chain.id} has an approval, so this needs full access")


def _asks_people(context: Context, chain: Chain) -> bool:
    project = context.transactor.project
    processes = (one.for_each.each if one.for_each else one for one in chain.processes.values())
    plugins = (attempts.executor_of(project, one) for one in processes if one.executor)
    return any(plugin and plugin.asks_people for plugin in plugins) or any(
        _asks_people(context, child) for child in chain.children or ()
    )
