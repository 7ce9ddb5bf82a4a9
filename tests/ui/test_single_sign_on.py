"""Signing in through a real OpenID Connect provider."""

import json
import os
import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from support import chain, free_port, wait_for

PEOPLE = [
    {"sub": "operator", "email": "operator@example.org", "groups": ["etl"]},
    {"sub": "visitor", "email": "visitor@example.org", "groups": ["guests"]},
]


@pytest.fixture(scope="module")
def provider():
    """It needs an older authlib than runner does, so it has an environment of its own."""
    folders = os.pathsep.join(("/opt/runner-oidc-provider/bin", os.environ["PATH"]))
    program = shutil.which("oidc-provider-mock", path=folders)
    if program is None:
        pytest.skip("oidc-provider-mock is not installed")
    port = free_port()
    people = [part for one in PEOPLE for part in ("--user-claims", json.dumps(one))]
    command = [program, "--port", str(port), "--require-nonce", "true", *people]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def test_a_link_leads_through_the_provider_to_its_page(own_site, browser, provider):
    oidc = {"issuer": provider, "client_id": "runner", "client_secret": "sesame", "title": "Acme"}
    oidc["roles"] = {"etl": {"access": "operate", "chains": "etl*"}}
    site = own_site.start(chain("etl", "true"), chain("payroll", "true"), api={"oidc": oidc})
    run, faults = site.run_to_end("etl"), []
    page = browser.new_page()
    # The provider's own page names a style sheet on the internet.
    page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
    page.on("pageerror", lambda error: faults.append(error.stack))

    def sign_in(choice):
        page.get_by_role("button", name="Sign in with Acme").click()
        page.get_by_role("button", name=choice, exact=True).click()

    page.goto(f"{site.url}/#/runs/{run}")
    sign_in("Deny")
    expect(page.get_by_text("The provider refused")).to_be_visible()
    sign_in("visitor")
    expect(page.get_by_text("visitor@example.org has no role in runner")).to_be_visible()
    sign_in("operator")
    expect(page.get_by_text("Signed in as operator@example.org")).to_be_visible()
    expect(page).to_have_url(f"{site.url}/#/runs/{run}")
    expect(page.get_by_role("heading", name="etl").first).to_be_visible()
    page.get_by_role("link", name="Chains").first.click()
    expect(page.get_by_role("link", name="etl", exact=True)).to_be_visible()
    expect(page.get_by_text("payroll")).to_have_count(0)

    page.get_by_role("button", name="Sign out").click()
    page.goto(f"{site.url}/?code=planted&state=planted")
    expect(page.get_by_text("This tab did not begin that sign-in")).to_be_visible()
    page.close()
    assert faults == []
