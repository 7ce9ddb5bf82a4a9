"""The filesystem executor."""

import asyncio
import errno
import os
from pathlib import Path

import pytest

from runner.sdk import join
from runner.sdk.testing import outside, try_executor
from runner_executor_filesystem import FileSystemExecutor
from support import chain, process, shell


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    (tmp_path / "here/data/sub").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here")
    for name, size in {"a.log": 1536, "b.log": 1, "sub/a.log": 2, "*": 3}.items():
        Path("data", name).write_bytes(bytes(size))


def do(operation, path, **keys):
    parameters = {"operation": operation, "path": path, **keys}
    return asyncio.run(try_executor(FileSystemExecutor, parameters)).result


def tree():
    return sorted(str(path) for path in Path().rglob("*") if not path.is_dir())


def test_a_plan_of_runnertys_runs_unchanged(sandbox):
    sandbox.write_file("a.log", "x" * 1536)
    sandbox.write_file("b.zip", "x")
    order = {"orderBy": {"attribute": ["size", "file"], "order": "desc"}}
    keys = {"path": ["./*.zip", "./*.log"], "operation": "ls", "options": order}
    first = "@GV(PROCESS_EXEC_FIRST_MATCH_FILE) @GV(PROCESS_EXEC_FIRST_MATCH_SIZEH)"
    share = [{"key": "BIG", "name": "FILE", "value": first}]
    sandbox.write(
        chain(
            "MAIN",
            process("LS", "filesystem_default", keys, output_share=share),
            shell("USE", "echo @GV(BIG_FILE) > out.txt", depends_process="LS"),
        ),
        config={
            "executors": [{"id": "filesystem_default", "type": "@runnerty-executor-filesystem"}]
        },
    )
    sandbox.force()
    assert sandbox.lines() == ["a.log 1.5KB"]


def test_ls_and_stat():
    os.utime("data/b.log", (0, 86400.5))
    assert [row["file"] for row in do("ls", "data").data] == ["*", "a.log", "b.log", "sub"]
    folder, file, missing = do("stat", ["data", "data/b*", "typo"]).data
    assert (folder["isDirectory"], folder["isFile"], folder["path"]) == (1, 0, "data")
    assert (file["mtimeMs"], file["size"], file["sizeH"]) == (86400500, 1, "1B")
    assert file["mtime"].startswith("1970-01-02T00:00:00.500")
    assert missing == {"file": "typo", "path": "typo", "exists": 0}
    nothing = do("ls", ["typo", "*.typo"])
    assert (nothing.data, nothing.extras["first_match"]["exists"]) == ([], 0)


def test_the_operations_that_change_files():
    do("mkdir", ["new/deep", "data"])
    do("touch", "new/flags/done")
    assert do("mv", "data/*.log", destinationPath="old/").data == ["old/a.log", "old/b.log"]
    do("mv", "old/b.log", destinationPath="new/deep")
    do("chmod", "old/*", permissionsMode="640")
    do("chown", "old/*", uid=os.getuid(), guid=os.getgid())
    do("symlink", "old", destinationPath="current")
    assert os.stat("current/a.log").st_mode & 0o777 == 0o640
    for name, path in (("new/from-link", "../old"), ("new/from-here", "old")):
        do("symlink", path, destinationPath=name)
        assert os.readlink(name) == "../old"
    do("rm", ["current", "data/**", "typo", "new/from-{link,here}"])
    assert tree() == ["new/deep/b.log", "new/flags/done", "old/a.log"]


def test_a_move_to_another_disk_keeps_the_content(monkeypatch):
    replace = os.replace

    def across_disks(source, target):
        if not os.fspath(source).endswith(".part"):
            raise OSError(errno.EXDEV, "another disk")
        replace(source, target)

    monkeypatch.setattr(os, "replace", across_disks)
    do("mv", "data/a.log", destinationPath="there.log")
    assert (os.path.getsize("there.log"), os.path.exists("data/a.log")) == (1536, False)


@pytest.mark.parametrize(
    ("operation", "path", "keys", "error"),
    [
        ("mv", "data/*.log", {"destinationPath": "one"}, "end it with a /"),
        ("mv", "data/**/a.log", {"destinationPath": "old/"}, "to one name"),
        ("mv", "typo", {"destinationPath": "old/"}, "No such file"),
        ("mv", "data", {}, 'needs "destinationPath"'),
        ("mv", "data/a.log", {"destinationPath": join(["old/", outside("../x")])}, "from outside"),
        ("rm", "data", {"destinationPath": "trash"}, "does not use this key"),
        ("rm", ".", {}, "in which runner itself works"),
        ("rm", "", {}, "empty"),
        *(
            ("rm", join(["data/", outside(one)]), {}, "from outside")
            for one in ("", ".", "/", "..")
        ),
        ("rm", join(["data/", outside(""), "/*"]), {}, "from outside"),
        ("rm", outside("/tmp/elsewhere/a"), {}, "write a / before the value"),
        ("symlink", "typo", {"destinationPath": "link"}, "No such file"),
        ("chmod", "data", {"permissionsMode": "u+x"}, "octal"),
    ],
)
def test_a_mistake_fails_and_loses_nothing(operation, path, keys, error):
    before = tree()
    with pytest.raises((ValueError, OSError), match=error):
        do(operation, path, **keys)
    assert tree() == before


def test_outside_data_is_no_pattern():
    assert do("rm", join(["data/", outside("*")])).data == ["data/*"]
    assert len(tree()) == 3
