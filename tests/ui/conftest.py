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
    "--disable-gpu",
    "--no-first-run",
]
PATIENCE_MS = 45_000
HOLIDAYS = """BEGIN:VCALENDAR
VERSION:2.0
BEGIN:VEVENT
UID:labour
DTSTART;VALUE=DATE:20200501
RRULE:FREQ=YEARLY
SUMMARY:Labour Day
END:VEVENT
END:VCALENDAR
"""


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

    def write_holidays(self):
        self.sandbox.write_file("calendars/holidays.ics", HOLIDAYS)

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


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, which other tests must not meet."""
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


class Tab:
    """A page in a browser profile of its own, and what has gone wrong in it."""

    def __init__(self, browser, base, token=Site.full_token, **options):
        options = {"locale": "en-GB", "timezone_id": "UTC", "reduced_motion": "reduce"} | options
        self.base, self.faults, self.refusals = base, [], ()
        self.page = browser.new_page(**options)
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("console", self._check_message)
        self.page.on("request", self._check_request)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.goto(f"{base}#token={token}" if token else base)
        if token:
            expect(self.page.locator(".connection")).to_have_text("Live")

    def _check_message(self, message):
        is_expected = message.text.startswith("Failed to load resource") and any(
            str(refusal) in message.text for refusal in self.refusals
        )
        if message.type in ("error", "warning") and not is_expected:
            self.faults.append(f"{message.text} at {message.location['url']}")

    def _check_request(self, request):
        if not request.url.removeprefix("blob:").startswith(self.base):
            self.faults.append(f"a request for {request.url}")

    def leave(self):
        self.page.keyboard.press("Escape")
        self.page.goto(f"{self.base}#/elsewhere")
        missing = self.page.get_by_text("There is no such page")
        discard = self.page.get_by_role("button", name="Discard")
        expect(missing.or_(discard)).to_be_visible()
        if discard.count():
            discard.click()
        expect(self.page).to_have_title("Not found · runner")


@pytest.fixture(scope="module")
def shared_tab(browser, shared_site):
    """Opening a tab costs more than most tests do, so those that can share one."""
    tab = Tab(browser, f"{shared_site.url}/")
    yield tab
    tab.page.close()


@pytest.fixture
def visit(browser, shared_site, request):
    """`visit(site, route)` gives a page. `refusals` are the failed requests that it expects.

    With any other option, such as `token` or `viewport`, the page is a new one.
    """
    shared, own = [], []

    def open_page(site, route=None, *, refusals=(), **options):
        if site is shared_site and not options:
            shared.append(tab := request.getfixturevalue("shared_tab"))
        else:
            own.append(tab := Tab(browser, **{"base": f"{site.url}/", **options}))
        tab.refusals = refusals
        if route:
            tab.page.goto(f"{tab.base}#/{route}")
        return tab.page

    yield open_page
    for tab in shared:
        tab.leave()
    for tab in own:
        tab.page.close()
    faults = [fault for tab in shared + own for fault in tab.faults]
    for tab in shared:
        tab.faults.clear()
    assert faults == []
