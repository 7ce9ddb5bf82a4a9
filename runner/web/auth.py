"""Who may come in: lasting tokens, logins, and the generated token when there are no users."""

import asyncio
import hmac
import json
import math
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, TypeAlias

import jwt

from runner.admin.context import Context
from runner.admin.link import generated_token
from runner.expressions.values import Json
from runner.plan.values import passwords
from runner.servers.errors import RefusalError
from runner.servers.guards import same_secret
from runner.store.db.connect import StoreError
from runner.store.queries import settings
from runner.threads import in_thread
from runner.timing.durations import parse_duration
from runner.web.throttle import Throttle

Access: TypeAlias = Literal["read", "full"]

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

    async def access_of(self, token: str) -> Access | None:
        """Return what a token allows, or None if it is wrong or has expired."""
        if self._context.project.config.api is None or not token or not token.isprintable():
            return None
        for lasting in api_settings(self._context).get("tokens", ()):
            if same_secret(token, lasting["token"].strip()):
                return "full" if lasting.get("access") == "full" else "read"
        if not (users := self.users):
            with suppress(StoreError):  # `runner link --renew` may have replaced it
                self._generated_token = await generated_token(self._context)
            return "full" if same_secret(token, self._generated_token) else None
        try:
            user = users.get(str(jwt.decode(token, options={"verify_signature": False})["sub"]))
            if user is None:
                return None
            jwt.decode(token, self._key(user), ["HS256"], options={"require": ["exp"]})
        except (jwt.InvalidTokenError, KeyError):
            return None
        return "read" if user.get("access") == "read" else "full"

    async def log_in(self, name: str, password: str, address: str) -> tuple[str, int] | None:
        """Return a token and when it expires, or None for a wrong pair. Too many give 429."""
        users = self.users
        mark_successful = self._throttle.attempt(address, name)
        # An unknown name costs as much time as a known one.
        checked = users.get(name) or next(iter(users.values()), None)
        if not (checked and await self._matches(password, checked["password"]) and name in users):
            return None
        mark_successful()
        lifetime = api_settings(self._context).get("token_lifetime", _DEFAULT_LIFETIME)
        expires_at = math.ceil(time.time() + parse_duration(lifetime))
        token = jwt.encode({"sub": name, "exp": expires_at}, self._key(users[name]), "HS256")
        return token, expires_at

    async def _matches(self, given: str, written: str) -> bool:
        if not written.startswith(passwords.PREFIX):
            return same_secret(given, written)
        async with self._hashing:
            return await in_thread(passwords.matches_hash, given, written)

    def _key(self, user: Mapping[str, str]) -> bytes:
        """Return the key that signs a user's logins.

        A new password or `secret` ends the logins, and a `secret` that leaks signs nothing.
        """
        parts = api_settings(self._context).get("secret"), user["user"], user["password"]
        return hmac.digest(self._signing_secret.encode(), json.dumps(parts).encode(), "sha256")
