import os

import pytest


@pytest.fixture
def sandbox(sandbox, postgres):
    sandbox.env["RUNNER_STORE"] = postgres.new_database()
    return sandbox


def test_a_shared_folder_fires_once_for_each_file_across_a_takeover(sandbox, drop):
    drop.plan(MAIN={"file_name": "in"})
    drop.write("in/old")
    sandbox.run("migrate")
    first = sandbox.start()
    sandbox.start()
    names = ["in/a", os.fsdecode(b"in/caf\xe9")]
    for name in names:
        drop.write(name)
    drop.expect(MAIN=names)

    first.kill()
    drop.write("in/later")
    drop.expect(MAIN=[*names, "in/later"])
