"""Password hashes for `general.api.users`: scrypt, written `scrypt:LOG_N:R:P:SALT:DIGEST`.

The spelling has no `$` or `@`, so it passes through shells, Compose files and expressions.
"""

import hashlib
import hmac
import os
import re
from typing import NamedTuple

PREFIX = "scrypt:"

_HASH = re.compile(r"scrypt:(\d\d):([1-8]):([1-9]):((?:[0-9a-f]{2}){8,64}):([0-9a-f]{64})")
_OTHER_HASH = re.compile(r"\$(2[abxy]|argon2i?d?|scrypt|pbkdf2[\w-]*|apr1|[56y])\$.{20}")
_LOG_COSTS = range(10, 18)
_MAX_MEMORY = 2**28


class _Settings(NamedTuple):
    salt: bytes
    log_cost: int = 15
    block_size: int = 8
    passes: int = 3

    def digest(self, password: str) -> bytes:
        return hashlib.scrypt(
            password.encode(errors="surrogatepass"),
            salt=self.salt,
            n=2**self.log_cost,
            r=self.block_size,
            p=self.passes,
            maxmem=_MAX_MEMORY,
            dklen=32,
        )


def hash_password(password: str) -> str:
    """Return a salted hash. It is slow on purpose, so keep it off the event loop."""
    settings = _Settings(os.urandom(16))
    costs = f"{settings.log_cost}:{settings.block_size}:{settings.passes}"
    return f"{PREFIX}{costs}:{settings.salt.hex()}:{settings.digest(password).hex()}"


def matches_hash(password: str, written: str) -> bool:
    """Return whether a password fits a hash. It is as slow as `hash_password`."""
    settings, digest = _parse(written)
    return hmac.compare_digest(settings.digest(password), digest)


def check_written(written: str) -> None:
    """Raise `ValueError` for a bad hash, which would otherwise be taken for the password itself."""
    if written.startswith(PREFIX):
        _parse(written)
    elif _OTHER_HASH.match(written):
        raise ValueError("runner cannot check this kind of hash: use `runner hash-password`")


def _parse(written: str) -> tuple[_Settings, bytes]:
    found = _HASH.fullmatch(written.strip())
    # scrypt itself wants N below 2 ** (16 r).
    if not found or int(found[1]) not in _LOG_COSTS or int(found[1]) >= 16 * int(found[2]):
        raise ValueError("this password hash is damaged: make another with `runner hash-password`")
    settings = _Settings(bytes.fromhex(found[4]), *map(int, found.group(1, 2, 3)))
    return settings, bytes.fromhex(found[5])
