"""The main screens in Firefox, on PostgreSQL and behind a path prefix."""

import contextlib
import os
import shutil
import socket

import pytest
from playwright.sync_api import expect, sync_playwright

from support import chain, shell
from support.calendars import scheduled
from support.prefix_proxy import PrefixProxy

PATIENCE_MS = 45_000


@pytest.fixture(scope="module")
def browser():
    """A stock Firefox, driven by WebDriver BiDi."""
    folders = os.pathsep.join(("/opt/runner-firefox/bin", os.environ["PATH"]))
    if (firefox := shutil.which("firefox", path=folders)) is None:
        pytest.skip("Firefox is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with socket.socket() as closed, sync_playwright() as playwright:
        closed.bind(("127.0.0.1", 0))
        # Loopback is never proxied, and Firefox's own requests to the internet end here.
        proxy = {"type": 1, "failover_direct": False, "allow_bypass": False}
        for scheme in ("http", "ssl"):
            proxy |= {scheme: "127.0.0.1", f"{scheme}_port": closed.getsockname()[1]}
        launched = playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=firefox,
            firefox_user_prefs={f"network.proxy.{name}": value for name, value in proxy.items()},
        )
        with contextlib.closing(launched):
            yield launched


def test_a_tour_of_the_main_screens(own_site, visit, postgres):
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
    with PrefixProxy(site.port) as proxy:
        page = visit(site, "chains", base=proxy.url)
        title, status = page.get_by_role("heading", level=1), page.locator(".heading .badge")

        def open_section(name, wanted):
            page.get_by_role("navigation", name="Sections").get_by_text(name).click()
            expect(title).to_have_text(name)
            expect(page.get_by_role("main")).to_contain_text(wanted)

        page.get_by_role("button", name="Run etl/nightly now").click()
        page.get_by_role("dialog").get_by_role("button", name="Run").click()
        expect(page.get_by_role("log")).to_have_text("begun")
        run = page.url
        open_section("Pools", "1 of 1 in use")
        page.goto(run)
        site.sandbox.write_file("go", "")
        expect(status).to_have_text("Failed")
        site.sandbox.write_file("mended", "")
        site.call("POST", f"runs/{run.rpartition('/')[2]}/resume", {})
        expect(status).to_have_text("Success")

        open_section("Runs", "report")
        open_section("Board", "etl/nightly")
        expect(page.locator(".node")).to_have_count(2)
        open_section("Forecast", "03:00")
        open_section("Monitors", "shop")
        open_section("Circuits", "partner")
        open_section("Nodes", "Serving")
        open_section("Chains", "report")
        page.get_by_role("link", name="etl/nightly", exact=True).click()
        expect(page.locator(".node")).to_contain_text(["load"])

        page.goto(f"{proxy.url}#/new/chain")
        page.get_by_label("Id", exact=True).fill("backup")
        page.get_by_label("Command").fill("true")
        page.get_by_role("button", name="Save").click()
        expect(title).to_have_text("backup")
        page.get_by_role("button", name="Sign out").click()
        expect(title).to_have_text("Sign in")
        page.close()
