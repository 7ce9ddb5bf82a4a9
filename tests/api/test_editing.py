"""Editing stored chains: concurrent edits, masked secrets, and the text that is sent."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.admin import documents
from runner.expressions.secrets import Secrets
from support.building import chain


def login(name, password, command="true"):
    return {"id": name, "exec": {"id": "shell", "command": command, "env": {"PASSWORD": password}}}


def in_store(api, chain_id):
    (row,) = api.sandbox.query("SELECT document FROM stored_chains WHERE id = :id", id=chain_id)
    return json.loads(row["document"])


def refusal(api, method, path, body, **keys):
    (problem,) = api.call(method, path, body, status=400, **keys)["problems"]
    return problem


def test_of_two_edits_of_one_version_only_one_is_stored(api_on_any_store):
    api = api_on_any_store.serve()
    api.post("chains", chain("A", "true"), status=201)
    read = api.request("GET", "stored/A")
    assert read.headers["etag"] == f'"{api.get("stored/A")["version"]}"'
    condition = {"if-match": read.headers["etag"]}

    def rename(name):
        return api.request("PUT", "chains/A", chain("A", "true", name=name), condition).status

    with ThreadPoolExecutor(4) as pool:
        statuses = dict(zip("wxyz", pool.map(rename, "wxyz"), strict=True))
    assert sorted(statuses.values()) == [200, 412, 412, 412]
    assert statuses[in_store(api, "A")["name"]] == 200
    api.call("DELETE", "chains/A", headers=condition, status=412)
    api.call("DELETE", "chains/A", headers={"if-match": api.get("stored/A")["version"]})
    api.get("stored/A", status=404)


def test_secrets_follow_their_process_and_a_mask_is_never_stored(api):
    api.serve()
    one, two = login("ONE", "first-pw"), login("TWO", "other-pw", "db --key other-pw main")
    api.post("chains", {"id": "first-pw-job", "processes": [one, two]}, status=201)
    where, shown = "chains/first-pw-job", api.get("stored/first-pw-job")["document"]
    masked_one, masked_two = login("ONE", "***"), login("TWO", "***", "db --key *** main")
    assert shown == api.get(where)["document"] == shown | {"id": "first-pw-job"}
    assert shown["processes"] == [masked_one, masked_two]

    def after(*processes):
        api.call("PUT", where, {"processes": processes})
        return in_store(api, "first-pw-job")["processes"]

    assert after(masked_two, masked_one) == [two, one]
    banner = {"id": "NEW", "exec": {"id": "shell", "command": "echo '*** done ***'"}}
    assert after(banner, masked_one, masked_two) == [banner, one, two]
    assert after(login("UNO", "***"), login("TWO", "***", "db --key *** test")) == [
        login("UNO", "first-pw"),
        login("TWO", "other-pw", "db --key other-pw test"),
    ]

    stranger = {"processes": [login("THREE", "***", "false")]}
    assert refusal(api, "PUT", where, stranger)["path"] == "processes[THREE].exec.env.PASSWORD"
    copied = chain("COPY", "db --key *** test")
    assert "matches no stored secret" in refusal(api, "POST", "chains", copied)["message"]
    assert "***" not in json.dumps(api.sandbox.query("SELECT document FROM stored_chains"))


def test_any_reordering_keeps_each_secret_with_its_item():
    for seed in range(300):
        chance, secrets = random.Random(seed), Secrets()
        stored = [login(f"P{n}", f"secret-{n}") for n in range(chance.randint(1, 6))]
        stored += [{"id": "hook", "to": n, "url": f"https://h/secret-{n}"} for n in range(3)]
        for number in range(6):
            secrets.add(f"secret-{number}")
        wanted = chance.sample(stored, chance.randint(1, len(stored)))
        wanted.insert(chance.randrange(len(wanted)), login("NEW", "typed"))
        wanted = [one | {"name": "x"} if "exec" in one and seed % 2 else one for one in wanted]
        edited = documents.masked(secrets, {"processes": wanted})
        restored = documents.unmasked(edited, {"processes": stored}, secrets)
        assert restored == ({"processes": wanted}, []), seed


@pytest.mark.parametrize(
    ("stored", "edited", "wanted"),
    [
        ("purge -p hunter22 --dry-run", "purge -p ***", "purge -p hunter22"),
        ("sudo deploy hunter22", "sudo ***", "sudo hunter22"),
        ("*** job FAILED ***", "*** FAILED ***", "*** FAILED ***"),
        ("no longer known", "***", "no longer known"),
        ("login no-longer-known", "login ***", None),
        ("hunter22 and hunter22", "*** or ***", None),
    ],
)
def test_an_edit_beside_a_mask_is_kept_or_refused(stored, edited, wanted):
    (secrets := Secrets()).add("hunter22")
    restored, doubtful = documents.unmasked({"run": edited}, {"run": stored}, secrets)
    assert (None if doubtful else restored["run"]) == wanted


def test_a_body_is_read_as_a_file_is(api):
    api.serve()
    for text, message in {
        '{"id": "A",\n"name": "x",\n}': "an extra comma",
        '{"id": "A",\n\n\'name\': "x"}': "double quotes",
        '{"id": "A",\n"name": "x",\n"name": "y"}': "given twice",
        '[{"id": "A", // one\n"processes": [{"id": "P",\n"exec": {"id": "shel"}}]}]': "'shel'",
    }.items():
        problem = refusal(api, "POST", "chains", text.encode())
        assert (problem["line"], message in problem["message"]) == (3, True), problem
    assert api.post("parse", b'\xef\xbb\xbf{"a": 1 /* one */}') == {"document": {"a": 1}}
    for bad_id in (".", "..", " ", "A ", "", "a\nb"):
        assert refusal(api, "POST", "chains", chain(bad_id, "true"))["path"] == "id"
    assert api.get("stored") == {"stored": []}


def test_an_export_is_masked_unless_it_is_asked_for_whole(sandbox):
    document = {"id": "OFF", "disable": True, "processes": [login("ONE", "first-pw")]}
    sandbox.run("add", "--file", "-", stdin=json.dumps(document))
    masked = sandbox.run("export")
    assert "first-pw" not in masked.stdout
    assert "--with-secrets" in masked.stderr
    sandbox.run("update", "OFF", "--file", "-", stdin=masked.stdout)
    sandbox.run("add", "--replace", "--file", "-", stdin=masked.stdout)
    assert sandbox.json("export", "--with-secrets") == {"chains": [document]}
