import os
import random
import socket
import time

import psutil

PATIENCE = float(os.environ.get("TEST_PATIENCE", "60"))

_handed_out = set()


def wait_for(condition, timeout=PATIENCE, describe=lambda: ""):
    """Return the condition's first true result. The limit only keeps a failing test finite."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still not so after {timeout} s\n{describe()}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result


def free_port():
    """Below the ephemeral range, so that no outgoing connection takes it before it is used."""
    choose = random.Random(os.urandom(8))
    while True:
        port = choose.randrange(12000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("", port))
            except OSError:
                continue
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
