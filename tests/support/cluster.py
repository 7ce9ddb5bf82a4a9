"""A project on PostgreSQL with several nodes, each of which knows its name as $NODE."""

import http.client

from support.sandbox import Sandbox
from support.waiting import free_port


class Cluster(Sandbox):
    def __init__(self, folder, store_url):
        super().__init__(folder, store_url)
        self.env["PORT"] = str(self.port)

    def prepare(self, *chains, **general):
        """As `write_served`, with a port for each daemon, and then `runner migrate`."""
        self.write_served(*chains, server={"port": "@ENV(PORT)"}, **general)
        self.run("migrate")

    def daemon(self, name, *arguments, env=None, **keys):
        """The first listens on `self.port`; each has its own as `port`."""
        is_first = not any(hasattr(node, "port") for node in self.daemons)
        port = self.port if is_first else free_port()
        node = self.start(*arguments, env={"NODE": name, "PORT": str(port), **(env or {})}, **keys)
        node.port = port
        return node

    def worker(self, name, *arguments, env=None, **keys):
        return self.start("worker", *arguments, env={"NODE": name, **(env or {})}, **keys)

    def machine(self, host, clock_ahead=0):
        """The environment of a node that takes itself to be on another machine."""
        folder = self.scratch / host
        folder.mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(
            "import socket, time\n"
            f"socket.gethostname = lambda: {host!r}\n"
            f"time.time = lambda real=time.time: real() + {clock_ahead}\n"
        )
        return {"PYTHONPATH": str(folder)}

    def send(self, path, port):
        """Post without waiting for the answer. Returns the connection."""
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", path)
        return connection

    def attempts(self, chain):
        """Oldest first."""
        return self.query(
            "SELECT attempts.* FROM attempts JOIN runs ON runs.seq = attempts.run"
            " WHERE chain = :chain ORDER BY run, number",
            chain=chain,
        )

    def attempt_statuses(self, chain):
        return [attempt["status"] for attempt in self.attempts(chain)]


def until_exists(name):
    """A shell command that waits for the test to make a file."""
    return f"until [ -e {name} ]; do sleep 0.05; done"
