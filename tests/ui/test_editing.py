"""Adding and editing stored chains and monitors."""

import json

import pytest
from playwright.sync_api import expect

from support.building import chain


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
    document = chain("kept", "true", name="Old", triggers=[trigger], meta={"chat": 2**62 + 1})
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
    editor.fill('{\n "id": "two",\n "processes": [,]\n}')
    save(page)
    expect(page.get_by_role("alert")).to_contain_text("JSON")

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
