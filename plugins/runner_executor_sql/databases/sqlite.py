"""SQLite."""

import contextlib
import re
from typing import Any

from runner.sdk import Json, Parameters
from runner_executor_sql.databases.base import WRITING_VERBS, Database, Statement
from runner_executor_sql.places import Place

_NUMBER = re.compile(r"\s*-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?\s*")
_ORDERINGS = {"<", "<=", ">", ">=", "BETWEEN"}
_EQUALITIES = {"=", "==", "<>", "!="}
_SETTING_VERBS = {"PRAGMA", "ATTACH", "DETACH", "VACUUM", "ANALYZE"}
_STORED_PRAGMAS = {"USER_VERSION", "APPLICATION_ID"}
_PRAGMAS_BETWEEN_TRANSACTIONS = {
    "FOREIGN_KEYS",
    "JOURNAL_MODE",
    "SYNCHRONOUS",
    "TEMP_STORE",
    "WAL_CHECKPOINT",
}
_COMMIT = Statement("COMMIT")


class Sqlite(Database):
    """A connection to a SQLite file."""

    driver = "sqlite+pysqlite"
    takes_one_statement = True
    _has_committed = False

    @classmethod
    def connect_arguments(cls, parameters: Parameters) -> dict[str, Any]:
        return {"isolation_level": None}

    def bare(self, value: Json, place: Place) -> Json:
        """Return text that spells a number as that number, unless a digit of it would be lost.

        Any text sorts after any number, so `count(*) > '5'` would never be true.
        """
        if isinstance(value, str) and (found := _NUMBER.fullmatch(value)):
            number = float(value) if found[1] else int(value)
            if _is_printed_as(number, value) or _is_compared_as_number(place):
                return number
        return super().bare(value, place)

    def in_transaction(self, statements: list[Statement], *, commits: bool) -> list[Statement]:
        """Put one transaction around all the changes, and what cannot be in it on either side."""
        if any(one.verb == "BEGIN" for one in statements):
            return statements
        changes = [at for at, one in enumerate(statements) if _changes_data(one)]
        apart = [at for at, one in enumerate(statements) if _refuses_transaction(one)]
        if not changes:
            has_settings = any(one.verb in _SETTING_VERBS for one in statements)
            return statements if has_settings else [Statement("BEGIN"), *statements]
        if between := [statements[at] for at in apart if changes[0] < at < changes[-1]]:
            raise ValueError(
                f"{' '.join(between[0].words[:2])} cannot be part of the command's transaction:"
                " put it before the first change or after the last"
            )
        settings = (at for at in range(changes[0]) if statements[at].verb in _SETTING_VERBS)
        start = max(settings, default=-1) + 1
        end = min((at for at in apart if at > changes[-1]), default=len(statements))
        rest = [_COMMIT, *statements[end:]] if commits else []
        # A reader that turns writer does not wait for other writers, it fails.
        return [*statements[:start], Statement("BEGIN IMMEDIATE"), *statements[start:end], *rest]

    def execute(self, statement: Statement) -> None:
        import sqlite3

        try:
            super().execute(statement)
        except sqlite3.Error as error:
            reason = re.sub(r'(?s)^near ".*": ', "", str(error)) if statement.has_secret else error
            after = ", after the changes were committed" if self._has_committed else ""
            raise ValueError(f"{reason}{after}") from None
        self._has_committed |= statement is _COMMIT
        if statement.verb == "WITH" and _changes_data(statement):  # the driver counts none of these
            [[count]] = self.connection.execute("SELECT changes()")
            self.results.take_count(0 if "RETURNING" in statement.words else count)

    def cancel(self) -> None:
        self.connection.interrupt()

    def close(self) -> None:
        # A statement that is yet to be collected would keep the transaction, and so its lock.
        with contextlib.suppress(Exception):
            self.connection.rollback()
        super().close()


def _is_printed_as(number: float, text: str) -> bool:
    """Return whether SQLite turns a number into this very text. It prints 15 digits."""
    return text == (str(number) if isinstance(number, int) else f"{number:.15g}")


def _is_compared_as_number(place: Place) -> bool:
    """A column converts what is compared with it or stored in it. No other operand does."""
    if place.before in _EQUALITIES:
        return place.clause == "HAVING" or not place.follows_column
    return bool({place.before, place.after} & _ORDERINGS) or place.function in ("MIN", "MAX")


def _changes_data(statement: Statement) -> bool:
    if statement.verb == "WITH":
        return not WRITING_VERBS.isdisjoint(statement.words)
    if statement.verb == "PRAGMA":
        return "=" in statement.sql and not _STORED_PRAGMAS.isdisjoint(statement.words)
    return statement.verb not in {"SELECT", "VALUES", "EXPLAIN", *_SETTING_VERBS}


def _refuses_transaction(statement: Statement) -> bool:
    if statement.verb == "PRAGMA":
        return not _PRAGMAS_BETWEEN_TRANSACTIONS.isdisjoint(statement.words)
    return statement.verb in ("VACUUM", "DETACH")
