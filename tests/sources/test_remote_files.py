"""The remote-files trigger and the transfer executor, against OpenSSH and MinIO."""

import asyncio
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from runner.sdk import Outside, join
from runner.sdk.testing import outside, try_executor
from runner_remote_files.location import locate
from runner_remote_files.systems.local import LocalFiles
from runner_remote_files.transfer import TransferExecutor
from runner_remote_files.trigger import RemoteFilesTrigger
from support import chain, free_port, process, wait_for
from support.polling import Polled

AWKWARD = "-a b%20é*[1]#?$(x).csv"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


def folder_at(path, prefix="", keys=None):
    def put(name, content):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)

    def files():
        found = (one for one in path.rglob("*") if one.is_file())
        return {str(one.relative_to(path)): one.read_bytes() for one in found}

    path.mkdir()
    return SimpleNamespace(url=f"{prefix}{path}", keys=keys or {}, put=put, files=files, path=path)


@pytest.fixture
def place(request, tmp_path):
    """Makes a folder of the given kind, with its `url` and `keys`."""

    def make(kind):
        if kind == "s3":
            server = request.getfixturevalue("minio")
            bucket, store = server.new_bucket()

            def files():
                paths = (one["path"] for one in store.list().collect())
                return {path: bytes(store.get(path).bytes()) for path in paths}

            url = f"s3://{bucket}"
            return SimpleNamespace(url=url, keys=server.keys(), put=store.put, files=files)
        path = tmp_path / os.urandom(4).hex()
        if kind == "local":
            return folder_at(path)
        server = request.getfixturevalue("sshd")
        return folder_at(path, f"sftp://127.0.0.1:{server.port}", server.keys)

    return make


def watch(remote, path="/", **keys):
    parameters = {"url": remote.url + path, "initial": True, "settle": 0, **remote.keys, **keys}
    return Polled(RemoteFilesTrigger, parameters)


def names(firings):
    return sorted(values["remote_name"] for values in firings)


def transfer(source, target, **keys):
    return asyncio.run(try_executor(TransferExecutor, {"from": source, "to": target, **keys}))


def end(where, path):
    return {"url": join([where.url, path]), **where.keys}


@pytest.mark.parametrize("kind", ["sftp", "s3"])
def test_which_files_fire_and_what_their_runs_get(place, kind):
    remote = place(kind)
    for name in (AWKWARD, "empty", "2030/b.csv", "old/c.csv", "d.csv.part", ".e.csv"):
        remote.put(f"in/{name}", b"" if name == "empty" else name.encode())
    remote.put("inner/f.csv", b"beside")

    bench = watch(remote, "/in", download_to="inbox")
    fired = {values["remote_name"]: values for values in bench.poll()}
    assert fired.keys() == {AWKWARD, "empty", "2030/b.csv", "old/c.csv"}
    assert fired["2030/b.csv"] == {
        "file_name": "inbox/2030/b.csv",
        "file_size": 10,
        "file_url": f"{remote.url}/in/2030/b.csv",
        "remote_name": "2030/b.csv",
    }
    assert Path(fired[AWKWARD]["file_name"]).read_text() == AWKWARD
    assert (bench.poll(), bench.problem) == ([], None)

    assert [one["file_name"] for one in watch(remote, "/in/*.csv").poll()] == [f"./{AWKWARD}"]
    assert names(watch(remote, "/in/**/*.csv", ignore=["old", "-*"]).poll()) == ["2030/b.csv"]
    assert names(watch(remote, "/in/2030/b.csv").poll()) == ["b.csv"]
    assert watch(remote, "/in/not-yet.csv").poll() == []


@pytest.mark.parametrize("kind", ["sftp", "s3"])
def test_a_new_version_spares_the_download_of_the_last_and_a_large_file_is_held_back(place, kind):
    remote = place(kind)
    bench = watch(remote, download_to="inbox", max_size=100)
    remote.put("a.csv", b"first")
    remote.put("huge", b"x" * 101)
    (first,) = bench.poll()
    assert "huge has 101 bytes, which is over max_size" in bench.problem
    remote.put("a.csv", b"second")
    (second,) = bench.poll()
    assert [Path(one["file_name"]).read_text() for one in (first, second)] == ["first", "second"]
    assert Path(second["file_name"]).name == "a.csv"


def test_a_file_that_is_being_uploaded_by_sftp_does_not_fire(place):
    remote = place("sftp")
    bench = watch(remote, download_to="inbox", settle="1ms")
    for size in range(1, 4):
        remote.put("a.csv", b"x" * size)
        assert bench.poll() == []
    fetch = bench.trigger.fetch

    async def growing_meanwhile(item):
        remote.put("a.csv", b"x" * 9)
        return await fetch(item)

    bench.trigger.fetch = growing_meanwhile
    assert (bench.poll(), os.listdir("inbox"), bench.problem) == ([], [], None)
    bench.trigger.fetch = fetch
    assert wait_for(bench.poll)[0]["file_size"] == 9
    assert RemoteFilesTrigger({"url": remote.url}, None).settle == 30


def test_s3_is_listed_in_pages_and_neither_an_open_upload_nor_a_folder_fires(place, minio):
    remote = place("s3")
    bucket = remote.url.removeprefix("s3://")
    assert "UploadId" in minio.curl(f"{bucket}/open.csv?uploads=", "-X", "POST")
    assert minio.curl(f"{bucket}/folder/", "-X", "PUT", "-H", "content-length: 0") is not None
    for number in range(1005):
        remote.put(f"{number:04}", b"x")
    bench = watch(remote)
    assert names(bench.poll()) == [f"{number:04}" for number in range(1005)]
    assert (bench.poll(), bench.problem) == ([], None)


def test_links_lead_neither_off_the_server_nor_out_of_the_download_folder(place, tmp_path):
    remote = place("sftp")
    remote.put("planted/a.csv", b"a")
    remote.put(os.fsdecode(b"caf\xe9"), b"latin-1")
    (tmp_path / "private").write_text("private")
    (remote.path / "link").symlink_to(tmp_path / "private")
    os.mkdir("inbox")
    os.symlink(tmp_path, "inbox/planted")
    bench = watch(remote, download_to="inbox")
    assert [Path(one["file_name"]).read_text() for one in bench.poll()] == ["latin-1"]
    assert "out of the folder" in bench.problem
    assert not (tmp_path / "a.csv").exists()


def test_a_source_that_cannot_be_listed_says_why(place):
    sftp, s3 = place("sftp"), place("s3")
    with pytest.raises(OSError, match=r"/typo/: no such file or folder"):
        watch(sftp, "/typo").poll()
    with pytest.raises(OSError, match="ssh-keyscan"):
        watch(sftp, known_hosts=os.devnull).poll()
    with pytest.raises(OSError, match=r"^s3://test-\w+/?: .*\(SignatureDoesNotMatch\)$"):
        watch(s3, secret_access_key="wrong").poll()
    with pytest.raises(OSError, match="NoSuchBucket"):
        watch(s3, url="s3://no-such-bucket").poll()
    closed = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(OSError, match=rf"GET {closed}/test-\w+ - HTTP error"):
        watch(s3, endpoint=closed).poll()


@pytest.mark.parametrize("target_kind", ["local", "sftp", "s3"])
@pytest.mark.parametrize("source_kind", ["local", "sftp", "s3"])
def test_files_are_copied_and_moved_between_any_two_places(place, source_kind, target_kind):
    source, target = place(source_kind), place(target_kind)
    content = {AWKWARD: b"awkward", "deep/large.csv": os.urandom(9 * 2**20), "empty.csv": b""}
    for name, data in (content | {"stays.txt": b"stays"}).items():
        source.put(f"out/{name}", data)
    target.put("renamed", b"replaced")

    transfer(end(source, join(["/out/", outside(AWKWARD)])), end(target, "/renamed"))
    moved = transfer(end(source, "/out/**/*.csv"), end(target, "/in"), move=True).result

    assert source.files() == {"out/stays.txt": b"stays"}
    assert target.files() == {f"in/{n}": data for n, data in content.items()} | {
        "renamed": b"awkward"
    }
    assert moved.extras == {"files": 3, "bytes": 9 * 2**20 + 7}
    assert moved.data[2] == {
        "from": f"{source.url}/out/empty.csv",
        "to": f"{target.url}/in/empty.csv",
        "size": 0,
    }


@pytest.mark.parametrize("kind", ["local", "sftp", "s3"])
def test_a_transfer_that_cannot_be_done_loses_nothing(place, kind):
    there = place(kind)
    there.put("a", b"a")
    there.put("b", b"b")
    with pytest.raises(ValueError, match="the same file"):
        transfer(end(there, "/a"), end(there, "/"), move=True)
    with pytest.raises(OSError, match="overwrite is false"):
        transfer(end(there, "/a"), end(there, "/b"), move=True, overwrite=False)
    with pytest.raises(ValueError, match="several files need a folder"):
        transfer(end(there, "/*"), "one.csv", move=True)
    for as_for_scp in ("me@host:in", "host:/in", "sftp:/host/in"):
        with pytest.raises(ValueError, match="sftp://user@host/path"):
            transfer(end(there, "/a"), as_for_scp, move=True)
    for missing in ("/c", "/*.csv"):
        assert "there is no file at" in transfer(end(there, missing), "x").result.error
        assert transfer(end(there, missing), "x", allow_empty=True).result.data == []
    assert there.files() == {"a": b"a", "b": b"b"}


@pytest.mark.parametrize("kind", ["local", "sftp", "s3"])
def test_files_are_archived_inside_their_own_folder_once(place, kind):
    there = place(kind)
    for name in "ab":
        there.put(f"in/{name}", b"")
        transfer(end(there, "/in/"), end(there, "/in/done/"), move=True)
    assert sorted(there.files()) == ["in/done/a", "in/done/b"]


@pytest.mark.parametrize("kind", ["local", "sftp"])
def test_a_private_file_stays_private(place, kind, monkeypatch):
    there = place(kind)
    monkeypatch.setenv("HOME", os.getcwd())
    Path("key").touch(0o600)
    transfer("~/key", end(there, "/"), move=True)
    Path("open").touch(0o644)
    transfer("open", end(there, "/key"))
    transfer(end(there, "/key"), "~/back")
    assert os.stat("back").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("size", [10, 20 * 2**20])
@pytest.mark.parametrize("mishap", ["change", "kill"])
@pytest.mark.parametrize("kind", ["local", "sftp", "s3"])
def test_a_file_appears_whole_or_not_at_all(place, kind, mishap, size, monkeypatch, request):
    source, target = place("local"), place(kind)
    source.put("a", bytes(size))
    target.put("a", b"old")
    chunks, tasks = LocalFiles.chunks, []

    async def interrupted(self, file):
        async for chunk in chunks(self, file):
            yield chunk
        if mishap == "kill":
            tasks[0].cancel()
            await asyncio.sleep(60)
        source.put("a", b"other")

    async def move():
        tasks.append(asyncio.current_task())
        parameters = {"from": f"{source.url}/a", "to": end(target, "/a"), "move": True}
        await try_executor(TransferExecutor, parameters)

    monkeypatch.setattr(LocalFiles, "chunks", interrupted)
    with pytest.raises((OSError, asyncio.CancelledError)) as raised:
        asyncio.run(move())
    assert raised.type is asyncio.CancelledError if mishap == "kill" else raised.match("changed")
    assert (target.files(), list(source.files())) == ({"a": b"old"}, ["a"])
    if kind == "s3":
        uploads = request.getfixturevalue("minio").curl(f"{target.url[5:]}?prefix=a&uploads=")
        assert "<Upload>" not in uploads


def test_a_download_outside_the_working_directory_can_be_sent_on(sandbox, place, tmp_path):
    source, target = place("sftp"), place("s3")
    source.put("a.csv", b"a")
    trigger = {"id": "remote-files", "url": source.url, "initial": True, "settle": 0, **source.keys}
    trigger["download_to"] = str(tmp_path / "inbox")
    send = process(
        "SEND", "transfer", {"from": "@GV(file_name)", "to": end(target, "/"), "move": True}
    )
    sandbox.write(chain("MAIN", send, triggers=[trigger]))
    sandbox.start()
    assert sandbox.wait_for_runs(1)[0]["reason"] is None
    assert (target.files(), os.listdir(tmp_path / "inbox")) == ({"a.csv": b"a"}, [])


def test_a_transfer_that_a_crash_cut_short_is_done_by_its_retry(sandbox, place):
    target = place("sftp")
    sandbox.write_file("a.csv", "content")
    crashing = """
import os
from runner_remote_files.systems.sftp import SftpFiles
if "CRASH" in os.environ:
    SftpFiles._replace = lambda *_: os.kill(os.getpid(), 9)
"""
    sandbox.install("crashing", crashing)
    keys = {"from": "a.csv", "to": f"{target.url}/", "move": True, **target.keys}
    sandbox.write(chain("MAIN", process("SEND", "transfer", keys, retries=1)))
    daemon = sandbox.start(env={"CRASH": "1"})
    sandbox.run("start", "MAIN")
    assert daemon.wait() == -9
    assert [name[0] for name in target.files()] == ["."]
    sandbox.start()
    assert sandbox.wait_for_runs(1)[0]["status"] == "success"
    assert (target.files(), sandbox.read("a.csv")) == ({"a.csv": b"content"}, "")


@pytest.mark.parametrize(
    "parts",
    [
        [Outside("sftp://elsewhere/a")],
        ["sftp://", Outside("elsewhere"), "/a"],
        ["sftp://host", Outside(".elsewhere/a")],
        ["sftp://host/in/", Outside("../a")],
        ["sftp://host/in/.", Outside("."), "/a"],
        ["s3://bucket/in/", Outside(""), "/"],
        ["s3://bucket/in/", Outside(".")],
        ["out/", Outside("../../a")],
        [Outside("/etc/passwd")],
    ],
)
def test_outside_data_chooses_no_server_and_leaves_no_folder(parts):
    with pytest.raises(ValueError, match="from outside"):
        locate(join(parts))


def test_how_a_url_is_read():
    secret = Outside("p/a@s:s?x=", is_secret=True)
    location = locate(join(["sftp://me:", secret, "@host:2222/~/my%20in ", outside("%20*"), "/*"]))
    assert (location.path, location.pattern) == ("my in %20*/", "*")
    assert str(location) == "sftp://host:2222/~/my in %20*/*"
    whole = locate(join([Outside("s3://key:secret@bucket/in", is_secret=True), "/a.csv"]))
    assert (str(whole), whole.server.password) == ("s3://bucket/in/a.csv", "secret")
    assert locate(join(["sftp://host/~/", outside("/etc/passwd")])).path == "etc/passwd"
    assert locate(join(["sftp://host/", outside("~/a")])).path == "/~/a"
    assert locate(join(["/", outside("/srv/a")])).path == "//srv/a"
    for start in ("s3://bucket/", "in/"):
        literal = locate(join([start, Outside("{a,b}*", is_secret=True), ".csv"]))
        assert (literal.path[-10:], literal.pattern) == ("{a,b}*.csv", "")
    with pytest.raises(ValueError, match="takes no query"):
        locate("s3://bucket/in?endpoint=x")
