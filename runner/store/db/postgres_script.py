"""Several prepared statements in one message to PostgreSQL.

The driver's pipeline also saves the round trips, but spends more on each statement than the server.
"""

from typing import Any

from psycopg import pq, sql


class Script:
    """Gathers statements for one connection, and sends them together."""

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor
        self._escape = pq.Escaping(cursor.connection.pgconn).escape_literal
        self._names: dict[str, bytes] = {}
        """Of the statements that are prepared."""
        self._parts: list[bytes] = []

    def add(self, statement: bytes) -> None:
        """Add a statement that needs no plan."""
        self._parts.append(statement)

    def call(self, query: str, *arguments: object) -> None:
        """Add a statement with one or more `$1` parameters."""
        if (name := self._names.get(query)) is None:
            name = self._names[query] = b"runner_%d" % len(self._names)
            self._parts.append(b"PREPARE %b AS %b\n" % (name, query.encode()))
        self._parts.append(b"EXECUTE %b(%b)" % (name, b",".join(map(self._literal, arguments))))

    def send(self) -> list[list[Any]]:
        """Returns the rows of each statement that has any. If one fails, the rest is skipped."""
        if not self._parts:
            return []
        script, self._parts = b";".join(self._parts), []
        cursor = self._cursor.execute(script, prepare=False)
        return [one.fetchall() for one in cursor.results() if one.rownumber is not None]

    def roll_back(self) -> None:
        """The driver drops all prepared statements after some rollbacks, so this does after all."""
        self._names.clear()
        self._parts.clear()
        self._cursor.execute("ROLLBACK; DEALLOCATE ALL", prepare=False)

    def _literal(self, value: object) -> bytes:
        if isinstance(value, str):
            return self._escape(value.encode())
        if isinstance(value, list) and all(type(one) in (str, int) for one in value):
            return self._escape(_as_array(value).encode())
        return sql.Literal(value).as_bytes(self._cursor)


def _as_array(items: list[str | int]) -> str:
    """An array's text. The driver's own way to it costs more than the statement."""
    quoted = (str(one).replace("\\", "\\\\").replace('"', '\\"') for one in items)
    return '{"' + '","'.join(quoted) + '"}' if items else "{}"
