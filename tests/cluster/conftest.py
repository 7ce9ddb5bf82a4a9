import contextlib

import pytest

from support.cluster import Cluster
from support.postgres import Postgres


@pytest.fixture
def cluster(postgres, tmp_path):
    with contextlib.closing(Cluster(tmp_path, postgres.new_database())) as made:
        yield made
        for node in made.daemons:
            assert "Traceback" not in node.log, node.log


@pytest.fixture
def own_postgres(postgres_binaries):
    """A server that the test may stop."""
    with contextlib.closing(Postgres(postgres_binaries)) as server:
        yield server


@pytest.fixture
def fragile_cluster(own_postgres, tmp_path):
    with contextlib.closing(Cluster(tmp_path, own_postgres.new_database())) as made:
        yield made
        for node in made.daemons:
            assert "Traceback" not in node.log, node.log
