"""SQLite."""

import re
from collections.abc import Sequence
from typing import Any

from runner.sdk import Json, Parameters
from runner_executor_sql.databases.base import Database, Place, Statement

_NUMBER = re.compile(r"\s*-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?\s*")
_NOT_IN_A_TRANSACTION = {"BEGIN", "VACUUM", "PRAGMA", "DETACH"}


class Sqlite(Database):
    """A connection to a SQLite file."""

    driver = "sqlite+pysqlite"
    takes_one_statement = True

    @classmethod
    def connect_arguments(cls, parameters: Parameters) -> dict[str, Any]:
        return {"isolation_level": None}

    def bare(self, value: Json, place: Place) -> Json:
        # Any text sorts after any number, so `count(*) > '5'` would never be true.
        if isinstance(value, str) and (number := _NUMBER.fullmatch(value)):
            return float(value) if number[1] else int(value)
        return super().bare(value, place)

    def begin(self, statements: Sequence[Statement]) -> None:
        verbs = {word for statement in statements for word in statement.words[:1]}
        if not verbs & _NOT_IN_A_TRANSACTION:
            # A reader that turns writer does not wait for other writers, it fails.
            self.connection.execute("BEGIN" if verbs <= {"SELECT", "WITH"} else "BEGIN IMMEDIATE")

    def cancel(self) -> None:
        self.connection.interrupt()
