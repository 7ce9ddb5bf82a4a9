import http.server
import shutil
import threading
from pathlib import Path

import pytest


class Site(http.server.ThreadingHTTPServer):
    """Answers GET with `status`, and keeps what is posted to it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.gets, self.posts = 200, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.gets.append(self.headers)
        self.answer(self.server.status)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        self.server.posts.append((self.path, body))
        self.answer(200)

    def answer(self, status):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def example(sandbox, site):
    def copy(name):
        shutil.copytree(
            Path(__file__).parents[2] / "examples" / name, sandbox.path, dirs_exist_ok=True
        )
        sandbox.write_file(
            "plan.json", sandbox.read("plan.json").replace("http://localhost:8000", site.url)
        )
        return sandbox.start()

    return copy
