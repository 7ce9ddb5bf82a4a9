"""A PgBouncer of the tests' own, in front of their PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.waiting import free_port, is_listening, wait_for


class PgBouncer:
    """Every database of `postgres`, through at most `pool_size` connections to each."""

    def __init__(self, postgres, *, pool_mode="transaction", pool_size=20):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not program:
            pytest.skip("PgBouncer is not installed")
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="pgbouncer-"))
        self._folder.chmod(0o755)
        (self._folder / "users").write_text('"postgres" ""\n')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = trust\nauth_file = users\n"
            f"pool_mode = {pool_mode}\ndefault_pool_size = {pool_size}\n"
        )
        self._process = subprocess.Popen(
            [program, "--quiet", "pgbouncer.ini"],
            cwd=self._folder,
            user="nobody" if os.geteuid() == 0 else None,  # it refuses to run as root
        )
        wait_for(lambda: is_listening(self.port))

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
