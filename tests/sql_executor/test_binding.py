from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.sdk import Outside, join
from runner_executor_sql.binding import bind
from runner_executor_sql.databases import database_for


def statements(backend, style, *parts):
    connection = SimpleNamespace(driver_connection=None)
    dialect = SimpleNamespace(paramstyle=style)
    engine = SimpleNamespace(raw_connection=lambda: connection, dialect=dialect)
    return bind(join(parts), database_for(backend)(engine, {}, None))


fragments = st.sampled_from(
    [*"'\"`\\$;(),#% \n", "--", "/*", "*/", "$$", "E'", "a = ", " LIKE ", "SELECT ", Outside("☠")]
)


@pytest.mark.parametrize("backend", ["sqlite", "postgresql", "mysql", "other"])
@given(parts=st.lists(fragments, max_size=14))
def test_an_outside_value_never_enters_the_sql(backend, parts):
    try:
        made = statements(backend, "format", "SELECT a = ", *parts)
    except ValueError:
        return
    assert not any(set(statement.sql) & set("☠\0") for statement in made)


def test_mysql_reads_its_own_quotes_and_comments():
    value = Outside("x")
    [made] = statements(
        "mysql",
        "format",
        *(r"SELECT 'a\'", value, "', \"", value, '", 5 % 2 # ', value, "\n LIMIT ", Outside("3")),
    )
    assert " ".join(made.sql.split()) == "SELECT %s , %s , 5 %% 2 # ? LIMIT %s"
    assert made.values == ["a'x", "x", 3]


def test_mysql_compares_a_posted_number_as_text():
    [made] = statements("mysql", "format", "DELETE FROM t WHERE token = ", Outside(0))
    assert made.values == ["0"]
