"""The patterns in `chains`, which limit a user, a token or a role to some chains."""

import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import translate

from runner.expressions.values import Json
from runner.plan.model import Config
from runner.plan.problems import Problems, nearest
from runner.sdk.plugin import Keys


def compile_patterns(patterns: Iterable[str]) -> re.Pattern[str]:
    """Return a regular expression for the ids that fit any of them. Only * and ? are special."""
    return re.compile("|".join(translate(one.replace("[", "[[]")) for one in patterns) or "(?!)")


def check_patterns(config: Config, chain_ids: Collection[str], problems: Problems) -> None:
    """Warn of a pattern that fits no chain, as its user would see nothing and not know why."""
    for keys, rights in _rights(config.api.settings if config.api else {}):
        written = rights.get("chains") or ()
        for pattern in [written] if isinstance(written, str) else written:
            if not any(map(compile_patterns([pattern]).match, chain_ids)):
                near = nearest(pattern, chain_ids, cutoff=0.5)
                hint = f": is it meant for {near!r}?" if near else ""
                place = config.place.below(("general", "api", *keys, "chains"))
                problems.warning(place, f"{pattern!r} fits no chain or monitor{hint}")


def _rights(api: Json) -> Iterator[tuple[Keys, Json]]:
    """Yield each user, token and role, with the keys that lead to it."""
    for key in ("users", "tokens"):
        for index, entry in enumerate(api.get(key, ())):
            yield (key, index), entry
    for name, role in api.get("oidc", {}).get("roles", {}).items():
        yield ("oidc", "roles", name), role
