"""The SSH connections that the shell executor and SFTP share."""

import asyncio
import socket

import pytest

from runner.sdk.helpers import ssh


async def connect_once(parameters):
    async with ssh.connect(parameters) as connection:
        return connection.get_extra_info("username")


def test_a_connection_that_sshd_drops_for_max_startups_is_made_again(sshd):
    parameters = {"host": "127.0.0.1", "port": sshd.port, **sshd.keys}

    async def crowd():
        # Ten that never log in bring sshd to the limit at which it starts to drop others.
        idle = [socket.create_connection(("127.0.0.1", sshd.port)) for _ in range(10)]
        asyncio.get_running_loop().call_later(1, lambda: [one.close() for one in idle])
        return await asyncio.gather(*(connect_once(parameters) for _ in range(40)))

    assert len(asyncio.run(crowd())) == 40
    assert "MaxStartups" in (sshd.folder / "output").read_text()


def test_bad_lines_in_known_hosts_are_skipped_and_the_rest_still_count(sshd, tmp_path):
    known = tmp_path / "known"
    parameters = {"host": "127.0.0.1", "port": sshd.port, **sshd.keys, "known_hosts": str(known)}
    junk = b"\xef\xbb\xbfcut\r\n@odd host key\n|1|%%|x ssh-ed25519 AAAA\n# caf\xe9\n"
    entry = f"[127.0.0.1]:{sshd.port} {sshd.host_key}".encode()
    known.write_bytes(junk + entry)
    assert asyncio.run(connect_once(parameters))
    for content in (junk, junk + entry + b"@revoked " + entry):
        known.write_bytes(content)
        with pytest.raises(ConnectionError, match="host key"):
            asyncio.run(connect_once(parameters))
