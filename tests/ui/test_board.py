"""The board's page."""

from playwright.sync_api import expect

from support.building import chain
from support.calendars import scheduled


def test_a_date_is_picked_followed_and_filtered(own_site, visit):
    many = (scheduled(f"other-{number}", "0 5 31 1 *") for number in range(60))
    site = own_site.start(
        scheduled("sales", "0 1 31 1 *", "test -e mended"),
        chain("report", "true", depends_chains=["sales"]),
        *many,
    )
    page = visit(site, "board?for=2020-01-30")
    expect(page.get_by_text("No chain is due on this date")).to_be_visible()
    page.get_by_role("link", name="Next day").click()
    expect(page.get_by_text("0 of 62 chains done")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(50)

    day = {"from": "2020-01-31", "to": "2020-02-01", "beyond_history": True}
    site.call("POST", "chains/sales/backfill", day)
    run = site.sandbox.wait_for_runs(1)[0]["id"]
    expect(page.locator("tbody tr").first).to_contain_text("Failed")
    expect(page.locator(".node")).to_contain_text(["Failed", "Waiting"])
    page.get_by_role("navigation", name="State").get_by_text("Waiting").click()
    expect(page.locator("tbody tr")).to_contain_text(["it waits for chain sales"])

    site.sandbox.write_file("mended", "")
    site.call("POST", f"runs/{run}/resume", {})
    expect(page.get_by_text("2 of 62 chains done")).to_be_visible()
    page.get_by_role("navigation", name="State").get_by_text("Done").click()
    page.locator(".node").first.click()
    expect(page).to_have_url(f"{site.url}/#/runs/{run}")

    page.go_back()
    page.get_by_label("Date").fill("2020-02-01")
    expect(page.get_by_text("No chain is due on this date")).to_be_visible()
