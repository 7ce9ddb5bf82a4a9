"""A chain's Why tab and its durations, and the search of all logs."""

import pytest
from playwright.sync_api import expect

from support.building import chain, shell


@pytest.fixture(scope="module")
def site(shared_site):
    return shared_site.start(
        chain("load", shell("copy", "echo '<b>Disk</b> full'; false", retries=1, retry_delay="1h")),
        chain("report", "true", depends_chains=["load"]),
        chain("quick", "true"),
    )


def test_why_leads_to_the_run_that_is_waited_for_and_a_search_to_its_output(site, visit):
    run = site.run("load")
    page = visit(site, "chains/report")
    page.get_by_role("link", name="Why", exact=True).click()
    nested = page.locator(".reasons li li li")
    expect(nested).to_contain_text("copy waits for retry 1 of 1, until")
    page.get_by_label("Business date").fill("2020-02-03")
    expect(page.locator(".reasons")).to_contain_text("it has no trigger")
    page.get_by_label("Business date").fill("")
    page.get_by_role("link", name=run).click()
    expect(page.get_by_text("This run is waiting")).to_be_visible()

    page.get_by_role("link", name="Logs", exact=True).click()
    page.get_by_label("Search the logs").fill("disk")
    page.keyboard.press("Enter")
    expect(page.locator("code.found")).to_have_text("<b>Disk</b> full")
    expect(page.locator("mark")).to_have_text("Disk")
    page.get_by_role("link", name="load", exact=True).click()
    expect(page).to_have_url(f"{site.url}/#/runs/{run}?process=copy")


def test_a_chains_page_plots_its_durations(site, visit):
    runs = [site.run_to_end("quick") for _ in range(3)]
    plot = visit(site, "chains/quick").get_by_role("img", name="Durations of 3 runs")
    expect(plot.locator("a.point")).to_have_count(3)
    expect(plot.locator("a.point").last).to_have_attribute("href", f"#/runs/{runs[-1]}")
