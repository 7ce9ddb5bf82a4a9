"""However large the project, a page holds a bounded part of it, and the rest can be reached."""

import pytest
from playwright.sync_api import expect

from support.building import chain, process, shell


@pytest.fixture(scope="module")
def site(shared_site):
    steps = [
        process(
            f"step-{n}", "wait", {"time": "0ms"}, depends_process=f"step-{n - 1}" if n else None
        )
        for n in range(250)
    ]
    return shared_site.start(
        *(chain(f"job-{n:03}", process("nap", "wait", {"time": "0ms"})) for n in range(120)),
        chain("long", *steps, shell("last", "false", depends_process="step-249")),
        chain("loud", "seq 1000000"),
        chain("unbroken", "head -c 3000000 /dev/zero | tr '\\0' x; echo; echo end"),
    )


def test_chains_and_runs_come_a_page_at_a_time(site, visit):
    page = visit(site, "chains?search=job")
    names = page.locator("tbody .row-link")
    expect(names).to_have_count(50)
    for first in ("job-050", "job-100"):
        page.get_by_role("button", name="Next page").click()
        expect(names.first).to_have_text(first)
    expect(page.get_by_text("101–120 of 120")).to_be_visible()
    page.get_by_role("searchbox").fill("job-007")
    expect(names).to_have_text(["job-007"])

    runs = [site.run("job-007") for _ in range(52)]
    page.goto(f"{site.url}/#/runs?chain=job-007")
    page.get_by_role("link", name="Older").click()
    expect(names).to_contain_text([runs[1], runs[0]])
    expect(names).to_have_count(2)

    page.goto(f"{site.url}/#/forecast?search=job-007")
    page.get_by_role("link", name="job-007").click()
    expect(page.locator(".month")).to_be_visible()


def test_the_failure_in_a_long_chain_is_easy_to_find(site, visit):
    page = visit(site, f"runs/{site.run_to_end('long')}")
    rows = page.locator(".timeline li")
    expect(rows).to_have_count(100)
    page.get_by_role("link", name="Failed 1").click()
    expect(rows).to_contain_text(["last"])
    page.get_by_role("link", name="Graph").click()
    expect(page.locator(".node.is-failed")).to_be_in_viewport()


@pytest.mark.parametrize(("name", "last"), [("loud", "1000000"), ("unbroken", "end")])
def test_only_the_end_of_a_long_log_is_drawn(site, visit, name, last):
    page = visit(site, f"runs/{site.run(name)}")
    log = page.get_by_role("log")
    expect(log.locator("div").last).to_have_text(last)
    expect(page.get_by_text("Earlier output is left out")).to_be_visible()
    assert log.locator("div").count() <= 2000
    assert len(log.text_content()) < 2_500_000
