"""Adding and editing stored chains and monitors."""

import json

import pytest
from playwright.sync_api import expect

from support.building import chain, process


@pytest.fixture(scope="module")
def site(shared_site):
    return shared_site.start(chain("in-a-file", "true"))


def save(page):
    page.get_by_role("button", name="Save").click()


def test_the_form_shows_errors_at_their_fields_then_adds_a_chain(site, visit):
    page = visit(site, "chains", refusals=[400, 409])
    page.get_by_role("link", name="New chain").click()
    page.get_by_label("Id", exact=True).fill("in-a-file")
    page.get_by_label("Command").fill("./backup.sh")
    save(page)
    expect(page.get_by_role("alert")).to_contain_text("in-a-file is written in plan.json")

    page.get_by_label("Id", exact=True).fill("backup")
    page.get_by_label("Schedule").fill("61 3 * * *")
    save(page)
    expect(page.get_by_label("Schedule")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_label("Schedule")).to_be_focused()
    expect(page.locator("#field-triggers-note")).to_contain_text("bad cron expression")

    page.get_by_label("Schedule").fill("0 3 * * *")
    page.get_by_label("Retries").fill("twice")
    save(page)
    expect(page.get_by_label("Retries")).to_have_attribute("aria-invalid", "true")

    page.get_by_label("Retries").fill("2")
    save(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("backup")
    assert site.stored("backup") == {
        "id": "backup",
        "triggers": [{"id": "schedule", "schedule_interval": "0 3 * * *"}],
        "processes": [
            {"id": "run", "exec": {"id": "shell", "command": "./backup.sh"}, "retries": 2}
        ],
    }


def test_the_form_keeps_what_it_does_not_show(site, visit):
    trigger = {"id": "schedule", "schedule_interval": "0 3 * * *", "catch_up": "all"}
    document = chain(
        "kept", {"id": "P", "run": "true"}, name="Old", triggers=[trigger], meta={"chat": 2**62 + 1}
    )
    site.call("POST", "chains", document)
    page = visit(site, "chains/kept/edit")
    page.get_by_label("Name").fill("")
    page.get_by_label("Schedule").fill("@daily")
    page.get_by_role("button", name="JSON").click()
    page.get_by_role("button", name="Form").click()
    save(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("kept")

    del document["name"]
    trigger["schedule_interval"] = "@daily"
    assert site.stored("kept") == document


def test_a_masked_secret_survives_an_edit(site, visit):
    site.call("POST", "chains", chain("secretive", f"echo {site.read_token} > out.txt"))
    page = visit(site, "chains/secretive/edit")
    assert site.read_token not in page.get_by_label("Command").input_value()
    page.get_by_label("Name").fill("Renamed")
    save(page)
    expect(page.get_by_text("secretive is saved")).to_be_visible()
    site.run_to_end("secretive")
    assert site.sandbox.lines() == [site.read_token]


def test_problems_in_json_point_at_their_lines(site, visit):
    page = visit(site, "new/chain", refusals=[400])
    page.get_by_role("button", name="JSON").click()
    editor = page.get_by_role("textbox", name="JSON")
    for last_line, message in {
        '"name": "b"}': "the key 'name' is given twice",
        "'x': 1}": "expected a key in double quotes",
        '"processes": [,]}': "is there an extra comma",
    }.items():
        editor.fill(f'{{"id": "two", // a comment\n"name": "a",\n{last_line}')
        save(page)
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.locator(".gutter .faulty")).to_have_text("3")

    document = chain("two", "true", "true")
    document["processes"][1]["retries"] = -1
    text = json.dumps(document, indent=3)
    line = text.splitlines().index('         "retries": -1') + 1
    editor.fill(text)
    save(page)
    expect(page.locator(".gutter .faulty")).to_have_text(str(line))
    page.get_by_role("button", name=f"Line {line}").click()
    page.keyboard.type('"retries": 1')

    page.get_by_role("button", name="Form").click()
    expect(page.get_by_role("alert")).to_contain_text("This does not fit the form")
    save(page)
    expect(page.locator(".node")).to_have_count(2)
    assert site.stored("two")["processes"][1]["retries"] == 1


def test_a_chain_is_disabled_found_again_and_removed(site, visit):
    site.call("POST", "chains", chain("spare", "true"))
    page = visit(site, "chains/spare", refusals=[404])
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Disabled").check()
    save(page)
    expect(page.get_by_role("row", name="spare")).to_contain_text("Disabled")

    page.get_by_role("button", name="Remove spare").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_text("No stored chain is disabled")).to_be_visible()
    assert site.stored("spare") is None


def test_a_chain_from_a_file_is_only_shown(site, visit):
    page = visit(site, "chains/in-a-file?tab=definition")
    expect(page.get_by_text("written in plan.json: edit it there")).to_be_visible()
    assert json.loads(page.locator(".document").inner_text()) == chain("in-a-file", "true")
    expect(page.get_by_role("link", name="Edit")).to_have_count(0)


def title(page):
    return page.get_by_role("heading", level=1)


def test_the_second_of_two_edits_is_told_and_keeps_its_draft(site, visit):
    site.call("POST", "chains", chain("shared", "true"))
    page = visit(site, "chains/shared/edit", refusals=[412])
    page.get_by_label("Name").fill("Mine")
    site.call("PUT", "chains/shared", chain("shared", "echo theirs"))
    save(page)
    expect(page.get_by_role("alert")).to_contain_text("somebody else has changed shared")
    expect(page.get_by_role("alert")).to_contain_text("echo theirs")
    expect(page.get_by_label("Name")).to_have_value("Mine")
    assert site.stored("shared") == chain("shared", "echo theirs")

    page.get_by_role("button", name="Start again from theirs").click()
    expect(page.get_by_label("Command")).to_have_value("echo theirs")
    page.get_by_label("Name").fill("Mine")
    site.call("PUT", "chains/shared", chain("shared", "echo again"))
    save(page)
    page.get_by_role("button", name="Replace theirs with mine").click()
    expect(title(page)).to_have_text("shared")
    assert site.stored("shared") == chain("shared", "echo theirs", name="Mine")


def logging_in(name, password):
    command = f'echo {name} "$PASSWORD" >> logins.txt'
    return process(name, "shell", {"command": command, "env": {"PASSWORD": password}})


def test_secrets_follow_their_processes_and_no_mask_is_stored(site, visit):
    one, two = logging_in("one", "nightly"), logging_in("two", "other-password")
    site.call("POST", "chains", chain("nightly-backup", one, two))
    page = visit(site, "chains/nightly-backup/edit", refusals=[400])
    editor = page.get_by_role("textbox", name="JSON")
    shown = json.loads(editor.input_value())
    assert shown == chain("nightly-backup", logging_in("one", "***"), logging_in("two", "***"))

    shown["processes"] = [logging_in("new", "typed-here"), *reversed(shown["processes"])]
    editor.fill(json.dumps(shown))
    save(page)
    expect(title(page)).to_have_text("nightly-backup")
    site.run_to_end("nightly-backup")
    logins = sorted(site.sandbox.lines("logins.txt"))
    assert logins == ["new typed-here", "one nightly", "two other-password"]

    page.goto(f"{site.url}/#/new/chain")
    page.get_by_role("button", name="JSON").click()
    editor.fill(json.dumps(shown | {"id": "copy"}, indent=1))
    save(page)
    expect(page.locator(".problems li")).to_contain_text(["matches no stored secret"] * 2)
    assert site.stored("copy") is None


def test_a_disabled_chains_secret_outlives_a_restart(own_site, visit):
    site, hook = own_site.start(), "http://127.0.0.1:1/services/T0/B0/abcdef"
    slack = {"on_fail": [{"id": "slack", "webhook_url": hook, "message": "failed"}]}
    site.call("POST", "chains", chain("off", "true", "true", notifications=slack))
    page = visit(site, "chains/off", refusals=["net::ERR_", 404])
    page.get_by_role("button", name="Disable").click()
    page.get_by_role("dialog").get_by_role("button", name="Disable").click()
    page.get_by_role("link", name="Edit off").click()
    expect(page.get_by_role("textbox", name="JSON")).to_be_visible()
    site.daemon.stop()
    site.sandbox.start()
    save(page)
    page.get_by_role("button", name="Enable off").click()
    expect(page.get_by_text("No stored chain is disabled")).to_be_visible()
    assert site.stored("off")["notifications"]["on_fail"][0]["webhook_url"] == "***"
    assert hook in site.sandbox.query("SELECT document FROM stored_chains")[0]["document"]


def test_a_draft_is_not_left_without_a_question_nor_kept_for_the_next_user(site, visit):
    page = visit(site, "chains", token=site.full_token)
    page.get_by_role("link", name="New chain").click()
    page.get_by_label("Command").fill("my draft")
    for leave in (page.go_back, page.get_by_role("link", name="Runs", exact=True).click):
        leave()
        page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
        expect(page).to_have_url(f"{site.url}/#/new/chain")
        expect(page.get_by_label("Command")).to_have_value("my draft")

    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("button", name="Discard").click()
    page.get_by_label("Token").fill(site.full_token)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Command")).to_have_value("")

    page.get_by_label("Command").fill("another")
    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_role("button", name="Discard").click()
    expect(title(page)).to_have_text("Runs")


def test_a_monitor_is_checked_as_it_is_meant_and_starts_fresh(site, visit):
    closed = "http://127.0.0.1:1/"
    site.call("POST", "monitors", {"id": "shop", "endpoint": closed, "schedule": "0 0 29 2 *"})
    site.run_to_end("shop")
    page = visit(site, "monitors/shop", refusals=[400, 404])
    page.get_by_role("button", name="Pause").click()
    expect(page.locator(".heading .badge")).to_have_text("Paused")
    page.get_by_role("button", name="Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()

    page.get_by_role("link", name="New monitor").click()
    typed = {"Id": "..", "Endpoint": closed, "Schedule": "0 0 29 2 *", "Timeout": "10"}
    for label, text in (typed | {"Alert address": "ops@example.org"}).items():
        page.get_by_label(label, exact=True).fill(text)
    toast = page.locator(".toast").last.bounding_box()
    assert (
        toast["y"] + toast["height"] < page.get_by_role("button", name="Save").bounding_box()["y"]
    )
    save(page)
    expect(page.locator(".field .error")).to_contain_text(["Add a unit", "must be a URL"])
    page.get_by_label("Timeout").fill("10 s")
    page.get_by_label("Alert address").fill("")
    save(page)
    expect(page.locator("#field-id-note")).to_contain_text("cannot be part of a URL")

    page.get_by_label("Id", exact=True).fill("shop")
    save(page)
    expect(page.locator(".heading .badge")).to_have_text("Unknown")
    expect(page.get_by_text("of 0 checks")).to_be_visible()
    expect(page.get_by_text("Not checked yet")).to_be_visible()
