import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

from support import Sandbox
from support.mariadb import MariaDb
from support.postgres import Postgres, find_binaries

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture
def sandbox(tmp_path):
    """A project on the default SQLite store."""
    with contextlib.closing(Sandbox(tmp_path)) as made:
        yield made


@pytest.fixture(params=["sqlite", "postgres"])
def on_any_store(request, tmp_path):
    """A project, once on each database."""
    url = request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None
    with contextlib.closing(Sandbox(tmp_path, url)) as made:
        if url:
            made.run("migrate")
        yield made


@pytest.fixture(scope="session")
def postgres_binaries():
    return find_binaries() or pytest.skip("PostgreSQL's initdb is not installed")


@pytest.fixture(scope="session")
def postgres(postgres_binaries):
    """Shared: make a database in it, and never stop it."""
    with contextlib.closing(Postgres(postgres_binaries)) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    """Shared: make a database in it, and never stop it."""
    with contextlib.closing(MariaDb()) as server:
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("FAIL_ON_SKIP"):
        report.outcome = "failed"
    return report
