"""Approvals, the audit trail, limited rights, and pausing and starting for a time."""

import re

import pytest
from playwright.sync_api import expect

from support.building import chain, process, shell

ANN = {"user": "ann", "password": "correct horse", "access": "operate"}
BOB = {"name": "bob", "token": "bob-0123456789abcdef0123456789", "access": "operate"}
PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True}


def asking(name, **keys):
    ask = process("sign-off", "approval", {"message": "Send <b>@GV(CHAIN_ID)</b>?", **keys})
    return chain(name, ask, shell("send", "echo sent", depends_process="sign-off"))


@pytest.fixture(scope="module")
def site(shared_site):
    tokens = [{"name": "robot", "token": shared_site.full_token, "access": "full"}, BOB]
    return shared_site.start(
        asking("finance/report", approvers=["finance"], deadline="2d"),
        asking("refund", parameters={"amount": {"type": "integer", "maximum": 100}}),
        chain("dated", "echo @RUNDATE(YYYY-MM-DD)"),
        api={"users": [ANN | {"groups": ["finance"], "chains": ["finance/*"]}], "tokens": tokens},
    )


def status(page):
    return page.locator(".heading .badge")


def test_approving_on_a_phone_takes_the_link_and_one_tap(site, visit):
    page = visit(site, token=None, **PHONE)
    page.get_by_label("User").fill(ANN["user"])
    page.get_by_label("Password").fill(ANN["password"])
    page.keyboard.press("Enter")
    expect(page.locator(".row-link")).to_have_text(["finance/report"])
    expect(page.get_by_role("button", name="New chain")).to_be_disabled()
    expect(page.get_by_role("link", name="Nodes")).to_have_count(0)

    run = site.run("finance%2Freport")
    barred = visit(site, f"runs/{run}", token=BOB["token"])
    expect(barred.get_by_text("You cannot answer this")).to_be_visible()
    page.goto(f"{site.url}/#/runs/{run}")
    expect(page.get_by_text("Send <b>finance/report</b>?", exact=True)).to_be_in_viewport()
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_be_in_viewport(ratio=1)
    approve.tap()
    expect(status(page)).to_have_text("Success")
    expect(page.locator(".facts")).to_contain_text("Started byrobot")
    assert "robot" in site.sandbox.run("show", run).stdout

    barred.get_by_role("link", name="Audit trail").click()
    rows = barred.locator("tbody tr")
    expect(rows).to_have_text([re.compile("annApprove"), re.compile("robotStart")])
    barred.get_by_label("Only this person").fill("ann")
    barred.keyboard.press("Enter")
    expect(rows).to_have_count(1)


def test_the_inbox_takes_values_and_a_rejection(site, visit):
    page = visit(site, "approvals", refusals=[400])
    expect(page.get_by_text("Nothing waits for approval")).to_be_visible()
    for verb, outcome in {"Approve": "success", "Reject": "failed"}.items():
        run = site.run("refund")
        expect(page.get_by_role("link", name="Approvals")).to_have_text("Approvals1")
        if verb == "Approve":
            assert "Send <b>refund</b>?" in site.sandbox.run("show", run).stdout
            page.get_by_label("amount").fill("500")
            page.get_by_role("button", name="Approve").click()
            expect(page.locator(".field .error")).to_contain_text("100")
            page.get_by_label("amount").fill("50")
        page.get_by_label("Note").fill("checked twice")
        page.keyboard.press("Enter")  # answers nothing
        page.get_by_role("button", name=verb).click()
        expect(page.get_by_text("Nothing waits for approval")).to_be_visible()
        page.goto(f"{site.url}/#/runs/{run}")
        expect(status(page)).to_have_text(outcome.capitalize())
        page.go_back()
    assert "checked twice" in site.call("GET", f"runs/{run}")["reason"]


def test_a_run_for_another_date_and_one_for_later(site, visit):
    def start(label, typed):
        page.get_by_role("button", name="Run now").click()
        page.get_by_text("For another date, or later").click()
        page.get_by_label(label).fill(typed)
        page.get_by_role("button", name="Start run").click()

    page = visit(site, "chains/dated", timezone_id="Asia/Tokyo")
    start("Business date", "2021-01-31")
    expect(page.get_by_role("log")).to_have_text("2021-01-31")
    start("Start at", "2099-01-01T09:00")
    expect(page.locator(".callout")).to_contain_text("start time until 1 Jan 2099, 09:00:00")


def test_a_pause_until_a_time_and_a_pause_of_all(site, visit):
    page = visit(site, "chains/dated")
    page.get_by_role("button", name="Pause until").click()
    page.get_by_label("Until", exact=True).fill("2099-01-01T09:00")
    page.get_by_role("dialog").get_by_role("button", name="Pause").click()
    expect(page.locator(".callout").first).to_contain_text("until 1 Jan 2099, 09:00:00")

    page.goto(f"{site.url}/#/chains?state=paused")
    for button, verb, count in (("Pause all", "Pause", 3), ("Unpause all", "Unpause", 1)):
        page.get_by_role("button", name=button, exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.locator("tbody tr")).to_have_count(count)
    expect(page.locator("tbody tr")).to_contain_text("until 1 Jan 2099")
