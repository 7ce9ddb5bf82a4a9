"""The HTTP client of executors and notifiers. aiohttp is imported on the first request."""

import asyncio
import base64
import contextlib
import ipaddress
import os
import re
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

from runner import __version__
from runner.expressions.data import parse_json
from runner.expressions.values import Json, as_number, to_json
from runner.sdk import encoding
from runner.sdk.helpers.tls import client_context
from runner.sdk.notifier import Notifier, RetryLaterError, UndeliverableError
from runner.sdk.plugin import ParameterError

if TYPE_CHECKING:
    import ssl

    import aiohttp
    from yarl import URL

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_URL = re.compile(r"(https?://[^/?#]+)([^#]*)", re.IGNORECASE)
_MAY_BE_URL = re.compile(r"\s*(https?://[^/?#]|\w*@\w+\()", re.IGNORECASE)
_MAX_ANSWER_BYTES = 2**20
_MAX_HEADER_BYTES = 2**17
_MAX_HEADERS = 1000


class Client:
    """An HTTP client that a plugin keeps for all its requests.

    Keeps no cookies, follows no redirect, sets no time limit, and never queues a request.

    A kept connection may have been closed at the other end, and the request must then be sent
    again. So only methods that change nothing share connections; others are sent exactly once.
    """

    def __init__(self) -> None:
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._tls: ssl.SSLContext | None = None

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        url: "str | URL",
        *,
        proxy: str | Literal[False] | None = None,
        **options: Any,
    ) -> AsyncIterator["aiohttp.ClientResponse"]:
        """Send a request, and yield its reply with the body unread.

        `options` are aiohttp's. Failures are `ConnectionError`s that name only the host.
        """
        import aiohttp

        target = parse_url(url) if isinstance(url, str) else url
        proxy = _proxy_for(target) if proxy is None else proxy
        if target.scheme == "https" and "ssl" not in options:
            options["ssl"] = self._tls = self._tls or await tls_context()
        session = self._session(shares_connections=method in _SAFE_METHODS)
        try:
            async with session.request(
                method, target, proxy=proxy or None, allow_redirects=False, **options
            ) as response:
                yield response
        except aiohttp.ClientError as error:
            raise ConnectionError(f"{target.host}:{target.port}: {_cause(error)}") from None

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    def _session(self, *, shares_connections: bool) -> "aiohttp.ClientSession":
        import aiohttp

        if shares_connections not in self._sessions:
            self._sessions[shares_connections] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, force_close=not shares_connections),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
                headers={"User-Agent": f"runner/{__version__}"},
                max_field_size=_MAX_HEADER_BYTES,
                max_headers=_MAX_HEADERS,
                middlewares=() if shares_connections else (_send_once,),
            )
        return self._sessions[shares_connections]


async def tls_context(*files: str | None, verify: bool = True) -> "ssl.SSLContext":
    """Return `client_context` for HTTP, loaded in a thread."""
    return await asyncio.to_thread(client_context, *files, verify=verify, protocol="http/1.1")


async def _send_once(
    request: "aiohttp.ClientRequest", send: "aiohttp.ClientHandlerType"
) -> "aiohttp.ClientResponse":
    """Keep aiohttp from repeating a PUT or DELETE, by hiding the two errors that make it."""
    import aiohttp

    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(_cause(error)) from None


def _cause(error: Exception) -> str:
    import aiohttp

    match error:
        case aiohttp.ClientConnectorCertificateError():
            failure = error.certificate_error
            return f"its certificate is not trusted: {getattr(failure, 'verify_message', failure)}"
        case aiohttp.ClientSSLError() | aiohttp.ClientConnectorDNSError():
            return str(error.os_error.strerror or error.os_error)
        case aiohttp.ClientProxyConnectionError():
            return f"cannot reach the proxy {error.host}:{error.port}"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status} {error.message}"
        case aiohttp.ClientResponseError():
            return f"bad reply: {' '.join(error.message.split())[:200]}"
        case aiohttp.ServerDisconnectedError():
            return "the server closed the connection without a reply"
        case aiohttp.ClientPayloadError():
            return "the reply was cut short or is corrupt"
        case OSError(errno=int(number)) if number > 1:
            return os.strerror(number)
    return str(error) or type(error).__name__


def parse_url(written: str) -> "URL":
    """Parse a URL and keep its escapes. yarl would undo some, which breaks a signed URL."""
    from yarl import URL

    found = _URL.match(written)
    if not found or not (server := URL(found[1])).raw_host:
        raise ValueError("the URL must start with http:// or https:// and a host")
    rest = quote(found[2], safe="%/?:@!$&'()*+,;=[]", errors="surrogateescape")
    return URL(f"{server}{rest}", encoded=True)


def check_url(parameters: Mapping[str, Json], *keys: str) -> None:
    """Raise `ParameterError` unless each of these keys is absent or holds an HTTP URL.

    It is for a plugin's `check`. A URL that starts with a call is judged when it is used.
    """
    for key in keys:
        if key in parameters and not _MAY_BE_URL.match(parameters[key]):
            raise ParameterError(f"{key} must start with http:// or https:// and a host", key)


@cache
def _environment_proxies() -> dict[str, str]:
    from urllib.request import getproxies_environment

    return getproxies_environment()


def _proxy_for(url: "URL") -> str | None:
    """Return the proxy that the environment names for a URL, if any.

    aiohttp's own `trust_env` costs two thread hops a request, and reads ~/.netrc.
    """
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    proxies = _environment_proxies()
    proxy = proxies.get(url.scheme)
    if not proxy or LOOPBACK.fullmatch(url.host or ""):
        return None
    if proxy_bypass_environment(f"{url.host}:{url.port}", proxies):
        return None
    if any(_is_in_network(url.host or "", one) for one in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False)
    except ValueError:  # one of the two is a name
        return False


def basic_auth(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(encoding.utf8(f'{username}:{password}')).decode()}"


async def read_start(response: "aiohttp.ClientResponse", most: int) -> bytes:
    """Up to `most` bytes of a body."""
    start = bytearray()
    while len(start) < most and (chunk := await response.content.read(most - len(start))):
        start += chunk
    return bytes(start)


@dataclass(frozen=True, slots=True)
class Answer:
    """What a service replied to a notification."""

    status: int
    headers: Mapping[str, str]
    text: str

    @property
    def fields(self) -> dict[str, Json]:
        """The body, if it is a JSON object."""
        with contextlib.suppress(ValueError):
            if isinstance(data := parse_json(self.text), dict):
                return data
        return {}

    def check(self, reason: Json = None, retry_after: float | None = None) -> None:
        """Unless the status is 2xx, raise the error that tells runner whether to try again."""
        if 200 <= self.status < 300:
            return
        message = f"status {self.status} {' '.join(str(reason or self.text)[:300].split())}".strip()
        if self.status < 500 and self.status not in (408, 425, 429):
            raise UndeliverableError(message)
        if (seconds := retry_after or self._retry_after() or 0) > 0:
            raise RetryLaterError(message, seconds)
        raise ConnectionError(message)

    def _retry_after(self) -> float | None:
        from email.utils import mktime_tz, parsedate_tz

        written = self.headers.get("Retry-After", "")
        date = parsedate_tz(written)
        return mktime_tz(date) - time.time() if date else as_number(written)


class WebNotifier(Notifier):
    """A notifier that speaks HTTP."""

    def __init__(self) -> None:
        self._client = Client()

    async def call(self, method: str, url: str, **options: Any) -> Answer:
        """Send a request. Pass `url` as it was evaluated: its outside values are encoded here."""
        try:
            async with self._client.request(method, encoding.url(url), **options) as response:
                raw = await read_start(response, _MAX_ANSWER_BYTES)
        except ValueError as error:  # no request can be made of this
            raise UndeliverableError(error) from None
        return Answer(response.status, response.headers, raw.decode(errors="replace"))

    async def post_json(self, url: str, payload: Json, **headers: str) -> Answer:
        headers["content-type"] = f"{encoding.JSON_TYPE}; charset=utf-8"
        return await self.call("POST", url, data=encoding.utf8(to_json(payload)), headers=headers)

    async def close(self) -> None:
        await self._client.close()
