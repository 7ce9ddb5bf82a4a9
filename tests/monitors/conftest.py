import shutil
from pathlib import Path

import pytest

from support.web_server import WebServer


class Site(WebServer):
    """Answers GET with `status`, and takes whatever is posted to it."""

    def __init__(self):
        super().__init__()
        self.status = 200
        self.default = lambda request: (self.status if request.method == "GET" else 200, "ok")

    @property
    def gets(self):
        return [request.headers for request in self.requests if request.method == "GET"]

    @property
    def posts(self):
        return [(one.path, one.body.decode()) for one in self.requests if one.method == "POST"]


@pytest.fixture
def site():
    with Site() as server:
        yield server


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
