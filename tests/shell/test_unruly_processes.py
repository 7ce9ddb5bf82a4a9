import os
import signal

import psutil

from support import chain, is_alive, wait_for
from support.attempts import run_each

TIMEOUT = {"timeout": {"delay": "2s", "action": "error"}}


def test_none_of_them_hangs_runner(sandbox):
    cases = {
        "BINARY": {"command": r"printf 'a\0\377\376b'"},
        "READS": {"command": "cat; read x; echo $?"},
        "READS_NOTHING": {"command": "sleep 0.1", "stdin": "x" * 1_000_000},
        "ECHOES": {"command": "cat", "stdin": "x" * 3_000_000},
        "CLOSES": {"command": "exec >&- 2>&-; sleep 0.1; exit 4"},
        "LEAVES": {"command": "sleep 300 & echo $! > left; echo done"},
        "GROUP": {"command": "sleep 300 & echo $! > child; sleep 300 | cat"},
        "DEAF": {"command": "trap '' TERM; sleep 300 & echo $! > deaf; wait"},
        "STOPPED": {"command": "trap 'echo bye; exit' TERM; kill -STOP $$"},
    }
    ended = run_each(
        sandbox, "shell", cases, keys=dict.fromkeys(["GROUP", "DEAF", "STOPPED"], TIMEOUT)
    )
    assert is_alive(sandbox.read("left")), "a service that a command starts is left running"
    os.kill(int(sandbox.read("left")), signal.SIGKILL)

    assert ended["BINARY"].stdout == "a\0\ufffd\ufffdb"
    assert ended["READS"].stdout == "1\n"
    assert ended["READS_NOTHING"].status == "success"
    assert ended["ECHOES"].stdout == "x" * 3_000_000
    assert ended["CLOSES"].code == 4
    assert (ended["LEAVES"].status, ended["LEAVES"].stdout) == ("success", "done\n")
    assert {ended[id].status for id in ("GROUP", "DEAF", "STOPPED")} == {"timeout"}
    assert ended["STOPPED"].stdout == "bye\n"
    wait_for(lambda: not is_alive(sandbox.read("child")) and not is_alive(sandbox.read("deaf")))


def test_a_gigabyte_of_output_is_cut_and_does_not_bloat_the_daemon(sandbox):
    sandbox.write_served(chain("flood", "head -c 1073741824 /dev/zero"), chain("small", "true"))
    daemon = psutil.Process(sandbox.start().process.pid)
    sandbox.post("/small")
    sandbox.wait_for_runs(1)
    keeper = sandbox.daemons[0].keeper
    size = lambda: daemon.memory_info().rss + keeper.memory_info().rss  # noqa: E731
    sizes, descriptors = [size()], daemon.num_fds()

    def has_ended():
        sizes.append(size())
        return sandbox.statuses("flood") == ["success"]

    sandbox.post("/flood")
    sandbox.wait(has_ended, timeout=150)
    assert max(sizes) - sizes[0] < 100 * 2**20
    (logged,) = sandbox.query("SELECT sum(length(data)) AS size FROM logs")
    assert 100 * 2**20 < logged["size"] < 100 * 2**20 + 100
    sandbox.wait(lambda: daemon.num_fds() <= descriptors)
    sandbox.wait(lambda: all(one.cmdline() == ["/bin/sh", "-s"] for one in keeper.children()))
