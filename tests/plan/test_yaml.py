"""YAML means what the same JSON means, and its mistakes get a line and a fix."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from runner.plan.problems import Problems
from runner.plan.source.reading import parse_source

PLAN = """\
x-careful: &careful
  retries: 1
  timeout: 1h

chains:
  - id: MAIN
    custom_values: {country: no, at: 22:30, day: 2030-01-31, count: 3}
    processes:
      - <<: *careful
        id: SAY
        exec:
          id: shell
          command: |
            echo @GV(country) @GV(at) >> out.txt  # é
            echo @GV(day) @GV(count) @GV(stage_name) >> out.txt
"""


def parse(text):
    problems = Problems()
    source = parse_source("plan.yaml", text, problems)
    return source, [str(problem) for problem in problems.all()]


def test_a_project_in_yaml_runs_however_it_was_saved(sandbox):
    sandbox.write_file("config.yml", "---\nglobal_values:\n- stage: {name: on}\n...\n")
    sandbox.write_file("plan.yaml", b"\xef\xbb\xbf" + PLAN.replace("\n", "\r\n").encode())
    assert "warning" not in sandbox.force().stdout
    assert sandbox.lines() == ["no 22:30", "2030-01-31 3 on"]


def test_json_is_looked_for_first_and_the_other_file_is_reported(sandbox):
    sandbox.write_file("plan.json", "{}")
    sandbox.write_file("plan.yaml", PLAN)
    done = sandbox.run("validate")
    assert "plan.yaml: warning: it is ignored, as there is plan.json too" in done.stderr
    assert "0 chain(s)" in done.stdout


def test_a_mistake_has_its_line_also_behind_an_alias(sandbox):
    text = PLAN.replace("retries: 1", "retires: 1").replace("id: shell", "id: shel")
    sandbox.write_file("plan.yaml", text + "    disable: no\n")
    report = sandbox.run("validate", code=2).stderr.splitlines()
    assert [line.split(": ")[0] for line in report] == [f"plan.yaml:{n}" for n in (2, 12, 16)]
    assert report[0].endswith("[SAY].retires: unknown key 'retires': did you mean 'retries'?")
    assert report[2].endswith('expected true or false, not "no"')


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *[(one, one) for one in ("no", "Yes", "off", "22:30", "2030-01-31", "1_000", "0 3 * * *")],
        *[("~", None), ("", None), ("True", True), ("'true'", "true"), ("!!str 1", "1")],
        *[("-1", -1), ("0o17", 15), ("0x1F", 31), ("1e3", 1000.0), (".5", 0.5), ("1.2.3", "1.2.3")],
        ("{200: a, true: b, null: c}", {"200": "a", "true": "b", "null": "c"}),
        ("[&x 1, &x 2, *x]", [1, 2, 2]),
        ("{b: 0, <<: [{a: 1, b: 1}, {a: 2, c: 2}], '<<': 3}", {"a": 1, "b": 0, "c": 2, "<<": 3}),
        ("1\n---\n", 1),
    ],
)
def test_scalars_follow_yaml_1_2(written, meant):
    source, report = parse(f"v: {written}")
    assert (source.data, type(source.data["v"]), report) == ({"v": meant}, type(meant), [])


@pytest.mark.parametrize(
    ("text", "line", "wanted"),
    [
        ("b: @GV(x)", 2, "text cannot start with @: put it in quotes"),
        ("b: {c: @GV(x)}", 2, "text cannot start with @: put it in quotes"),
        ("b: * * * * *", 2, "text cannot start with *: put it in quotes"),
        ("b: */5 * * * *", 2, "text cannot start with *: put it in quotes"),
        ("b: *.csv", 2, "put it in quotes"),
        ("b: ! grep -q x file", 2, "put it in quotes"),
        ("b: > out.txt", 2, "put it in quotes"),
        ("b: !!python/object/apply:os.getcwd []", 2, "tags are not read"),
        ("b: echo note: this", 2, "holds ': ', put it in quotes"),
        ("b: [ -f x ] && echo", 2, "put it in quotes"),
        ('b: "$HOME"/job.sh', 2, "put it in quotes"),
        ("b: [in/{date}.csv]", 2, "put it in quotes"),
        ("b: {{ name }}", 2, "put it in quotes"),
        ("b: {command: echo x, y}", 2, "'y' is a key with no value"),
        ("b: {c:1}", 2, "write a space after ':'"),
        ("b:1\nc: 2", 2, "a space after the colon"),
        ("b:\n  c:\u00a01\n  d: 2", 4, "a no-break space"),
        ("```", 2, "remove the ``` lines"),
        ("b:\n\tc: 1", 3, "spaces, not tabs"),
        ("b:\n    c: 1\n  d: 2", 4, "indent this line like its neighbours"),
        ("b: [1, 2\nc: 3", 3, "the [ of line 2 is still open"),
        ('b: "open\nc: 3\n', 2, "never closed"),
        ('b: "C:\\data"', 2, "as two backslashes"),
        ("b: 2\na: 3", 3, "the key 'a' is given twice"),
        ("b: *nothing", 2, "no &nothing"),
        ("b: &b [*b]", 2, "no &b ends before this line"),
        ("<<: 1", 2, "<< takes an object"),
        ("b: .inf", 2, "not a JSON number"),
        (f"b: {'9' * 5000}", 2, "not a JSON number"),
        ("b: \x00", 2, "cannot hold the character '\\x00'"),
        ("---\nb: 2", 2, "a second document"),
        ("b: " + "[" * 100_000, 2, "nested more than 64 deep"),
        ("b: rm -rf /data/old #2", 2, "the text ends at the #"),
        ("run: cd /tmp\n  ls  # list", 2, "joined into one command"),
        ("b: 0755", 2, "0755 is read as the number 755"),
        ("b: 3.10", 2, "3.10 is read as the number 3.1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_slip_gets_its_line_and_the_likely_fix(text, line, wanted):
    (report,) = parse(f"a: é\n{text}")[1]
    assert report.startswith(f"plan.yaml:{line}: ")
    assert wanted in report


def test_aliases_count_towards_the_limits():
    wide = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(30)]
    assert "larger than 64 MB" in parse("\n".join(["a0: &a0 lol", *wide]))[1][0]
    deep = [f"a{n + 1}: &a{n + 1} [*a{n}]" for n in range(70)]
    assert "nested more than 64 deep" in parse("\n".join(["a0: &a0 []", *deep]))[1][0]


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(st.characters(codec="utf-8")),
        lambda values: st.lists(values) | st.dictionaries(st.text("ab <:#1"), values),
        max_leaves=8,
    )
)
def test_any_json_reads_back(data):
    quoted = yaml.safe_dump(data, default_style=None, default_flow_style=False)
    assert parse(quoted)[0].data == data
    if json.dumps(data) == json.dumps(data, ensure_ascii=False):
        assert parse(json.dumps(data))[0].data == data


PIECES = [*"{}[],:-#&*!|>'\"@?\n\t a1é", ": ", "- ", "<<: ", "&a ", "*a", "---\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_parses_or_is_reported(text):
    source, report = parse(text)
    assert source.line_of(("a", 0)) >= 1 if source else len(report) == 1
