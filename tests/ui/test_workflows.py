"""Parameters, loops, calls, results, `repeat`, `finally` and pools, in the UI and in commands."""

import re

import pytest
from playwright.sync_api import expect

from support.building import chain

PARAMETERS = {
    "env": {"enum": ["staging", "production"], "description": "Where to deploy"},
    "replicas": {"type": "integer", "minimum": 1, "default": 2},
    "dry": {"default": False},
    "code": {"type": "string", "secret": True, "default": "usual-code"},
}
MONTH_END = {
    "id": "month",
    "timeout": "1h",
    "processes": [
        {
            "id": "shops",
            "for_each": list(range(25)),
            "run": "echo shop @GV(item); test @GV(item) != 7 -o -e mended",
        },
        {"id": "total", "call": "add", "with": {"numbers": "@RESULT(shops)"}},
        {"id": "report", "run": "echo @RESULT(total.last)"},
    ],
    "finally": [{"id": "unlock", "run": "true"}],
}
ADD = {
    "id": "add",
    "parameters": {"numbers": {"type": "array"}},
    "processes": [{"id": "last", "run": "echo @GV(numbers.24)"}],
    "result": {"last": "@RESULT(last)"},
}


@pytest.fixture(scope="module")
def site(shared_site):
    polling = {"id": "poll", "run": "false", "repeat": {"every": "1h", "deadline": "1d"}}
    return shared_site.start(
        chain("deploy", "echo @GV(env) @GV(replicas) @GV(dry) @GV(code)", parameters=PARAMETERS),
        MONTH_END,
        ADD,
        chain("patient", polling, timeout="2d"),
        chain("holder", {"id": "dump", "run": "sleep 600", "pools": {"db": 2}}),
        chain("waiter", {"id": "load", "run": "true", "pools": ["db"]}),
        config={"pools": {"db": 2, "spare": 3}},
    )


def test_parameters_are_a_form(site, visit):
    assert "usual-code" not in str(site.call("GET", "chains/deploy"))
    page = visit(site, "chains/deploy", refusals=[400])
    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_role("dialog")).to_contain_text("Where to deploy")
    expect(page.get_by_label("code")).to_have_attribute("type", "password")
    page.get_by_label("env").select_option(label="production")
    page.get_by_label("dry").select_option(label="true")
    page.get_by_label("code").fill("typed-code")
    page.get_by_label("replicas").fill("0")
    page.get_by_role("button", name="Start run").click()
    expect(page.get_by_label("replicas")).to_be_focused()
    expect(page.locator(".field .error")).to_contain_text("1")

    page.get_by_label("replicas").fill("")
    page.get_by_role("button", name="Start run").click()
    expect(page.get_by_role("log")).to_have_text("production 2 true ***")
    expect(page.get_by_role("region", name="Values")).to_contain_text("code***")


def test_a_loop_is_one_node_and_a_call_is_a_link(site, visit):
    run = site.run_to_end("month")
    shown = site.sandbox.run("show", run).stdout
    assert "shops: 1 failed, 24 success, of 25" in shown
    assert re.search(r"Last output of shops in run \w+:\n  shop 7\n", shown)
    assert "unlock (finally)" in shown
    logged = site.sandbox.run("logs", run).stdout.splitlines()
    assert logged == [f"shops[{number}] | shop {number}" for number in range(25)]

    page = visit(site, f"runs/{run}?view=graph")
    nodes = page.locator(".node")
    expect(nodes).to_contain_text(["1 of 25 failed, 24 done", "calls add", "report", "finally"])
    assert nodes.last.bounding_box()["x"] > nodes.nth(2).bounding_box()["x"]
    nodes.first.click()
    items = page.get_by_role("region", name="Items of shops")
    expect(items.locator("tbody tr")).to_have_count(20)
    items.get_by_role("link", name="Older").click()
    expect(items.locator("tbody .tag")).to_have_text(list("43210"))
    items.get_by_role("link", name="Failed").click()
    expect(items.locator("tbody .tag")).to_have_text(["7"])
    items.locator(".row-link").click()
    expect(page.get_by_role("log")).to_have_text("shop 7")

    site.sandbox.write_file("mended", "")
    page.get_by_label("Breadcrumb").get_by_role("link", name="month/shops").click()
    expect(items).to_be_visible()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".heading .badge")).to_have_text("Success")
    expect(page.get_by_role("region", name="Results")).to_contain_text('total{"last":"shop 24"}')
    page.get_by_role("link", name="Graph").click()
    nodes.filter(has_text="calls add").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("add")
    expect(page.get_by_role("region", name="Results")).to_contain_text('result{"last":"shop 24"}')
    assert 'total = {"last":"shop 24"}' in site.sandbox.run("show", run).stdout


def test_a_repeat_says_when_its_next_round_is(site, visit):
    page = visit(site, f"runs/{site.run('patient')}?process=poll")
    expect(page.locator(".callout")).to_contain_text(re.compile("next round until .*in 60 min"))
    expect(page.locator(".attempts .badge")).to_have_text(["Not yet", "Queued"])
    expect(page.locator(".attempts")).to_contain_text(re.compile(r"CPU.*Memory.*\d+ MB"))
    expect(page.locator(".facts")).to_contain_text("Times out")


def test_who_holds_a_pool_and_who_waits(site, visit):
    holder, waiter = site.run("holder"), site.run("waiter")
    page = visit(site, f"runs/{waiter}")
    expect(page.locator(".callout")).to_contain_text("load waits for pool db")
    page.get_by_role("link", name="See who holds it").click()
    pool = page.get_by_role("region", name="db")
    expect(pool.locator("tbody tr")).to_have_text(
        [f"Holdsholder {holder}dump2", f"Waitswaiter {waiter}load1"]
    )
    assert [line.split() for line in site.sandbox.run("pools").stdout.splitlines()[1:]] == [
        ["db", "2", "of", "2", "holding", holder, "2", "holder", "dump"],
        ["db", "2", "of", "2", "waiting", waiter, "1", "waiter", "load"],
        ["spare", "0", "of", "3", "free"],
    ]
    site.call("POST", f"runs/{holder}/kill")
    expect(pool).to_contain_text("0 of 2 in use")
