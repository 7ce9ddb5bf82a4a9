"""Pages that say what is so: about schedules, waits, backfills, and starting and resuming runs."""

import json
import re

import pytest
from playwright.sync_api import expect

from support.building import chain, process, shell

OFF_ON_HOLIDAYS = {"calendars": {"disable": "holidays"}}
LONG = "warehouse_daily_load_of_all_customer_orders_region_"


def schedule(rule, **keys):
    return [{"id": "schedule", "schedule_interval": rule, **keys}]


@pytest.fixture(scope="module")
def site(shared_site):
    shared_site.write_holidays()
    objects = {"objects": [{"shop": "north"}, {"shop": "south"}]}
    return shared_site.start(
        chain(
            "tokyo",
            "true",
            triggers=schedule("0 9 1-3 5 *", timezone="Asia/Tokyo"),
            **OFF_ON_HOLIDAYS,
        ),
        chain("often", "true", triggers=schedule("* * 1,2 5 *"), **OFF_ON_HOLIDAYS),
        chain("daily", "true", triggers=schedule("0 6 1,2 5 *")),
        chain("follower", "true", depends_chains=["daily"], **OFF_ON_HOLIDAYS),
        chain("slow", "sleep 600", triggers=schedule("0 0 1 1 *"), max_queued_runs=1),
        chain(
            "parent",
            process("list", "iterable", objects, output_iterable="PROCESS_EXEC_DATA_OUTPUT"),
        ),
        chain(
            "child",
            "test @GV(shop) = north",
            iterable="parallel",
            input=[{"shop": "shop"}],
            depends_chains={"chain_id": "parent", "process_id": "list"},
        ),
        chain("latest", "sleep 600", overlap="replace"),
        chain(
            "patient",
            shell("flaky", "false", retries=2, retry_delay="1h"),
            process("arrival", "wait", {"file": "bank.csv", "deadline": "2099-01-31T06:00"}),
            shell("first", "sleep 600", queue="disk"),
            shell("second", "true", queue="disk"),
        ),
        chain(
            f"{LONG}eu",
            shell(f"{LONG}1", "echo a"),
            shell(f"{LONG}2", "echo b", depends_process=f"{LONG}1"),
        ),
        chain(f"{LONG}us", "true"),
        chain(
            "unheard",
            "true",
            notifications={"on_end": [{"id": "webhook", "url": f"{shared_site.url}/no"}]},
        ),
        calendarsFolder="calendars",
    )


def day(page, date):
    return page.locator(f"[data-date='{date}']")


def dialog(page):
    return page.get_by_role("dialog")


def backfill(page, start, end):
    page.get_by_label("From").fill(start)
    page.get_by_label("Until").fill(end)
    page.get_by_role("button", name="Queue runs").click()


def test_a_triggers_own_zone_and_the_counts_of_a_backfill(site, visit):
    page = visit(site, "chains/tokyo?tab=forecast&day=2030-05-02")
    expect(page.locator(".facts")).to_contain_text("Asia/Tokyo")
    expect(page.get_by_role("region", name="May 2030")).to_contain_text("Asia/Tokyo")
    expect(day(page, "2030-05-02").locator(".chip")).to_have_text("09:00")

    page.get_by_role("link", name="Overview").click()
    page.get_by_role("button", name="Backfill").click()
    expect(dialog(page)).to_contain_text("in Asia/Tokyo")
    backfill(page, "2021-05-01T09:00", "2021-05-03T09:00")
    expect(dialog(page)).to_contain_text("1 run queued1 left out: blocked by a calendar")
    site.sandbox.wait_for_runs(1, "tokyo")
    page.get_by_role("button", name="Queue runs").click()
    expect(dialog(page)).to_contain_text("0 runs queued1 left out: had a run already")
    page.get_by_label("Also repeat what has run").check()
    page.get_by_role("button", name="Queue runs").click()
    expect(page.locator("tbody .tag")).to_have_text(["for 2 May 2021, 00:00:00"] * 2)

    page.go_back()
    expect(dialog(page)).to_have_count(0)
    page.goto(f"{site.url}/#/chains/slow")
    page.get_by_role("button", name="Backfill").click()
    backfill(page, "2020-01-01T00:00", "2025-01-01T00:00")
    expect(dialog(page)).to_contain_text(re.compile("go on from 202[12]-01-01 00:00:00"))
    expect(page.get_by_label("From")).to_have_value(re.compile("202[12]-01-01T00:00"))


def test_the_month_draws_frequent_dependent_and_paused_chains_truly(site, visit):
    page = visit(site, "forecast?day=2030-05-01")
    chips = day(page, "2030-05-01").locator(".chip")
    for search, is_off in {"often": True, "follower": False}.items():
        page.get_by_role("searchbox").fill(search)
        expect(chips).to_have_text([search])
        expect(chips).to_have_class("chip warn off" if is_off else "chip busy")

    site.call("POST", "chains/follower/pause")
    page.goto(f"{site.url}/#/chains/follower?tab=forecast&day=2030-05-01")
    expect(page.locator(".chip.off")).to_have_text(["06:00", "06:00"])
    expect(page.locator(".firings")).to_contain_text("the chain is paused")
    expect(page.locator(".day.blocked")).to_have_count(0)


def test_a_failed_child_shows_in_each_list_with_its_item(site, visit):
    run = site.run_to_end("parent")
    page = visit(site, "chains?search=parent")
    expect(page.locator("tbody tr")).to_have_text([re.compile("1 of 2 child runs failed")])
    expect(page.locator("tbody .mark")).to_have_class("mark warn")
    page.get_by_role("link", name="parent", exact=True).click()
    expect(page.locator("tbody .badge")).to_have_text("Partial success")
    page.get_by_role("link", name="See what failed").click()
    expect(page).to_have_url(f"{site.url}/#/runs/{run}?status=failed")
    expect(page.get_by_text("This run left work undone")).to_be_visible()
    expect(page.locator("tbody .tag")).to_have_text(['{"shop":"south"}'])

    site.run_to_end("child", input_values=[{"shop": "south"}])
    page.goto(f"{site.url}/#/runs")
    page.get_by_label("Only this chain").fill("child")
    page.keyboard.press("Enter")
    expect(page.locator("tbody .row-link")).to_have_text([re.compile("^child")] * 4)
    page.locator("tbody tr", has_text="child run").get_by_role("link").click()
    page.locator(".reason a").click()
    expect(page.locator(".facts")).to_contain_text("south")


def test_run_now_asks_for_the_item_and_warns_of_a_kill(site, visit):
    page = visit(site, "chains/child")
    page.get_by_role("button", name="Run now").click()
    page.get_by_role("button", name="Start run").click()
    expect(page.get_by_label("Input items")).to_be_focused()

    site.run("latest")
    page.goto(f"{site.url}/#/chains/latest")
    expect(page.locator(".heading .badge")).to_have_text("Running")
    page.get_by_role("button", name="Run now").click()
    expect(dialog(page)).to_contain_text("This kills the run that is under way")


def test_a_run_says_what_it_waits_for_and_what_was_not_sent(site, visit):
    page = visit(site, f"runs/{site.run('patient')}")
    expect(page.locator(".callout p")).to_have_text(
        [
            re.compile(r"flaky waits for retry 1 of 2 until .* \(in 60 min\)"),
            re.compile("arrival waits for bank.csv until 2099-01-31T06:00"),
            re.compile("second waits for .*queue disk"),
        ]
    )
    page.goto(f"{site.url}/#/runs/{site.run('patient')}")
    expect(page.locator(".callout")).to_contain_text("waits for its turn")

    run = site.run_to_end("unheard")
    site.sandbox.wait(lambda: site.call("GET", f"runs/{run}")["notification_faults"])
    page.goto(f"{site.url}/#/runs/{run}")
    expect(page.locator(".callout")).to_contain_text("on_end to webhook: dropped")
    assert "on_end to webhook: dropped" in site.sandbox.run("show", run).stdout


def test_resuming_is_done_once_and_says_when_the_commands_are_old(site, visit):
    site.call("POST", "chains", chain("mended", "echo ran >> resumed.txt; test -e fixed"))
    older, newer = site.run_to_end("mended"), site.run_to_end("mended")
    page = visit(site, f"runs/{older}")
    page.get_by_role("button", name="Resume").dblclick(delay=150)
    expect(page.locator(".bar.bad")).to_have_count(2)
    expect(page.locator(".toast")).to_have_text(["The run is resumed"])

    site.call("PUT", "chains/mended", chain("mended", "true"))
    site.sandbox.write_file("fixed", "")
    page.reload()
    page.get_by_role("button", name="Resume").click()
    expect(dialog(page)).to_contain_text("has been changed since this run was accepted")
    page.get_by_role("button", name="Resume run").click()
    expect(page.locator(".heading .badge")).to_have_text("Success")
    assert len(site.sandbox.lines("resumed.txt")) == 4

    page.goto(f"{site.url}/#/chains/mended")
    expect(page.locator(".heading .badge")).to_have_text("Failed")
    expect(page.get_by_role("region", name="Processes")).to_contain_text(newer)
    page.goto(f"{site.url}/#/chains?state=failed&search=mended")
    page.get_by_role("button", name="Pause mended").click()
    expect(page.locator("tbody .badge")).to_have_text("Paused")


def test_long_ids_are_whole_and_the_log_filter_is_in_the_address(site, visit):
    def cut(page, selector):
        expect(page.locator(selector)).to_have_count(2)
        is_cut = "one => one.scrollWidth > one.clientWidth"
        return page.locator(selector).evaluate_all(f"all => all.some({is_cut})")

    page = visit(site, "chains?search=warehouse", viewport={"width": 1440, "height": 900})
    assert not cut(page, ".lines > :has(> .row-link)")
    run = site.run_to_end(f"{LONG}eu")
    page.goto(f"{site.url}/#/runs/{run}?view=graph")
    assert not cut(page, ".node .tail")
    page.get_by_role("link", name="Timeline").click()
    assert not cut(page, ".timeline .tail")

    page.get_by_role("searchbox").fill("b")
    expect(page).to_have_url(f"{site.url}/#/runs/{run}?search=b")
    page.reload()
    expect(page.get_by_role("log").locator("div:visible")).to_have_text(["b"])


FEED = """
import asyncio
from runner.sdk import Trigger, hookimpl

class Feed(Trigger):
    type = "feed"

    async def run(self):
        self.context.report("cannot reach the feed")
        await asyncio.Event().wait()

@hookimpl
def runner_triggers():
    return [Feed]
"""


def test_a_source_that_is_down_and_backlogs_whose_chains_are_gone(own_site, visit):
    own_site.sandbox.install("feed", FEED)
    fed, gone = chain("fed", "true", triggers=[{"id": "feed"}]), ["kept", "dropped"]
    holding = "until test -e go; do sleep 0.05; done"
    site = own_site.start(fed, *(chain(n, holding, triggers=schedule("0 0 1 1 *")) for n in gone))
    for name in gone:
        site.call("POST", f"chains/{name}/backfill", {"from": "2020-01-01", "to": "2023-01-01"})
        site.call("POST", f"chains/{name}/pause")
    site.sandbox.write_file("plan.json", json.dumps({"chains": [fed]}))
    site.sandbox.write_file("go", "")
    page = visit(site, "chains")
    expect(page.get_by_role("row", name="fed")).to_contain_text("Source downcannot reach the feed")
    page.get_by_role("link", name="fed", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("The source of feed went down")
    printed = site.sandbox.run("chains").stderr
    assert "cannot reach the feed" in printed
    assert "kept is no longer in the plan, but its pause holds 2 queued run(s)" in printed

    for name, verb in zip(gone, ("Release", "Drop"), strict=True):
        banner = page.locator(".banners .callout", has_text=f"{name} is no longer in the plan")
        banner.get_by_role("button", name=verb).click()
        dialog(page).get_by_role("button", name=verb).click()
        expect(banner).to_have_count(0)
    assert [run["status"] for run in site.sandbox.wait_for_runs(3, "kept")] == ["success"] * 3
    assert [bool(run["started_at"]) for run in site.sandbox.runs("dropped")] == [True, False, False]


def test_a_process_is_marked_done_on_todays_plan_and_the_run_is_rerun(site, visit):
    def written(word):
        return chain("manual", "false", shell("P2", f"echo {word}", depends_process="P1"))

    site.call("POST", "chains", written("old"))
    run = site.run_to_end("manual")
    site.call("PUT", "chains/manual", written("new"))
    page = visit(site, f"runs/{run}?process=P1")
    page.get_by_role("button", name="Mark as done").click()
    page.get_by_label("What was done").fill("loaded from the mail")
    page.get_by_label("Go on with the current plan").check()
    page.get_by_role("button", name="Mark done and resume").click()
    expect(page.locator(".callout")).to_contain_text("loaded from the mail")
    expect(page.locator(".timeline")).to_contain_text("done by token 1")
    assert site.call("GET", f"runs/{run}/log") == "new\n"
    assert "by token 1: loaded from the mail" in site.sandbox.run("show", run).stdout

    page.get_by_role("button", name="Rerun").click()
    page.get_by_role("button", name="Start rerun").click()
    expect(page.locator(".facts")).to_contain_text(f"Caused by{run}")
