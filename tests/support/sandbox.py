"""A project in a scratch folder, driven through the installed `runner` command."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import psutil
from sqlalchemy import text

from runner.store.store import Store
from support.waiting import PATIENCE, free_port, wait_for

RUNNER = str(Path(sys.executable).with_name("runner"))


class Answer(NamedTuple):
    status: int
    body: object
    headers: dict


class Daemon:
    def __init__(self, sandbox, arguments, env, program=None):
        self.log_file = sandbox.scratch / f"daemon-{len(sandbox.daemons)}.log"
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [program or sandbox.command, *arguments],
                cwd=sandbox.path,
                env=sandbox.environment(env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_for_log(self, wanted, count=1):
        def found():
            is_over = self.process.poll() is not None
            if self.log.count(wanted) >= count:
                return True
            assert not is_over, f"it ended without printing {wanted!r}:\n{self.log}"
            return False

        wait_for(found, describe=lambda: self.log[-3000:])

    def signal(self, number=signal.SIGTERM):
        self.process.send_signal(number)

    def wait(self):
        return self.process.wait(60)

    def stop(self):
        self.signal()
        return self.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def keeper(self):
        """The keeper that it has started, or None."""
        children = psutil.Process(self.process.pid).children()
        return next((one for one in children if "runner.keeper" in _words_of(one)), None)

    def kill_with_keeper(self):
        """Kill both, so that the commands are lost."""
        self.signal(signal.SIGSTOP)
        if keeper := self.keeper:
            keeper.kill()
        self.kill()


def _words_of(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


class Sandbox:
    def __init__(self, folder, store_url=None):
        self.path = folder / "project"
        self.path.mkdir()
        self.scratch = folder
        self.command = RUNNER
        self.port = free_port()
        self.env = {"RUNNER_STORE": store_url} if store_url else {}
        self.daemons = []
        self._store = None

    def write(self, *chains, config=None, **general):
        """Write plan.json and config.json. `shell` and other type names need no config entry."""
        config = dict(config or {})
        if general:
            config["general"] = {**config.get("general", {}), **general}
        self.write_file("config.json", json.dumps(config, indent=1))
        self.write_file("plan.json", json.dumps({"chains": list(chains)}, indent=1))

    def write_served(self, *chains, server=None, config=None, **general):
        """As `write`, with a server `web`. A chain without triggers gets `POST /<its id>`."""
        served = [
            {"triggers": [{"id": "server", "server": {"id": "web", "path": one["id"]}}], **one}
            for one in chains
        ]
        servers = [{"id": "web", "port": self.port, **(server or {})}]
        self.write(*served, config=config, servers=servers, **general)

    def write_file(self, name, content):
        """By rename, so that a reader never sees half of it."""
        path, draft = self.path / name, self.scratch / "draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content if isinstance(content, bytes) else content.encode())
        return draft.replace(path)

    def install(self, name, source, *more_names):
        """Lay out a plugin's distribution as pip does, where this sandbox's runner finds it."""
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
        self.write_file(f"site/{name}.py", source)
        self.write_file(f"site/{name}-1.dist-info/METADATA", metadata)
        points = "".join(f"{point} = {name}\n" for point in (name, *more_names))
        self.write_file(f"site/{name}-1.dist-info/entry_points.txt", f"[runner]\n{points}")
        self.env |= {"PYTHONPATH": str(self.path / "site"), "PYTHONDONTWRITEBYTECODE": "1"}

    def read(self, name="out.txt"):
        path = self.path / name
        return path.read_text() if path.exists() else ""

    def lines(self, name="out.txt"):
        return self.read(name).splitlines()

    def environment(self, extra=None):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RUNNER_")}
        return inherited | {"TZ": "UTC"} | self.env | (extra or {})

    def run(self, *arguments, code=0, env=None, stdin=""):
        """Run a command to its end. `code=None` accepts any exit code."""
        done = subprocess.run(
            [self.command, *arguments],
            cwd=self.path,
            env=self.environment(env),
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=150,
        )
        assert "Traceback" not in done.stdout + done.stderr, (done.stdout + done.stderr)[-1500:]
        assert code in (None, done.returncode), f"{done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def json(self, *arguments, **keys):
        return json.loads(self.run(*arguments, "--json", **keys).stdout)

    def force(self, chains="MAIN", *arguments, **keys):
        return self.run("-f", chains, "--end", *arguments, **keys)

    def start(self, *arguments, env=None, until="is ready", program=None):
        daemon = Daemon(self, arguments, env, program)
        self.daemons.append(daemon)
        if until:
            daemon.wait_for_log(until)
        return daemon

    def request(self, method, path, body=None, headers=None, port=None):
        """Bytes are sent as they are, anything else as JSON. A JSON answer is parsed."""
        headers = dict(headers or {})
        if body is not None and not isinstance(body, bytes):
            body, headers = json.dumps(body), {"content-type": "application/json", **headers}
        connection = http.client.HTTPConnection("127.0.0.1", port or self.port, timeout=60)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            raw = response.read()
        is_json = raw and "json" in response.getheader("content-type", "")
        received = {name.lower(): value for name, value in response.getheaders()}
        return Answer(response.status, json.loads(raw) if is_json else raw.decode(), received)

    def post(self, path, body=None, headers=None, port=None):
        return self.request("POST", path, body, headers, port)

    def query(self, sql, **parameters):
        """Rows of the store as dicts: far quicker to wait on than a command."""
        if self._store is None:
            default = f"sqlite:///{self.path}/.runner/runner.db"
            self._store = Store(self.env.get("RUNNER_STORE", default))
        return self._store.read_now(
            lambda connection: list(map(dict, connection.execute(text(sql), parameters).mappings()))
        )

    def runs(self, chain=None):
        """Oldest first."""
        where = "WHERE chain = :chain" if chain else ""
        return self.query(f"SELECT * FROM runs {where} ORDER BY seq", chain=chain)

    def statuses(self, chain=None):
        return [run["status"] for run in self.runs(chain)]

    def wait(self, condition, timeout=PATIENCE):
        logs = lambda: "\n".join(daemon.log[-4000:] for daemon in self.daemons)  # noqa: E731
        return wait_for(condition, timeout, logs)

    def wait_for_runs(self, count, chain=None, timeout=PATIENCE):
        """Wait until at least that many runs have ended, and return those that have."""
        where = "ended_at IS NOT NULL" + (" AND chain = :chain" if chain else "")
        counting = f"SELECT count(*) AS n FROM runs WHERE {where}"
        self.wait(lambda: self.query(counting, chain=chain)[0]["n"] >= count, timeout)
        return [run for run in self.runs(chain) if run["ended_at"] is not None]

    def keepers(self):
        """The keepers that this project's nodes have started."""
        return [one for one in self._processes() if "runner.keeper" in _words_of(one)]

    def keeper_files(self):
        """The folders of its keepers, and what is in them."""
        return sorted(self.path.glob(".runner/*keepers*/**/*"))

    def _processes(self):
        """Those that work in the project's folder, as its keepers and commands do."""
        found = psutil.process_iter(["cwd"])
        return [one for one in found if Path(one.info["cwd"] or "/").is_relative_to(self.path)]

    def close(self):
        """End the daemons, the keepers and the commands, each with all that it has started."""
        roots = [one.process.pid for one in self.daemons if one.process.poll() is None]
        for one in self._processes() if self.daemons else ():
            with contextlib.suppress(psutil.Error):
                if "runner.keeper" in one.cmdline() or "RUNNER_ATTEMPT" in one.environ():
                    roots.append(one.pid)
        doomed = []
        for pid in set(roots) - {os.getpid()}:
            with contextlib.suppress(psutil.Error):
                (root := psutil.Process(pid)).suspend()  # or it would go on starting more
                doomed += [root, *root.children(recursive=True)]
        for one in doomed:
            with contextlib.suppress(psutil.Error):
                one.kill()
        for daemon in self.daemons:
            daemon.process.wait()
        if self._store:
            self._store.close()
