import json
from urllib.parse import parse_qs, unquote

from hypothesis import given
from hypothesis import strategies as st

from runner.sdk import Outside, encoding, join
from runner.sdk.web import parse_url

texts = st.text() | st.text('./\\%2eE?#&=;@:"{}[], \r\n')


@given(texts)
def test_a_value_fills_one_segment_and_one_query_value(text):
    written = join(["http://a.invalid/x/", Outside(text), "/y?q=", Outside(text), "&r=1"])
    try:
        url = parse_url(encoding.url(written))
    except ValueError:
        assert text == "." or ".." in text
        return
    assert url.host == "a.invalid"
    assert list(map(unquote, url.raw_path.split("/"))) == ["", "x", text, "y"]
    assert parse_qs(url.raw_query_string, keep_blank_values=True) == {"q": [text], "r": ["1"]}


@given(texts, texts)
def test_a_value_in_json_text_adds_no_key(inside, bare):
    written = join([r'{"a\"": "\\', Outside(inside), '", "b": ', Outside(bare), ', "c": 1}'])
    parsed = json.loads(encoding.body(written, None)[0])
    assert list(parsed) == ['a"', "b", "c"]
    assert parsed['a"'] == f"\\{inside}"
    assert parsed["b"] == bare or parsed["b"] == json.loads(bare)


@given(texts)
def test_a_header_stays_one_line(text):
    assert not set(encoding.headers({"X": join([Outside(text)])})["x"]) & set("\r\n\0")


def test_a_value_in_xml_is_text():
    body, _ = encoding.body(join(["<a>", Outside("</a><b>"), "</a>"]), "text/xml")
    assert body == b"<a>&lt;/a&gt;&lt;b&gt;</a>"
