import contextlib

import pytest

from support.cluster import Cluster


@pytest.fixture
def cluster(postgres, tmp_path):
    with contextlib.closing(Cluster(tmp_path, postgres.new_database())) as made:
        yield made
        for node in made.daemons:
            assert "Traceback" not in node.log, node.log
