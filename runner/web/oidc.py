"""Signing in at an OpenID Connect provider, by the code flow with PKCE.

The browser keeps one random `flow` secret while it is away. The state, the nonce and the PKCE
verifier are all derived from it. So the daemon remembers nothing, any node can finish a sign-in,
and a code is of no use to another browser.
"""

import asyncio
import hmac
import secrets
import time
from collections.abc import Mapping
from typing import Any, get_args
from urllib.parse import quote

from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from runner.admin.actors import Actor
from runner.expressions.data import parse_json
from runner.expressions.values import Json, show
from runner.plan.build.oidc import DISCOVERY_PATH, is_secure
from runner.sdk.api import Access
from runner.sdk.web import Client, basic_auth, read_start
from runner.servers.errors import RefusalError

_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
"""Only those with a public key: never `none`, nor one that the client's secret could sign with."""
_CLOCK_LEEWAY = 60
_TIMEOUT = 10
_MAX_ANSWER_BYTES = 2**20
_METADATA_SECONDS = 300
_MAX_VALUES_SHOWN = 10

_metadata: dict[str, tuple[float, Json]] = {}
"""By issuer, with its expiry. Anyone may begin a sign-in, which must not cost a request each."""


class Provider:
    """The provider of `general.api.oidc`. Its methods raise `RefusalError`."""

    def __init__(self, settings: Mapping[str, Json]) -> None:
        self._settings = settings
        self._client_id = str(settings["client_id"])

    async def begin(self, returns_to: str) -> tuple[str, str]:
        """Return the address to send a browser to, and the `flow` secret that it is to keep."""
        flow, scopes = secrets.token_urlsafe(32), self._settings.get("scopes", ("email", "profile"))
        url = prepare_grant_uri(
            await self._endpoint("authorization_endpoint"),
            self._client_id,
            "code",
            returns_to,
            " ".join(dict.fromkeys(("openid", *scopes))),
            _derived(flow, "state"),
            nonce=_derived(flow, "nonce"),
            code_challenge=create_s256_code_challenge(_derived(flow, "verifier")),
            code_challenge_method="S256",
        )
        return url, flow

    async def finish(self, flow: str, state: str, code: str, returns_to: str) -> Mapping[str, Json]:
        """Trade the code that a browser came back with for the checked claims of its user."""
        if not hmac.compare_digest(state.encode(), _derived(flow, "state").encode()):
            raise RefusalError(401, "this browser did not begin this sign-in: try again")
        tokens = await self._redeem(code, _derived(flow, "verifier"), returns_to)
        claims = await self._checked_claims(tokens, _derived(flow, "nonce"))
        is_thin = any(_claim(claims, name) is None for name in _claim_names(self._settings))
        if is_thin and "userinfo_endpoint" in await self._discover():
            bearer = {"Authorization": f"Bearer {tokens.get('access_token')}"}
            more = await _ask("GET", await self._endpoint("userinfo_endpoint"), headers=bearer)
            if more.get("sub") != claims["sub"]:
                raise RefusalError(401, "the provider's user info is about someone else")
            return {**more, **claims}
        return claims

    async def _redeem(self, code: str, verifier: str, returns_to: str) -> Json:
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
        form |= {"redirect_uri": returns_to, "client_id": self._client_id}
        headers, secret = {}, str(self._settings.get("client_secret", ""))
        methods = (await self._discover()).get("token_endpoint_auth_methods_supported", ())
        if secret and "client_secret_post" in methods:  # providers differ on encoding the header
            form["client_secret"] = secret
        elif secret:
            headers["Authorization"] = basic_auth(
                quote(form.pop("client_id"), ""), quote(secret, "")
            )
        return await _ask(
            "POST", await self._endpoint("token_endpoint"), data=form, headers=headers
        )

    async def _checked_claims(self, tokens: Json, nonce: str) -> Mapping[str, Json]:
        issuer = (await self._discover())["issuer"]
        keys = await _ask("GET", await self._endpoint("jwks_uri"))  # each time, as keys rotate
        registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        expected = {"nonce": nonce, "client_id": self._client_id}
        try:
            token = jwt.decode(tokens["id_token"], KeySet.import_key_set(keys), registry=registry)
            claims = CodeIDToken(
                token.claims,
                token.header,
                {"iss": {"essential": True, "value": issuer}},
                expected | {"access_token": tokens.get("access_token")},
            )
            claims.validate(leeway=_CLOCK_LEEWAY)
        except (JoseError, KeyError, TypeError, ValueError) as error:
            raise RefusalError(401, f"the provider's ID token is not valid: {error}") from None
        return claims

    async def _endpoint(self, name: str) -> str:
        url = (await self._discover()).get(name)
        if not (isinstance(url, str) and is_secure(url)):
            raise RefusalError(502, f"the provider names no https:// address as its {name}")
        return url

    async def _discover(self) -> Json:
        issuer = str(self._settings["issuer"]).rstrip("/")
        if _metadata.get(issuer, (0, None))[0] < time.monotonic():
            found = await _ask("GET", issuer + DISCOVERY_PATH)
            if str(found.get("issuer")).rstrip("/") != issuer:
                hint = "write that as general.api.oidc.issuer"
                raise RefusalError(502, f"the provider calls itself {found.get('issuer')}: {hint}")
            _metadata[issuer] = time.monotonic() + _METADATA_SECONDS, found
        return _metadata[issuer][1]


def actor_of(claims: Mapping[str, Json], settings: Mapping[str, Json]) -> Actor:
    """Return whom the claims name, with the rights of their roles. Raises `RefusalError`."""
    user_claim, role_claim = names = _claim_names(settings)
    if "email" in names and show(claims.get("email_verified")).lower() == "false":
        raise RefusalError(403, "the provider has not verified your mail address")
    name = _claim(claims, user_claim)
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise RefusalError(403, f"the provider sent no {user_claim!r}: see oidc.user_claim")
    held = _claim(claims, role_claim)
    listed = held if isinstance(held, list) else [held]
    values = [show(one) for one in listed if isinstance(one, str | int)]
    roles = [Actor.of(name, settings["roles"][v], "read") for v in values if v in settings["roles"]]
    if not roles:
        sent = f"{role_claim} {values[:_MAX_VALUES_SHOWN]}"[:500] if values else f"no {role_claim}"
        raise RefusalError(403, f"{name} has no role in runner: the provider sent {sent}")
    # Only the roles with the highest access add chains, or a wide reader would act everywhere.
    access: Access = max((role.access for role in roles), key=get_args(Access).index)
    scopes = [role.chains for role in roles if role.access == access]
    patterns = tuple(dict.fromkeys(one for scope in scopes for one in scope or ()))
    groups = tuple(dict.fromkeys(group for role in roles for group in role.groups))
    return Actor(name, access, None if None in scopes else patterns, groups)


def _claim_names(settings: Mapping[str, Json]) -> tuple[str, str]:
    return settings.get("user_claim", "email"), settings.get("claim", "groups")


def _claim(claims: Mapping[str, Json], name: str) -> Json:
    """Return a claim, or the part of one that a path such as `realm_access.roles` leads to."""
    if name in claims:
        return claims[name]
    found: Json = claims
    for key in name.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return found


def _derived(flow: str, purpose: str) -> str:
    return hmac.digest(flow.encode(), purpose.encode(), "sha256").hex()


async def _ask(method: str, url: str, **options: Any) -> Json:
    """Return the JSON object that the provider answers with."""
    client = Client()
    try:
        async with asyncio.timeout(_TIMEOUT), client.request(method, url, **options) as response:
            status, raw = response.status, await read_start(response, _MAX_ANSWER_BYTES)
    except (OSError, ValueError) as error:
        cause = str(error) or "it is silent"
        raise RefusalError(502, f"the provider cannot be reached: {cause}") from None
    finally:
        await client.close()
    try:
        answer = parse_json(raw.decode(errors="replace"))
    except ValueError:
        answer = None
    if isinstance(answer, dict) and "error" in answer:
        said = " ".join(show(answer.get(key)) for key in ("error", "error_description"))
        raise RefusalError(401, f"the provider refused the sign-in: {said[:300].strip()}")
    if status != 200 or not isinstance(answer, dict):
        raise RefusalError(502, f"the provider answered {url} with status {status}, and no JSON")
    return answer
