import json
import ssl
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.sdk import Outside, encoding, join, web
from runner.sdk.helpers.tls import client_context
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


def secret(text):
    return Outside(text, is_secret=True)


@pytest.mark.parametrize("encode", [encoding.url, encoding.connection_url])
@given(text=texts.filter(bool))
def test_a_secret_is_data_in_each_part_of_a_url(encode, text):
    one = secret(text)
    url = urlsplit(encode(join(["x://", one, ":", one, "@a.invalid/", one, "/?q=", one, "&r=1"])))
    assert url.hostname == "a.invalid"
    assert (
        list(map(unquote, (url.username, url.password, *url.path.split("/")[1:-1]))) == [text] * 3
    )
    assert parse_qs(url.query) == {"q": [text], "r": ["1"]}


def test_a_secret_may_be_a_whole_url_host_login_query_cookie_or_body():
    url = "https://ann:p%2F@a.invalid:8443/x?a=1&b=%3D"
    for parts in (
        [secret(f"{url}\n")],
        [secret("https://ann:p%2F@a.invalid:8443"), "/x?", secret("a=1&b=%3D")],
        ["https://", secret("ann:p/"), "@", secret("a.invalid:8443"), "/x?a=1&", secret("b=%3D")],
    ):
        assert encoding.url(join(parts)) == encoding.connection_url(join(parts)) == url
    assert encoding.url(join([secret("http://a.invalid/"), Outside("a/b")])).endswith("/a%2Fb")
    assert encoding.headers({"Cookie": join([secret("a=1; b=2")])}) == {"cookie": "a=1; b=2"}
    assert encoding.body(join([secret('{"a": 1}')]), None) == (b'{"a": 1}', "application/json")
    with pytest.raises(ValueError, match="a value from outside cannot choose"):
        encoding.connection_url(join(["amqp://a.invalid/", Outside("x")]))


def test_no_proxy_takes_networks(monkeypatch):
    spared = "a.invalid, 192.0.2.0/25,2001:db8::/32"
    monkeypatch.setattr(web, "_environment_proxies", lambda: {"http": "p.invalid", "no": spared})
    hosts = ["a.invalid", "192.0.2.7", "[2001:db8::1]", "192.0.2.200", "b.invalid"]
    chosen = [web._proxy_for(parse_url(f"http://{host}")) for host in hosts]
    assert chosen == [None] * 3 + ["http://p.invalid"] * 2


def test_a_private_authority_is_judged_alike_on_every_python(monkeypatch):
    def as_from_3_13(**_):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_from_3_13)
    context = client_context(protocol="only-for-this-test")
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
