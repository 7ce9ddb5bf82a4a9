"""Building a request from its parameters, and following its redirects."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urljoin

from runner.sdk import (
    Json,
    Outside,
    Parameters,
    authored,
    confined_path,
    encoding,
    pieces,
    show,
    to_json,
)
from runner.sdk.web import Client, basic_auth, parse_url, tls_context
from runner_executor_http.compression import ACCEPTED, UNKNOWN_CODINGS, is_archive

if TYPE_CHECKING:
    import aiohttp
    from yarl import URL

_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 21
_PUBLIC_HEADERS = ("accept", "accept-encoding", "accept-language", "content-type", "user-agent")
"""Any other header may be a credential: services name theirs as they please."""
_IN_FILE_NAME = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})
"""All that a browser encodes in the name of a file that it uploads."""


class Request:
    """An HTTP request built from a process's parameters. A redirect changes it in place."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.method = authored(parameters.get("method", "get"), "the method").upper()
        self.url = _url(parameters)
        self._headers = {"accept": "application/json, text/plain, */*"}
        self._headers |= encoding.headers(parameters.get("headers", {}))
        if auth := parameters.get("auth"):
            self._headers["authorization"] = basic_auth(*_credentials(auth))
        elif self.url.user is not None or self.url.password is not None:
            credentials = basic_auth(self.url.user or "", self.url.password or "")
            self._headers.setdefault("authorization", credentials)
        self.url = self.url.with_user(None)
        self.shown_url = _without_secrets(parameters["url"]) or str(self.url)
        self._files = parameters.get("files", ())
        self._body = None
        self._cookies: aiohttp.CookieJar | None = None
        """Those that redirects have set. They last as long as the request."""
        if self._files:
            self._headers.pop("content-type", None)  # it must name the boundary
        elif parameters.get("data") is not None:
            self._body, self._headers["content-type"] = encoding.body(
                parameters["data"], self._headers.get("content-type")
            )
        self._tls = {
            key: show(authored(value, f"httpsAgent.{key}"))
            for key, value in parameters.get("httpsAgent", {}).items()
        }

    @contextlib.asynccontextmanager
    async def send(self, client: Client) -> AsyncIterator["aiohttp.ClientResponse"]:
        """Send the request, follow redirects, and yield the last reply with its body unread."""
        limit = self._parameters.get("maxRedirects", _MAX_REDIRECTS)
        expected = self._parameters.get("success_statuses", ())
        for _ in range(int(limit) + 1):
            with contextlib.ExitStack() as open_files:
                options = await self._options(open_files)
                async with client.request(self.method, self.url, **options) as response:
                    status, location = response.status, response.headers.get("Location")
                    if not (limit and location and status in _REDIRECTS) or status in expected:
                        yield response
                        return
            self._keep_cookies(response)
            self._redirect(status, location)
        raise ValueError(f"more than {limit} redirects")

    async def _options(self, open_files: contextlib.ExitStack) -> dict[str, Any]:
        options: dict[str, Any] = {
            "headers": self._headers_to_send(),
            "auto_decompress": False,
            "data": self._form(open_files) if self._files else self._body,
            "proxy": _proxy(self._parameters.get("proxy")),
        }
        if self._tls and self.url.scheme == "https":
            files = map(self._tls.get, ("ca_file", "cert_file", "key_file", "passphrase"))
            verify = self._tls.get("rejectUnauthorized") != "false"
            options["ssl"] = await tls_context(*files, verify=verify)
            options["server_hostname"] = self._tls.get("servername")
        return options

    def _headers_to_send(self) -> dict[str, str]:
        # A server that packed an archive once more could not be told from one that labels it.
        is_packed = is_archive(self._parameters.get("responseToFile"), self.url)
        headers = {"accept-encoding": "identity" if is_packed else ACCEPTED} | self._headers
        if UNKNOWN_CODINGS.search(headers["accept-encoding"]):  # as in headers from a browser
            headers["accept-encoding"] = ACCEPTED
        if self._cookies and (kept := self._cookies.filter_cookies(self.url)):
            written = [one.strip() for one in headers.get("cookie", "").split(";")]
            headers["cookie"] = "; ".join(
                [one for one in written if one and one.partition("=")[0] not in kept]
                + [f"{name}={cookie.coded_value}" for name, cookie in kept.items()]
            )
        return headers

    def _keep_cookies(self, response: "aiohttp.ClientResponse") -> None:
        import aiohttp

        if offered := response.headers.getall("Set-Cookie", ()):
            # `unsafe` takes cookies from a host that is an IP address.
            self._cookies = self._cookies or aiohttp.CookieJar(unsafe=True, quote_cookie=False)
            self._cookies.update_cookies_from_headers(offered, self.url)

    def _form(self, open_files: contextlib.ExitStack) -> "aiohttp.FormData":
        import aiohttp

        form, fields = aiohttp.FormData(quote_fields=False), self._parameters.get("data") or {}
        if not isinstance(fields, dict):
            raise ValueError("with `files`, `data` must be an object")
        for name, value in fields.items():
            form.add_field(name, to_json(value) if isinstance(value, list) else show(value))
        for file in self._files:
            path = confined_path(file["path"])
            content = open_files.enter_context(path.open("rb"))
            name = encoding.utf8(path.name.translate(_IN_FILE_NAME)).decode()
            form.add_field(show(file["name"]), content, filename=name)
        return form

    def _redirect(self, status: int, location: str) -> None:
        try:
            target = parse_url(urljoin(str(self.url), location)).with_user(None)
        except ValueError as error:
            raise ValueError(f"cannot follow a redirect to {location!r}: {error}") from None
        if not _keeps_credentials(self.url, target):
            self._headers = {k: v for k, v in self._headers.items() if k in _PUBLIC_HEADERS}
            for key in ("cert_file", "key_file", "servername"):
                self._tls.pop(key, None)
        if (status == 303 and self.method != "HEAD") or (status < 303 and self.method == "POST"):
            self.method, self._body, self._files = "GET", None, ()
            for name in ("content-type", "content-length"):
                self._headers.pop(name, None)
        self.url = target


def _keeps_credentials(source: "URL", target: "URL") -> bool:
    """Return whether a redirect stays on its origin, or only steps up from http to https."""
    ends = (source.scheme, source.port), (target.scheme, target.port)
    is_upgrade = ends == (("http", 80), ("https", 443))
    return source.host == target.host and (ends[0] == ends[1] or is_upgrade)


def _url(parameters: Parameters) -> "URL":
    text = encoding.url(parameters["url"]).partition("#")[0]
    array_format = parameters.get("paramsSerializerOptions", {}).get("arrayFormat", "brackets")
    if query := encoding.query(parameters.get("params", {}), array_format):
        text += f"{'&' if '?' in text else '?'}{query}"
    return parse_url(text)


def _without_secrets(url: str) -> str | None:
    """Mask a URL that holds secrets. Once parsed it is spelt anew, and masking would miss them."""
    parts = pieces(url)
    shown = ["***" if isinstance(one, Outside) and one.is_secret else show(one) for one in parts]
    return "".join(shown) if "***" in shown else None


def _credentials(auth: Json) -> tuple[str, str]:
    return show(auth.get("username")), show(auth.get("password"))


def _proxy(written: Json) -> str | Literal[False] | None:
    if written is None or written is True:
        return None
    if not written:
        return False
    if isinstance(written, str):
        return encoding.connection_url(written, "the proxy")
    scheme = authored(written.get("protocol", "http"), "the proxy").rstrip(":")
    url = parse_url(show(scheme + "://" + authored(written["host"], "the proxy")))
    if "port" in written:
        url = url.with_port(written["port"])
    if "auth" in written:
        username, password = _credentials(written["auth"])
        url = url.with_user(username).with_password(password)
    return str(url)
