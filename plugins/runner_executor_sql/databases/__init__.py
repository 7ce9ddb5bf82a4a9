"""What differs between databases: their syntax, and how to connect, stream and cancel."""

from runner_executor_sql.databases.base import Database
from runner_executor_sql.databases.mysql import MySql
from runner_executor_sql.databases.postgres import Postgres
from runner_executor_sql.databases.sqlite import Sqlite

_BY_BACKEND = {
    "postgres": Postgres,
    "postgresql": Postgres,
    "mysql": MySql,
    "mariadb": MySql,
    "sqlite": Sqlite,
}


def database_for(backend: str) -> type[Database]:
    return _BY_BACKEND.get(backend, Database)
