"""The generated token, which lets an operator in while the API has no users, and its link."""

import secrets
from collections.abc import Mapping

from runner.admin.audit import audited
from runner.admin.context import Context
from runner.engine.unit_of_work import UnitOfWork
from runner.expressions.values import Json
from runner.store.queries import settings

_SETTING = "api_token"


def has_sign_in(api_settings: Mapping[str, Json]) -> bool:
    """Return whether people sign in under their own names, which turns the generated token off."""
    return bool(api_settings.get("users") or api_settings.get("oidc"))


async def generated_token(context: Context) -> str:
    """Return the token that the store holds now. The first to ask for it makes it."""
    store = context.store
    token = await store.read(lambda connection: settings.read(connection, _SETTING))
    return token or await store.write(lambda tx: settings.load(tx, _SETTING, _new_token()))


async def renew_token(context: Context) -> None:
    """Replace the token. Every daemon refuses the old one from then on."""

    def work(uow: UnitOfWork) -> None:
        settings.save(uow.tx, _SETTING, _new_token())
        uow.announce_change()  # ends the streams that are open with the old one

    await context.transact(audited(context, work, "renew-link"))


async def login_link(context: Context, base_url: str) -> str:
    """Return the web UI's address, with the generated token unless users log in."""
    api = context.project.config.api
    if api and has_sign_in(api.settings):
        return base_url
    # Browsers do not send a fragment, so the token reaches no proxy's log.
    return f"{base_url.rstrip('/')}/#token={await generated_token(context)}"


def _new_token() -> str:
    return secrets.token_urlsafe(32)
