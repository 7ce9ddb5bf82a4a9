"""The keyboard, small and dark screens, and text that looks like markup."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from support.building import chain, shell

MARKUP = """<img src=x onerror="alert(1)"></td><b>&amp;?#%"""
ODD_ID = quote(MARKUP, safe="")


@pytest.fixture(scope="module")
def site(shared_site):
    odd = shell(MARKUP, 'echo "@GV(text)" >&2; false', name=MARKUP, circuit=MARKUP)
    shared_site.start(
        chain("alpha", shell("one", "true"), shell("two", "true", depends_process="one")),
        chain("beta", "true", description="Sends the invoices"),
        chain(
            MARKUP,
            odd,
            description=MARKUP * 9,
            custom_values={MARKUP: MARKUP},
            triggers=[{"id": "schedule", "schedule_interval": "0 0 29 2 *"}],
        ),
        config={"circuits": {MARKUP: {}}},
    )
    endpoint = f"{shared_site.url}/health"
    monitor = {"id": "m", "name": MARKUP, "endpoint": endpoint, "schedule": "0 0 29 2 *"}
    shared_site.call("POST", "monitors", monitor)
    shared_site.run_to_end("m")
    return shared_site


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_a_chain_is_found_and_run_without_a_mouse(site, visit):
    page = visit(site, token=site.full_token)
    expect(page.locator("tbody tr")).to_have_count(3)
    press(page, "Tab")
    expect(page.get_by_role("button", name="Skip to the content")).to_be_in_viewport()
    press(page, "j", "j", "k")
    expect(page.get_by_role("link", name="alpha")).to_be_focused()
    expect(page.get_by_role("link", name="alpha")).to_have_css("outline-style", "solid")

    press(page, "/")
    page.keyboard.type("invoices")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.get_by_role("searchbox")).to_have_value("invoices")
    press(page, "Tab", "Tab", "Enter")
    dialog = page.get_by_role("dialog", name="Run beta")
    expect(dialog).to_be_visible()
    press(page, "Escape")
    expect(dialog).to_have_count(0)
    expect(page.get_by_role("button", name="Run beta now")).to_be_focused()

    press(page, "Enter")
    expect(dialog).to_be_visible()
    press(page, "Tab", "Tab", "Tab", "Enter")
    expect(page.locator(".heading .badge")).to_have_text("Success")
    expect(page.get_by_role("main")).to_be_focused()

    press(page, "g", "m")
    expect(page).to_have_title("Monitors · runner")
    press(page, "?")
    expect(page.get_by_role("dialog")).to_contain_text("Go to Monitors")


def test_live_updates_leave_focus_and_selection_alone(site, visit):
    site.run_to_end("alpha")
    page = visit(site, "chains/alpha")
    rows = page.locator("tbody .row-link")
    first = rows.first.inner_text()
    rows.first.select_text()
    rows.first.focus()

    expect(rows.first).to_have_text(site.run_to_end("alpha"))
    expect(rows.nth(1)).to_be_focused()
    assert page.evaluate("getSelection().toString()") == first

    page.locator(".node").first.focus()
    press(page, "ArrowRight", "Enter")
    expect(page.get_by_role("heading", name="Output of two")).to_be_visible()


def test_markup_stays_text_and_fits_a_phone_on_every_page(site, visit):
    run = site.run_to_end(ODD_ID, custom_values={"text": MARKUP})
    page = visit(site, viewport={"width": 375, "height": 700})
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    for route, place in [
        ("chains", "tbody"),
        (f"chains/{ODD_ID}", ".node"),
        (f"chains/{ODD_ID}?tab=forecast", "h1"),
        ("runs", "tbody"),
        (f"runs/{run}?process={ODD_ID}", ".log"),
        ("forecast?day=2032-02-29", ".firings"),
        ("monitors", "tbody"),
        ("monitors/m", "h1"),
        ("circuits", "h2"),
    ]:
        page.goto(f"{site.url}/#/{route}")
        expect(page.locator(place)).to_contain_text(MARKUP)
        assert page.locator("main img").count() == 0, route
        assert page.evaluate("document.documentElement.scrollWidth") == 375, route


def test_dark_follows_the_system_until_it_is_switched(site, visit):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour))) < 64

    page = visit(site, color_scheme="dark")
    assert is_dark()
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    assert not is_dark()
