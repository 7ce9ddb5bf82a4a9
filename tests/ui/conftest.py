"""Real Chromium against a real daemon. Every test also fails on a console error, and on a request
that leaves the daemon's origin."""

import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import Sandbox
from support.waiting import free_port

QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE_MS = 45_000


class Site:
    """A daemon with its admin API on, and one lasting token for each kind of access."""

    full_token = "full-0123456789abcdef0123456789"
    read_token = "read-0123456789abcdef0123456789"

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.daemon = None

    def start(self, *chains, config=None, api=None, **general):
        tokens = [
            {"token": self.full_token, "access": "full"},
            {"token": self.read_token, "access": "read"},
        ]
        api = {"port": self.port, "tokens": tokens, **(api or {})}
        self.sandbox.write(*chains, config=config, api=api, **general)
        self.daemon = self.sandbox.start()
        return self

    def call(self, method, path, body=None):
        headers = {"authorization": f"Bearer {self.full_token}"}
        answer = self.sandbox.request(method, f"/api/v1/{path}", body, headers, self.port)
        assert answer.status < 300, answer.body
        return answer.body

    def run(self, chain, **order):
        return self.call("POST", f"chains/{chain}/start", order)["id"]

    def run_to_end(self, chain, **order):
        run = self.run(chain, **order)
        self.sandbox.wait(lambda: self.call("GET", f"runs/{run}")["ended_at"])
        return run

    def stored(self, name):
        documents = {one["id"]: one["document"] for one in self.call("GET", "stored")["stored"]}
        return documents.get(name)


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        with contextlib.closing(launched):
            yield launched


@pytest.fixture(scope="module")
def shared_site(browser, tmp_path_factory):
    """For a module's own `site` fixture to start once."""
    with contextlib.closing(Sandbox(tmp_path_factory.mktemp("site"))) as sandbox:
        yield Site(sandbox)


@pytest.fixture
def own_site(browser, sandbox):
    return Site(sandbox)


@pytest.fixture
def visit(browser):
    """`visit(site, route)` gives a page. `refusals` are the failed requests that it expects."""
    contexts, faults = [], []

    def open_page(site, route=None, *, token=Site.full_token, refusals=(), base=None, **options):
        base = base or f"{site.url}/"
        options = {"locale": "en-GB", "timezone_id": "UTC", "reduced_motion": "reduce"} | options
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)

        def check_message(message):
            is_expected = message.text.startswith("Failed to load resource") and any(
                str(refusal) in message.text for refusal in refusals
            )
            if message.type in ("error", "warning") and not is_expected:
                faults.append(f"{message.text} at {message.location['url']}")

        def check_request(request):
            if not request.url.removeprefix("blob:").startswith(base):
                faults.append(f"a request for {request.url}")

        page.on("console", check_message)
        page.on("request", check_request)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(f"{base}#token={token}" if token else base)
        if token:
            expect(page.locator(".connection")).to_have_text("Live")
        if route:
            page.goto(f"{base}#/{route}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
