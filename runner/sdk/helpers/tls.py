"""TLS settings for clients."""

import os
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ssl


def client_context(
    ca: str | None = None,
    cert: str | None = None,
    key: str | None = None,
    passphrase: str | None = None,
    *,
    verify: bool = True,
    protocol: str | None = None,
) -> "ssl.SSLContext":
    """Return a TLS context from PEM files, cached until one of them changes.

    `protocol` is offered by ALPN. Loading blocks, so call it in a thread.
    """
    versions = tuple(os.stat(path).st_mtime_ns for path in (ca, cert, key) if path)
    return _load(versions, ca, cert, key, passphrase, verify, protocol)


@lru_cache(maxsize=256)
def _load(
    _versions: tuple[int, ...],
    ca: str | None,
    cert: str | None,
    key: str | None,
    passphrase: str | None,
    verify: bool,
    protocol: str | None,
) -> "ssl.SSLContext":
    import ssl

    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            # Without a passphrase, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(cert, key, passphrase or "")
    except ssl.SSLError as error:
        files = ", ".join(filter(None, (ca, cert, key)))
        raise ValueError(f"cannot load the TLS files {files}: {error}") from None
    # As curl verifies, on every Python. From 3.13 the default refuses most private authorities,
    # whose certificates lack an extension such as Key Usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if protocol:
        context.set_alpn_protocols([protocol])
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
