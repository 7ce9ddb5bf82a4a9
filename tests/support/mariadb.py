"""A MariaDB server of the tests' own, from the installed binaries."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from support.waiting import free_port, is_listening, wait_for


class MariaDb:
    """Its user `root` has no password."""

    def __init__(self):
        program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
        if not program:
            pytest.skip("MariaDB's server is not installed")
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="mariadb-"))
        options = ["--no-defaults", f"--datadir={self._folder}", "--innodb-log-file-size=8M"]
        options += ["--user=root"] if os.geteuid() == 0 else []
        install = ["--auth-root-authentication-method=normal", "--skip-test-db", "--force"]
        subprocess.run(["mariadb-install-db", *options, *install], check=True, capture_output=True)
        options += ["--bind-address=127.0.0.1", f"--port={self.port}", "--socket=socket"]
        options += ["--innodb-flush-log-at-trx-commit=0", "--log-error=log"]
        self._process = subprocess.Popen([program, *options], stderr=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port))

    def execute(self, sql, *values):
        import pymysql

        connection = pymysql.connect(host="127.0.0.1", port=self.port, user="root", autocommit=True)
        with contextlib.closing(connection), connection.cursor() as cursor:
            cursor.execute(sql, values or None)
            return cursor.fetchall()

    def new_database(self):
        """Its URL."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return f"mysql://root@127.0.0.1:{self.port}/{name}"

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
