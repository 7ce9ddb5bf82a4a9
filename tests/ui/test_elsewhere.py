"""The main screens in Firefox, on PostgreSQL and behind a path prefix."""

import os
import shutil
import socket

import pytest
from selenium.common.exceptions import TimeoutException, WebDriverException
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService
from selenium.webdriver.support.wait import WebDriverWait

from support.building import chain, shell
from support.calendars import scheduled
from support.prefix_proxy import PrefixProxy
from support.waiting import PATIENCE


@pytest.fixture(scope="module")
def browser():
    """By Selenium, since Playwright drives only a Firefox that it downloads itself."""
    folders = os.pathsep.join(("/opt/runner-firefox/bin", os.environ["PATH"]))
    firefox, driver = (shutil.which(name, path=folders) for name in ("firefox", "geckodriver"))
    if not (firefox and driver):
        pytest.skip("Firefox and geckodriver are not installed")
    # conda-forge's `firefox` is a script, which geckodriver refuses.
    program = shutil.which("firefox", path=f"{os.path.dirname(firefox)}/FirefoxApp")
    options = FirefoxOptions()
    options.binary_location, options.enable_bidi = program or firefox, True
    options.add_argument("--headless")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        # Loopback is never proxied, and Firefox's own requests to the internet end here.
        proxy = {"type": 1, "failover_direct": False, "allow_bypass": False}
        for scheme in ("http", "ssl"):
            proxy |= {scheme: "127.0.0.1", f"{scheme}_port": closed.getsockname()[1]}
        for name, value in proxy.items():
            options.set_preference(f"network.proxy.{name}", value)
        with Firefox(options, FirefoxService(driver)) as launched:
            yield launched


class Screen:
    """The open page. Each method waits until it can be done."""

    def __init__(self, browser):
        self._browser = browser
        self._wait = WebDriverWait(browser, PATIENCE, 0.1, [WebDriverException])

    def _use(self, selector, text, action):
        def attempt(browser):
            for one in browser.find_elements("css selector", selector):
                if not text or text in (one.get_attribute("aria-label") or "") + one.text:
                    action(one)
                    return True
            return False

        try:
            self._wait.until(attempt)
        except TimeoutException:
            shown = self._browser.find_element("css selector", "body").text
            pytest.fail(f"{self._browser.current_url} has no {selector} with {text!r}:\n{shown}")

    def shows(self, selector, text):
        self._use(selector, text, lambda _: None)

    def click(self, selector, text):
        self._use(selector, text, lambda one: one.click())

    def fill(self, name, text):
        self._use(f"[name={name}]", "", lambda one: one.send_keys(text))

    def open_section(self, name, text):
        self.click(".sections a", name)
        self.shows("h1", name)
        self.shows("main", text)


def test_a_tour_of_the_main_screens(own_site, browser, postgres):
    own_site.sandbox.env["RUNNER_STORE"] = postgres.new_database()
    own_site.sandbox.run("migrate")
    gate = "echo begun; until test -e go; do sleep 0.05; done; test -e mended"
    site = own_site.start(
        scheduled("etl/nightly", "0 3 * * *", shell("load", gate, pools=["db"])),
        chain("report", "true", depends_chains=["etl/nightly"]),
        config={"pools": {"db": 1}, "circuits": {"partner": {}}},
    )
    monitor = {"id": "shop", "endpoint": f"{site.url}/health", "schedule": "0 0 29 2 *"}
    site.call("POST", "monitors", monitor)
    screen, faults = Screen(browser), []
    browser.script.add_javascript_error_handler(faults.append)
    with PrefixProxy(site.port) as proxy:
        browser.get(proxy.url)
        screen.fill("token", site.full_token)
        screen.click("button", "Sign in")
        screen.shows(".connection", "Live")

        screen.click("button", "Run etl/nightly now")
        screen.click("dialog button[type=submit]", "Start run")
        screen.shows("[role=log]", "begun")
        screen.open_section("Pools", "1 of 1 in use")
        browser.back()
        site.sandbox.write_file("go", "")
        screen.shows(".heading .badge", "Failed")
        site.sandbox.write_file("mended", "")
        site.call("POST", f"runs/{site.sandbox.runs()[0]['id']}/resume", {})
        screen.shows(".heading .badge", "Success")

        screen.open_section("Runs", "report")
        screen.open_section("Board", "etl/nightly")
        screen.shows(".node", "report")
        screen.open_section("Forecast", "etl/nightly")
        screen.open_section("Monitors", "shop")
        screen.open_section("Circuits", "partner")
        screen.open_section("Nodes", "Serving")
        screen.open_section("Chains", "report")
        screen.click("a.row-link", "etl/nightly")
        screen.shows(".node", "load")

        screen.open_section("Chains", "report")
        screen.click("a", "New chain")
        screen.fill("id", "backup")
        screen.fill("command", "true")
        screen.click("button", "Save")
        screen.shows("h1", "backup")
        screen.click("button", "Sign out")
        screen.shows("h1", "Sign in")
        browser.get("about:blank")
    assert [one.text for one in faults] == []
