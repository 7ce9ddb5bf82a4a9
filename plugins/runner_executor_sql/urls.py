"""Which database the parameters name."""

import importlib.util
import re
from typing import TYPE_CHECKING

from runner.sdk import ParameterError, Parameters, authored, encoding, require, show
from runner_executor_sql.databases import database_for
from runner_executor_sql.databases.base import Database

if TYPE_CHECKING:
    from sqlalchemy import URL

URL_KEYS = ("host", "port", "user", "password", "database")


def database_of(url: str) -> type[Database] | None:
    """Return the kind of database that a URL names, unless a call or a mistake hides it."""
    backend = re.match(r"(\w+)(\+\w+)?://", url)
    return database_for(backend[1]) if backend else None


def check_url(parameters: Parameters, default_url: str = "") -> None:
    """Raise `ValueError` at load if `url` is no database URL, or its driver is not installed."""
    url = parameters.get("url", default_url)
    if database := database_of(url):
        if database.needs and not importlib.util.find_spec(database.needs[0]):
            require(*database.needs)
        for key in database.unused_keys & parameters.keys():
            raise ParameterError(f"{url.partition(':')[0]} does not use this key", key)
    elif not re.match(r"\w*@\w+\(", url):
        raise ParameterError("url must look like postgresql://... or sqlite:///file.db", "url")


def database_url(parameters: Parameters, default_url: str = "") -> "URL":
    """Return `url`, with its parts replaced by the keys that name one."""
    from sqlalchemy import make_url

    url = make_url(encoding.connection_url(parameters.get("url", default_url), "the database"))
    host, port, user, password, database = (
        show(authored(parameters.get(key), f"the database's {key}")) or None for key in URL_KEYS
    )
    return url.set(None, user, password, host, int(port) if port else None, database)
