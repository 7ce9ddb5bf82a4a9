"""Seeing what ran and why, and acting on it."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.building import chain, process, shell


def until(name):
    return f"until test -e {name}; do sleep 0.05; done"


@pytest.fixture(scope="module")
def site(shared_site):
    return shared_site.start(
        chain(
            "etl/nightly",
            shell("extract", "echo extracted; echo extract >> out.txt"),
            shell(
                "load",
                "test -e mended || { echo no such table >&2; exit 3; }; echo loaded",
                depends_process="extract",
                retries=1,
            ),
            shell("publish", "echo published", depends_process="load"),
        ),
        chain(
            "greet",
            shell("hello", 'echo "@GV(who) @GV(where) @GV(extra)"'),
            shell("bye", "echo bye", depends_process="hello"),
            custom_values={"who": "world", "where": "@UPPER(here)"},
        ),
        chain("endless", "echo begun; sleep 600", overlap="skip"),
        chain(
            "steps",
            shell("first", until("step")),
            shell("second", "true", depends_process="first"),
        ),
        chain("talker", f"seq 300; printf one; {until('talk')}; echo ' and two'; echo last"),
        chain("listener", f"echo one; {until('listen')}; echo two"),
        chain("terminal", r"printf '\033[31mred\033[0m\r\n10%%\r50%%\r100%%\n\nend\377'"),
        chain("pausable", "true", triggers=[{"id": "schedule", "schedule_interval": "0 3 1 1 *"}]),
        chain(
            "parent",
            process(
                "list",
                "iterable",
                {"objects": [{"n": 1}, {"n": 2}]},
                output_iterable="PROCESS_EXEC_DATA_OUTPUT",
            ),
        ),
        chain(
            "child",
            "true",
            iterable="serie",
            depends_chains={"chain_id": "parent", "process_id": "list"},
        ),
    )


def status(page):
    return page.locator(".heading .badge")


def lines(page):
    return page.get_by_role("log").locator("div:visible")


def test_a_failure_is_traced_from_the_list_and_resumed(site, visit):
    page = visit(site, "chains?state=failed")
    expect(page.get_by_text("No chain matches")).to_be_visible()
    run = site.run_to_end("etl%2Fnightly")

    row = page.get_by_role("row", name="etl/nightly")
    expect(row).to_contain_text("load: exit code 3: no such table")
    row.get_by_role("link", name="etl/nightly").click()
    expect(page.locator(".node.is-failed")).to_contain_text("2 attempts")
    page.locator(".node.is-failed").click()

    expect(page).to_have_url(f"{site.url}/#/runs/{run}?process=load")
    expect(page.get_by_role("alert")).to_contain_text("exit code 3")
    expect(page.locator(".attempts .badge")).to_have_text(["Failed", "Failed"])
    expect(page.locator(".bar.bad")).to_have_count(2)
    expect(lines(page)).to_have_text(["no such table"] * 2)

    site.sandbox.write_file("mended", "")
    page.get_by_role("button", name="Resume").click()
    expect(status(page)).to_have_text("Success")
    expect(lines(page)).to_have_text(["no such table", "no such table", "loaded"])
    assert site.sandbox.lines() == ["extract"]

    page.get_by_role("link", name="All processes").click()
    expect(lines(page).last).to_have_text("published")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the whole log").click()
    assert Path(download.value.path()).read_text().startswith("extracted\nno such table\n")


def test_run_now_sends_only_the_values_that_were_typed(site, visit):
    page = visit(site, "chains/greet")
    page.get_by_role("button", name="Run now").click()
    page.get_by_label("who").fill("$(id)")
    page.get_by_role("button", name="Add a value").click()
    page.get_by_label("Value 3").fill("too")
    page.get_by_role("dialog").get_by_label("Processes").select_option("hello")
    page.get_by_role("button", name="Start run").click()
    expect(page.get_by_role("dialog")).to_contain_text("Each value needs a name")

    page.get_by_label("Name 3").fill("extra")
    page.get_by_role("button", name="Start run").click()
    expect(status(page)).to_have_text("Success")
    expect(lines(page)).to_have_text(["$(id) HERE too"])
    expect(page.get_by_role("region", name="Values")).to_contain_text("who$(id)")


def test_a_skip_says_why_and_a_kill_asks_first(site, visit):
    run = site.run("endless")
    site.run("endless")
    reason = site.call("GET", "runs?status=skipped")["runs"][0]["reason"]
    page = visit(site, "runs?status=skipped")
    expect(page.get_by_role("row", name="endless")).to_contain_text(reason)

    page.get_by_role("searchbox").fill(run[:8])
    page.keyboard.press("Enter")
    expect(lines(page)).to_have_text(["begun"])
    page.get_by_role("button", name="Kill").click()
    page.get_by_role("button", name="Cancel").click()
    assert site.call("GET", f"runs/{run}")["status"] == "running"

    page.get_by_role("button", name="Kill").click()
    page.get_by_role("button", name="Kill run").click()
    expect(status(page)).to_have_text("Killed")
    expect(page.get_by_text("killed by an operator")).to_be_visible()


def test_the_graph_is_coloured_live(site, visit):
    page = visit(site, "chains/steps")
    expect(page.locator(".node.is-pending")).to_have_count(2)
    first, second = (node.bounding_box() for node in page.locator(".node").all())
    assert first["x"] + first["width"] < second["x"]

    site.run("steps")
    expect(page.locator(".node.is-running strong")).to_have_text("first")
    site.sandbox.write_file("step", "")
    expect(page.locator(".node.is-success")).to_have_count(2)


def test_the_log_follows_joins_split_lines_and_filters(site, visit):
    page = visit(site, f"runs/{site.run('talker')}")
    expect(lines(page).last).to_have_text("one")
    site.sandbox.write_file("talk", "")
    expect(lines(page).last).to_have_text("last")
    log = page.get_by_role("log")
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 2

    page.get_by_role("searchbox").fill("ONE")
    expect(lines(page)).to_have_text(["one and two"])


def test_new_output_waits_while_text_is_selected(site, visit):
    page = visit(site, f"runs/{site.run('listener')}")
    lines(page).first.locator("span").select_text()
    site.sandbox.write_file("listen", "")
    expect(status(page)).to_have_text("Success")
    expect(page.get_by_role("button", name="Go to the end")).to_be_visible()
    assert page.evaluate("getSelection().toString()") == "one"

    page.get_by_role("button", name="Go to the end").click()
    expect(lines(page)).to_have_text(["one", "two"])


def test_terminal_output_reads_as_it_would_in_a_terminal(site, visit):
    page = visit(site, f"runs/{site.run_to_end('terminal')}")
    expect(lines(page)).to_have_text(["red", "100%", "", "end\ufffd"])


def test_pause_and_backfill(site, visit):
    page = visit(site, "chains?search=pausable")
    page.get_by_role("button", name="Pause pausable", exact=True).click()
    expect(page.locator("tbody .badge")).to_have_text("Paused")
    assert site.call("GET", "chains/pausable")["paused"]

    page.get_by_role("link", name="pausable").click()
    page.get_by_role("button", name="Unpause", exact=True).click()
    expect(status(page)).to_have_text("Idle")

    page.get_by_role("button", name="Backfill").click()
    page.get_by_label("From").fill("2020-01-01T00:00")
    page.get_by_label("Until").fill("2022-01-01T00:00")
    page.get_by_role("button", name="Queue runs").click()
    expect(page.locator("tbody .badge")).to_have_text(["Success", "Success"])


def test_parents_and_children_lead_to_each_other(site, visit):
    run = site.run_to_end("parent")
    page = visit(site, f"runs/{run}")
    children = page.get_by_role("region", name="Child runs")
    expect(children.locator("tbody .badge")).to_have_text(["Success", "Success"])
    children.locator(".row-link").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile("^child"))
    page.get_by_role("link", name=run).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"parent {run}")


def test_addresses_that_lead_nowhere_say_so(site, visit):
    page = visit(site, "chains/gret", refusals=[404, 409])
    expect(page.get_by_text("did you mean 'greet'?")).to_be_visible()
    for route, message in [
        ("runs/ffffffffffff", "no run has an id"),
        ("chains/100%", "unknown chain '100%'"),
        ("chains/greet/edit", "greet is written in plan.json"),
        ("no/such/page", "There is no such page"),
    ]:
        page.goto(f"{site.url}/#/{route}")
        expect(page.get_by_text(message)).to_be_visible()
