import asyncio
import os
import shutil
import socket
import subprocess
import threading
from types import SimpleNamespace

import asyncssh
import pytest

from support import free_port, is_alive, wait_for
from support.attempts import run_each
from support.shells import ATTACKS

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
VALUE = "".join(ATTACKS)


def make_key(path, passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def keys(tmp_path):
    if not SSHD:
        pytest.skip("OpenSSH's sshd is not installed")
    folder, port = tmp_path / "ssh", free_port()
    folder.mkdir()
    (folder / "known").write_text(f"[127.0.0.1]:{port} {make_key(folder / 'host')}")
    (folder / "changed").write_text(f"[127.0.0.1]:{port} {make_key(folder / 'stranger')}")
    (folder / "allowed").write_text(
        make_key(folder / "user") + make_key(folder / "locked", "sesame")
    )
    parameters = {"host": "127.0.0.1", "port": port, "known_hosts": str(folder / "known")}
    return SimpleNamespace(folder=folder, port=port, parameters=parameters)


@pytest.fixture
def sshd(keys):
    settings = {
        "ListenAddress": f"127.0.0.1:{keys.port}",
        "HostKey": keys.folder / "host",
        "AuthorizedKeysFile": keys.folder / "allowed",
        "SetEnv": f"HOME={keys.folder}",
        "PidFile": "none",
        "StrictModes": "no",
        "PasswordAuthentication": "no",
        "KbdInteractiveAuthentication": "no",
        "MaxStartups": 100,
    }
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # as root it will not start without this
    options = [f"-o{name}={value}" for name, value in settings.items()]
    with subprocess.Popen([SSHD, "-D", "-e", "-f", os.devnull, *options]) as server:
        try:
            wait_for(lambda: is_listening(keys.port) or server.poll() is not None)
            assert server.poll() is None
            yield keys
        finally:
            server.terminate()


def run_on(sandbox, server, cases, **keys):
    config = {"executors": [{"id": "remote", "type": "shell", **server.parameters}]}
    env = {"HOME": str(server.folder), "SSH_AUTH_SOCK": ""}
    return run_each(sandbox, "remote", cases, config=config, env=env, **keys)


def test_commands_run_remotely_with_their_values_as_data(sandbox, sshd):
    sshd.parameters |= {"privateKey": "~/user"}
    here = {"cwd": str(sandbox.path)}
    cases = {
        "PLAIN": {"command": "echo ${SSH_CONNECTION%% *}; cat; echo why >&2; exit 3"},
        "VALUES": {"command": 'printf %s @GV(v) @GVQ(v) "$A"', "env": {"A": "@GV(v)"}, **here},
        "ARGV": {"argv": ["printf", "%s|%s", "$HOME", "@GV(v)"], **here},
        "STDIN": {"command": "printf %s @GV(v); cat", "stdin": "@GV(v)" * 2000, **here},
        "JSON": {"command": "echo [1]", "outputJSON": True},
        "SIGNAL": {"command": "kill -9 $$"},
        "NO_FOLDER": {"command": "echo a; echo b", "cwd": "/nowhere"},
        "LEAVES": {"command": "ls", "cwd": "/srv/@GV(up)"},
        "SLOW": {"command": "sleep 300 & echo $! > slow; wait", **here},
        "DEAF": {"command": "trap '' TERM; sleep 300 & echo $! > deaf; wait", **here},
    }
    timeouts = {id: {"timeout": {"delay": "4s"}} for id in ("SLOW", "DEAF")}
    ended = run_on(sandbox, sshd, cases, values={"v": VALUE, "up": "a/../.."}, keys=timeouts)
    assert ended["PLAIN"] == ("failed", 3, "exit code 3: why", "127.0.0.1\n", "why\n")
    assert ended["VALUES"].stdout == VALUE * 3
    assert ended["ARGV"].stdout == f"$HOME|{VALUE}"
    assert ended["STDIN"].stdout == VALUE * 2001
    assert ended["JSON"].status == "success"
    assert ended["SIGNAL"].code == -9
    assert (ended["NO_FOLDER"].status, ended["NO_FOLDER"].stdout) == ("failed", "")
    assert "out of the folder" in ended["LEAVES"].error
    assert ended["SLOW"].status == ended["DEAF"].status == "timeout"
    wait_for(lambda: not is_alive(sandbox.read("slow")) and not is_alive(sandbox.read("deaf")), 20)
    assert not (sandbox.path / "pwned").exists()


def test_who_may_connect_and_to_what(sandbox, sshd):
    agent_socket = str(sshd.folder / "agent")
    key = {"privateKey": "~/user"}
    cases = {
        "PASSPHRASE": {"privateKey": "~/locked", "passphrase": "sesame"},
        "AGENT": {"agent": agent_socket},
        "WRONG_PASSPHRASE": {"privateKey": "~/locked", "passphrase": "barley"},
        "WRONG_KEY": {"privateKey": "~/stranger"},
        "CHANGED_HOST": {"known_hosts": "~/changed", **key},
        "UNKNOWN_HOST": {"known_hosts": "", **key},
        "OUTSIDE_HOST": {"host": "@IFNULL(@GV(host), db)", **key},
        "OUTSIDE_PORT": {"port": "@IFNULL(@GV(port), 22)", **key},
        "EMPTY_HOST": {"host": "@IFNULL(@GV(unset), '')", **key},
    }
    cases = {
        id: {"command": f"echo {id} >> {sandbox.path}/out.txt", **one} for id, one in cases.items()
    }
    (sshd.folder / ".ssh").mkdir()
    (sshd.folder / ".ssh/config").write_text("UserKnownHostsFile none\n")
    with subprocess.Popen(["ssh-agent", "-D", "-a", agent_socket]) as agent:
        try:
            wait_for(lambda: os.path.exists(agent_socket))
            env = os.environ | {"SSH_AUTH_SOCK": agent_socket}
            subprocess.run(["ssh-add", "-q", sshd.folder / "user"], env=env, check=True)
            ended = run_on(sandbox, sshd, cases, values={"host": "127.0.0.1", "port": sshd.port})
        finally:
            agent.terminate()
    assert sorted(sandbox.lines()) == ["AGENT", "PASSPHRASE"], ended
    assert "passphrase" in ended["WRONG_PASSPHRASE"].error
    assert "Permission denied" in ended["WRONG_KEY"].error
    assert "ssh-keyscan" in ended["CHANGED_HOST"].error
    assert "ssh-keyscan" in ended["UNKNOWN_HOST"].error
    assert "cannot choose the SSH host" in ended["OUTSIDE_HOST"].error
    assert "cannot choose the SSH port" in ended["OUTSIDE_PORT"].error
    assert "host is empty" in ended["EMPTY_HOST"].error


@pytest.fixture
def password_server(keys):
    """sshd takes only the passwords of real accounts, so this one is asyncssh's."""

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == ("ops", "hunter22")

    async def answer(process):
        if process.command == "drop":
            process.channel.get_connection().abort()
        elif process.command == "linger":
            while True:
                try:
                    await process.stdin.read()
                    await asyncio.sleep(0.01)
                except asyncssh.SignalReceived as received:
                    process.stdout.write(received.signal)
                    process.exit_with_signal(received.signal)
                    return
        else:
            process.stdout.write(process.command)
            process.exit(0)

    loop = asyncio.new_event_loop()

    async def listen():
        host_keys = [keys.folder / "host"]
        return await asyncssh.create_server(
            Server, "127.0.0.1", keys.port, server_host_keys=host_keys, process_factory=answer
        )

    server = loop.run_until_complete(listen())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield keys
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    loop.close()


def test_a_server_with_passwords_and_no_shell(sandbox, password_server):
    password_server.parameters |= {"username": "ops", "password": "hunter22"}
    cases = {
        "RIGHT": {"command": "show", "args": ["version"]},
        "WRONG": {"command": "show", "password": "hunter23"},
        "DROPPED": {"command": "drop"},
        "SLOW": {"command": "linger"},
    }
    ended = run_on(sandbox, password_server, cases, keys={"SLOW": {"timeout": {"delay": "3s"}}})
    assert (ended["SLOW"].status, ended["SLOW"].stdout) == ("timeout", "TERM")
    assert ended["RIGHT"].stdout == "show version"
    assert "Permission denied" in ended["WRONG"].error
    assert ended["DROPPED"].status == "failed"
    assert "SSH to 127.0.0.1" in ended["DROPPED"].error
