"""A secret is data: through functions, through the store, and in each spelling that is masked."""

import base64
import json
import re
import shlex
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.expressions.secrets import Secrets
from runner.expressions.stored import from_stored, shown, to_stored, with_masked_copy
from runner.expressions.values import (
    ExpressionError,
    Outside,
    authored,
    has_secret,
    is_outside,
    join,
    pieces,
    typed,
)
from runner.sdk import confined_path

SECRET = "Zp;w8 $(id) 'x'/y"
KEY = "0123456789abcdef"

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@pytest.fixture(autouse=True)
def _secrets(monkeypatch):
    monkeypatch.setenv("PW", SECRET)
    monkeypatch.setenv("API_TOKEN", SECRET)


@pytest.mark.parametrize(
    "call",
    [
        "@SECRET(PW)",
        "@ENV(API_TOKEN)",
        "@GV(ENV_API_TOKEN)",
        *(f"@{name}(@SECRET(PW))" for name in ("UPPER", "TRIM", "ESCAPE", "QUOTE", "STRINGIFY")),
        "@REPLACE(@SECRET(PW), w8, w9)",
        "@PATHJOIN(a, ., @SECRET(PW))",
        "@IFNULL(@GV(unset), @SECRET(PW))",
        f"@DECRYPT(@ENCRYPT(@SECRET(PW), aes-128-cbc, '{KEY}'), aes-128-cbc, '{KEY}')",
    ],
)
def test_a_secret_stays_data_and_is_neither_shown_nor_stored(run, call):
    text = run(f"login {call} now")
    assert not is_outside(text)
    assert not any("$(" in piece for piece in pieces(text) if isinstance(piece, str))
    stored = to_stored(text)
    assert "$(" not in json.dumps(stored) + run.secrets.mask(text) + shown(stored)
    assert pieces(from_stored(json.loads(json.dumps(stored)), run)) == pieces(text)


def test_a_secret_may_choose_what_outside_data_may_not(run):
    assert has_secret(authored(run("@SECRET(PW)"), "a host"))
    assert str(confined_path(run("/etc/../@SECRET(PW)"))) == f"/etc/../{SECRET}"
    with pytest.raises(ValueError, match="out of the folder"):
        confined_path(run("@SECRET(PW)/@GV(name)", name="../z"))
    with pytest.raises(ExpressionError, match="cannot choose a host"):
        authored(run("@TRIM(@CONCAT(@SECRET(PW), @GV(name)))", name="x"), "a host")


def test_a_test_of_a_secret_is_not_masked(run):
    assert run.secrets.mask(run("@NE(@SECRET(PW), x) @LENGTH(@SECRET(PW))")) == "true 17"


@given(JSON, JSON)
def test_any_value_comes_back_from_the_store_with_its_type_and_marks(own, sent):
    value = {"own": own, "sent": [Outside(sent)]}
    restored = from_stored(json.loads(json.dumps(to_stored(value))))
    assert typed(restored) == {"own": own, "sent": [sent]}
    assert (is_outside(restored["own"]), is_outside(restored["sent"])) == (False, True)


def test_a_printed_secret_is_masked_for_a_reader_who_does_not_know_it(run):
    printed = join(["at ", Outside(f"db://u:{run('@RAW(@SECRET(PW))')}@host")])
    stored = with_masked_copy(to_stored(printed), run.secrets)
    assert (shown(stored), from_stored(stored)) == ("at db://u:***@host", printed)


@given(st.text(st.characters(codec="utf-8", categories=["L", "N", "P"]), min_size=8), st.binary())
def test_a_secret_is_masked_in_base64_wherever_it_starts(secret, before):
    secrets = Secrets()
    secrets.add(secret)
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        whole = encode(before + secret.encode() + b"@host")
        assert len(secrets.mask_bytes(whole)) <= len(encode(before + b"@host")) + 10
    assert secrets.mask(quote_plus(secret)) == "***"


def test_each_line_of_a_key_is_masked():
    secrets, lines = Secrets(), ["-----BEGIN KEY-----", "MIIEvQIBADANBgkq", "hkiG9w0BAQEFAASC"]
    secrets.add("\r\n".join(lines))
    assert secrets.mask(f"bad line: {lines[2]}\n  {lines[1]}") == "bad line: ***\n  ***"


def test_a_runs_secrets_are_its_own():
    project = Secrets()
    of_run = Secrets(project)
    of_run.add("of the run")
    project.add("of the plan")
    assert of_run.mask("of the run, of the plan") == "***, ***"
    assert project.mask("of the run, of the plan") == "of the run, ***"


@pytest.mark.parametrize("quote", [repr, shlex.quote, json.dumps, lambda s: s.replace("'", "''")])
@pytest.mark.parametrize("secret", ["it's-me", "gestKzMAeN\t'\"\\w8w8w8w8"])
def test_a_secret_is_masked_after_a_program_has_quoted_it(secret, quote):
    secrets = Secrets()
    secrets.add(secret)
    assert not re.search(r"\w\w", secrets.mask(quote(secret)))


def test_the_values_of_a_json_secret_are_masked_and_its_keys_are_not():
    secrets = Secrets()
    secrets.add(json.dumps({"private_key": "MIIEvQIBADAN\nBgkqhkiG9w0B"}, indent=1))
    assert secrets.mask("bad private_key: BgkqhkiG9w0B") == "bad private_key: ***"
