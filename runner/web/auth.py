"""Who may come in: lasting tokens, logins, and the generated token when there are no users."""

import asyncio
import hmac
import json
import math
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress

import jwt

from runner.admin.actors import Actor
from runner.admin.audit import record
from runner.admin.context import Context
from runner.admin.link import generated_token, has_sign_in
from runner.expressions.values import Json
from runner.plan.values import passwords
from runner.servers.errors import RefusalError
from runner.servers.guards import same_secret
from runner.store.db.connect import StoreError
from runner.store.queries import settings
from runner.threads import in_thread
from runner.timing.durations import parse_duration
from runner.web.throttle import Throttle

_LINK_HOLDER = Actor("link", "full")
_DEFAULT_LIFETIME = "12h"
_HASHES_AT_ONCE = 2


def api_settings(context: Context) -> Mapping[str, Json]:
    """Return `general.api`. A reload may have taken it away, which gives 503."""
    api = context.project.config.api
    if api is None:
        raise RefusalError(503, "the admin API has been turned off")
    return api.settings


class Authenticator:
    """Checks tokens, and issues them to users who log in."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._throttle = Throttle()
        self._hashing = asyncio.Semaphore(_HASHES_AT_ONCE)
        self._rereading: asyncio.Task[None] | None = None
        # Known to nobody until `open` has replaced them with the store's.
        self._generated_token = secrets.token_urlsafe(32)
        self._signing_secret = secrets.token_urlsafe(32)

    async def open(self) -> None:
        """Take the generated token and the signing secret from the store, or put them there."""
        self._generated_token = await generated_token(self._context)
        self._signing_secret = await self._context.store.write(
            lambda tx: settings.load(tx, "api_signing_secret", self._signing_secret)
        )

    @property
    def users(self) -> dict[str, Mapping[str, str]]:
        return {user["user"]: user for user in api_settings(self._context).get("users", ())}

    async def actor_of(self, token: str) -> Actor | None:
        """Return whose a token is, or None if it is wrong or has expired."""
        if self._context.project.config.api is None or not token or not token.isprintable():
            return None
        api = api_settings(self._context)
        for number, lasting in enumerate(api.get("tokens", ()), 1):
            if same_secret(token, lasting["token"].strip()):
                return Actor.of(lasting.get("name") or f"token {number}", lasting, "read")
        if has_sign_in(api):
            return self._signed_in(token)
        # Anyone may send a token, so all who do at once share one query.
        if self._rereading is None or self._rereading.done():
            self._rereading = asyncio.create_task(self._reread_token())
        await asyncio.shield(self._rereading)
        return _LINK_HOLDER if same_secret(token, self._generated_token) else None

    async def _reread_token(self) -> None:
        with suppress(StoreError):  # `runner link --renew` may have replaced it
            self._generated_token = await generated_token(self._context)

    def issue(self, actor: Actor) -> tuple[str, int]:
        """Return a token, and when it expires, for whom the `oidc` provider vouches."""
        rights = {"access": actor.access, "chains": actor.chains, "groups": actor.groups}
        return self._sign({"sub": actor.name, "rights": rights}, self._provider_key())

    def _signed_in(self, token: str) -> Actor | None:
        try:
            claims = jwt.decode(token, options={"verify_signature": False})
            name = str(claims["sub"])
            if "rights" in claims:
                entry, key = claims["rights"], self._provider_key()
            else:
                entry, key = self.users[name], self._user_key(self.users[name])
            jwt.decode(token, key, ["HS256"], options={"require": ["exp"]})
        except (jwt.InvalidTokenError, KeyError):
            return None
        return Actor.of(name, entry, "full")

    async def log_in(self, name: str, password: str, address: str) -> tuple[str, int] | None:
        """Return a token and when it expires, or None for a wrong pair. Too many give 429."""
        users = self.users
        mark_successful = self._throttle.attempt(address, name)
        # An unknown name costs as much time as a known one.
        checked = users.get(name) or next(iter(users.values()), None)
        if not (checked and await self._matches(password, checked["password"]) and name in users):
            return None
        mark_successful()
        await self.record_sign_in(Actor.of(name, users[name], "full"), address)
        return self._sign({"sub": name}, self._user_key(users[name]))

    async def record_sign_in(self, actor: Actor, address: str) -> None:
        context = self._context.acting_as(actor)
        with suppress(StoreError):  # somebody has to get in to make room on a full disk
            await context.transact(lambda uow: record(uow, context, "sign-in", note=address))

    async def _matches(self, given: str, written: str) -> bool:
        if not written.startswith(passwords.PREFIX):
            return same_secret(given, written)
        async with self._hashing:
            return await in_thread(passwords.matches_hash, given, written)

    def _sign(self, claims: dict[str, Json], key: bytes) -> tuple[str, int]:
        lifetime = api_settings(self._context).get("token_lifetime", _DEFAULT_LIFETIME)
        expires_at = math.ceil(time.time() + parse_duration(lifetime))
        return jwt.encode(claims | {"exp": expires_at}, key, "HS256"), expires_at

    def _user_key(self, user: Mapping[str, str]) -> bytes:
        return self._key(user["user"], user["password"])

    def _provider_key(self) -> bytes:
        return self._key(api_settings(self._context)["oidc"])

    def _key(self, *credentials: Json) -> bytes:
        """Return the key that signs logins.

        New credentials or a new `secret` end the logins, and a `secret` that leaks signs nothing.
        """
        parts = json.dumps([api_settings(self._context).get("secret"), *credentials])
        return hmac.digest(self._signing_secret.encode(), parts.encode(), "sha256")
