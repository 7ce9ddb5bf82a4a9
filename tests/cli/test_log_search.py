"""`runner logs --grep`, and the durations in `/metrics`."""

import re
from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from runner.admin import log_search
from runner.expressions.secrets import Secrets
from support import chain, shell
from support.api_client import TOKENS, ApiClient
from support.cluster import until_exists


def test_it_finds_lines_in_all_runs(on_any_store):
    sandbox, api = on_any_store, ApiClient(on_any_store)
    limited = {"token": "limited-0123456789abcdef", "chains": ["A"]}
    long_line = "printf '%0100000d' 0; echo ' long Échec'"
    api.serve(
        chain("A", "echo 100% fine; echo refused: db >&2; echo @SECRET(HOME)", long_line),
        chain("B", shell("EACH", "echo Refused: @GV(item)", for_each=["x", "y"], max_parallel=1)),
        api={"tokens": [*TOKENS, limited]},
    )
    run = api.run("A")["id"]
    api.run("B")

    def grep(query, **keys):
        return [one["line"] for one in api.get(f"logs?grep={query}", **keys)["matches"]]

    assert grep("refused") == ["refused: db"]
    assert grep("refused&ignore_case=true") == ["Refused: y", "Refused: x", "refused: db"]
    assert grep("efused&chain=B&limit=1&since=1h") == ["Refused: y"]
    assert grep("efused", token=limited["token"]) == ["refused: db"]
    assert grep("efused&since=tomorrow") == grep("1%25fine") == []
    assert grep("%C3%A9chec&ignore_case=true") == ["…" + "0" * 489 + " long Échec"]
    api.get("logs?grep=x&chain=B", token=limited["token"], status=404)
    api.get("logs?grep=x&since=soon", status=400)

    printed = sandbox.run("logs", "--grep", "efused", "--limit", "2")
    assert re.fullmatch(r"(\S+ \S+[+-]\d\d:\d\d B/EACH \w+ \| Refused: [xy]\n){2}", printed.stdout)
    assert "--limit" in printed.stderr
    (match,) = sandbox.json("logs", "--grep", "REFUSED", "-i", "--chain", "A")["matches"]
    assert (match["run_id"], match["process"], match["stream"]) == (run, "P1", "stderr")
    sandbox.run("logs", "--grep", "nowhere", code=1)
    sandbox.run("logs", code=2)


@given(st.lists(st.tuples(st.integers(1, 2), st.sampled_from("oe"), st.text("ab\n", min_size=1))))
def test_any_chunking_finds_the_same_lines(monkeypatch, written):
    numbers = count(1)
    rows = [(run, next(numbers), 1, stream, 0.0, text.encode()) for run, stream, text in written]

    def chunks_before(_, position, *, limit, **__):
        earlier = (row for row in rows if position is None or row[:2] < position)
        return sorted(earlier, reverse=True)[:limit]

    monkeypatch.setattr(log_search.log_search, "chunks_before", chunks_before)
    monkeypatch.setattr(log_search, "_MIN_PAGE", 1)
    scan = log_search._Scan("aba", Secrets(), ignore_case=False, limit=1000)
    while scan.read_page(None, None, None):
        pass
    expected = [
        (run, stream, line)
        for run, stream in {one[:2] for one in written}
        for line in "".join(one[2] for one in written if one[:2] == (run, stream)).split("\n")
        if "aba" in line
    ]
    assert sorted((one.run, one.stream, one.text) for one in scan.found) == sorted(expected)


def test_metrics_have_the_durations_of_runs(sandbox):
    api = ApiClient(sandbox).serve(chain("A", "test ! -e broken"), chain("B", until_exists("go")))
    success = api.run("A")
    sandbox.write_file("broken", "")
    failure = api.run("A")
    api.post("chains/B/start")
    found = re.findall(r'runner_(\w+)_seconds\{chain="(\w)"\} (\S+)', api.get("/metrics"))
    seconds = {(name, chain_id): round(float(value), 3) for name, chain_id, value in found}
    assert seconds["last_run_duration", "A"] == failure["seconds"]
    assert seconds["last_success_duration", "A"] == success["seconds"]
    assert [key for key in seconds if key[1] == "B"] == [("running_duration", "B")]
    sandbox.write_file("go", "")
