"""Signing in, and what the page says when the daemon is not well."""

import pytest
from playwright.sync_api import expect

from support.building import chain
from support.prefix_proxy import PrefixProxy


@pytest.fixture(scope="module")
def site(shared_site):
    users = [{"user": "ops", "password": "correct horse battery"}]
    return shared_site.start(chain("job", "echo done"), api={"users": users})


def test_a_link_to_a_run_opens_it_after_signing_in(site, visit):
    run = site.run_to_end("job")
    page = visit(site, f"runs/{run}", token=None, refusals=[401])
    expect(page.get_by_label("User")).to_be_focused()
    page.get_by_label("User").fill("ops")
    page.get_by_label("Password").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_visible()

    page.get_by_label("Password").fill("correct horse battery")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_have_text("done")
    assert page.context.cookies() == []

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_a_token_that_is_not_accepted_leads_to_signing_in(site, visit):
    page = visit(site, token=None, refusals=[401])
    page.goto(f"{site.url}/#token=stale")
    expect(page.get_by_text("no longer accepted")).to_be_visible()
    page.get_by_role("button", name="Use a token instead").click()
    page.get_by_label("Token").fill(f" {site.url}/#token={site.full_token} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="job")).to_be_visible()


def test_a_read_only_token_is_told_so_and_offered_no_change(site, visit):
    page = visit(site, "chains/job", token=site.read_token)
    expect(page.get_by_text("Read-only", exact=True)).to_be_visible()
    for name in ("Run now", "Pause", "Pause until…"):
        expect(page.get_by_role("button", name=name, exact=True)).to_be_disabled()


def test_the_printed_link_a_failed_reload_and_a_lost_connection(own_site, visit):
    site = own_site.start(chain("job", "true"))
    token = site.sandbox.run("link").stdout.partition("#token=")[2].strip()
    page = visit(site, token=token, refusals=["net::ERR_"])
    expect(page).to_have_url(f"{site.url}/#/chains")
    page.reload()
    expect(page.get_by_role("link", name="job")).to_be_visible()

    good = site.sandbox.read("plan.json")
    site.sandbox.write_file("plan.json", good.replace('"shell"', '"shel"'))
    banners = page.locator(".banners")
    expect(banners).to_contain_text("The changed files were not loaded")
    expect(banners).to_contain_text("unknown executor 'shel'")
    site.sandbox.write_file("plan.json", good.replace('"job"', '"renamed"'))
    expect(page.get_by_role("link", name="renamed")).to_be_visible()
    expect(banners).to_be_empty()

    page.goto(f"{site.url}/#token={site.full_token}")
    expect(page.locator(".connection")).to_have_text("Live")
    site.daemon.kill()
    expect(banners).to_contain_text("The connection to the daemon is lost")
    expect(page.get_by_role("link", name="renamed")).to_be_visible()
    site.start(chain("restarted", "true"))
    expect(page.get_by_role("link", name="restarted")).to_be_visible()
    expect(banners).to_be_empty()


def test_it_works_behind_a_path_prefix(site, visit):
    run = site.run_to_end("job")
    with PrefixProxy(site.port) as proxy:
        page = visit(site, f"runs/{run}", base=proxy.url)
        expect(page.get_by_role("log")).to_have_text("done")
        page.close()
