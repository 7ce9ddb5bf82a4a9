"""The forecast, monitors, circuits and nodes."""

import pytest
from playwright.sync_api import expect

from support.building import chain, shell
from support.web_server import WebServer


def scheduled(name, rule, **keys):
    return chain(name, "true", triggers=[{"id": "schedule", "schedule_interval": rule}], **keys)


@pytest.fixture(scope="module")
def site(shared_site):
    shared_site.write_holidays()
    return shared_site.start(
        scheduled(
            "payroll", "30 0 * 5 *", timezone="Asia/Tokyo", calendars={"disable": "holidays"}
        ),
        scheduled("poll", "* * 2 5 *"),
        chain("charge", shell("pay", "echo declined >&2; false", circuit="bank")),
        config={"circuits": {"bank": {"max_failure_count": 1, "check_delay": 3600}}},
        calendarsFolder="calendars",
    )


def day(page, date):
    return page.locator(f"[data-date='{date}']")


def test_a_month_shows_blocked_days_in_the_chains_own_zone(site, visit):
    page = visit(site, "chains/payroll?tab=forecast&day=2030-04-10", timezone_id="America/Denver")
    page.get_by_role("button", name="Next month").click()
    expect(page.get_by_role("heading", name="May 2030")).to_be_visible()
    expect(page.locator(".day.blocked")).to_have_attribute("data-date", "2030-05-01")
    expect(day(page, "2030-05-01")).to_contain_text("Labour Day")
    expect(page.locator(".chip:not(.off)")).to_have_text(["00:30"] * 30)
    wednesday = page.locator(".weekday", has_text="Wed")
    assert day(page, "2030-05-01").bounding_box()["x"] == wednesday.bounding_box()["x"]
    expect(page.locator(".firings")).to_contain_text("Skipped")

    day(page, "2030-05-01").focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("region", name="Thursday 9 May")).to_contain_text("00:30Runs")


def test_the_month_of_all_chains_sums_up_frequent_ones(site, visit):
    site.call("POST", "chains/poll/pause")
    page = visit(site, "forecast?day=2030-05-02")
    expect(page.locator(".callout", has_text="Paused chains")).to_contain_text("poll")
    expect(day(page, "2030-05-01").locator(".chip.off")).to_have_text("payroll")
    expect(day(page, "2030-05-02").locator(".chip.off")).to_have_text("poll")
    expect(day(page, "2030-05-02").locator(".chip")).to_have_text(["poll", "payroll"])
    expect(page.locator(".firings li")).to_have_text(
        ["00:30payroll", "00:00pollfirst of 48+ · the chain is paused"]
    )
    page.get_by_role("searchbox").fill("poll")
    expect(page.locator(".chip")).to_have_text(["poll"])


def test_a_monitor_is_added_goes_down_and_is_edited(site, visit):
    with WebServer() as server:
        page = visit(site, "monitors", refusals=[400])
        expect(page.get_by_text("No monitors yet")).to_be_visible()
        page.get_by_role("link", name="New monitor").click()
        page.get_by_label("Id", exact=True).fill("shop")
        page.get_by_label("Endpoint").fill(f"{server.url}/health")
        page.get_by_label("Schedule").fill("0 0 29 2 *")
        page.get_by_label("Alert address").fill(f"{server.url}/alert")
        page.get_by_label("Success statuses").fill("200, 2044")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_label("Success statuses")).to_have_attribute("aria-invalid", "true")
        page.get_by_label("Success statuses").fill("200, 204")
        page.get_by_role("button", name="Save").click()

        state = page.locator(".heading .badge")
        expect(state).to_have_text("Unknown")
        page.get_by_role("button", name="Check now").click()
        expect(state).to_have_text("Up")
        server.routes["/health"] = (503, "overloaded")
        page.get_by_role("button", name="Check now").click()
        expect(page.get_by_role("alert")).to_contain_text("503")
        expect(
            page.get_by_role("img", name="Latency of 2 checks, of which 1 failed")
        ).to_be_visible()
        site.sandbox.wait(lambda: server.sent_to("/alert"))

        page.get_by_role("link", name="Edit").click()
        page.get_by_label("Name").fill("Shop front")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Shop front")
        page.get_by_label("Breadcrumb").get_by_role("link").click()
        expect(page.get_by_role("row", name="Shop front")).to_contain_text("Down50%")


def test_a_circuit_opens_live_and_is_reset(site, visit):
    page = visit(site, "circuits")
    bank = page.get_by_role("region", name="bank")
    expect(bank.locator(".badge")).to_have_text("Closed")
    site.run_to_end("charge")
    expect(bank.locator(".badge")).to_have_text("Half open")
    site.run_to_end("charge")
    expect(bank.locator(".badge")).to_have_text("Open")
    expect(bank).to_contain_text("2 of 1 allowed")
    expect(bank).to_contain_text("declined")

    page.get_by_role("button", name="Reset bank").click()
    expect(bank.locator(".badge")).to_have_text("Closed")


def test_the_daemon_is_listed_among_the_nodes(site, visit):
    page = visit(site, "nodes")
    row = page.get_by_role("row", name=f"pid {site.daemon.process.pid}")
    expect(row.locator(".badge")).to_have_text("Serving")
    expect(page.get_by_role("row", name="1 live worker")).to_be_visible()


def test_a_group_with_no_live_worker_is_shown_on_every_page(own_site, postgres, visit):
    own_site.sandbox.env["RUNNER_STORE"] = postgres.new_database()
    own_site.sandbox.run("migrate")
    site = own_site.start(chain("render", "echo rendered", worker_group="gpu"))
    run = site.run("render")
    page = visit(site)
    expect(page.locator(".banners")).to_contain_text("1 process in gpu")
    page.get_by_role("link", name="See the groups").click()
    groups = page.get_by_role("region", name="Worker groups")
    expect(groups.get_by_role("row", name="gpu")).to_contain_text("No live worker")

    worker = site.sandbox.start("worker", "--group", "gpu")
    expect(groups.get_by_role("row", name="gpu")).to_contain_text("1 live worker")
    expect(page.get_by_role("row", name=f"pid {worker.process.pid}")).to_contain_text("worker")
    expect(page.locator(".banners")).to_be_empty()
    page.goto(f"{site.url}/#/runs/{run}")
    expect(page.get_by_role("log")).to_have_text("rendered")
