"""Telling systemd how a service of `Type=notify` is doing."""

import contextlib
import os
import socket


def notify(*facts: str) -> None:
    """Send lines such as `READY=1`, if systemd has started this process."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        address = f"\0{path[1:]}" if path.startswith("@") else path
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as out:
            out.setblocking(False)
            out.sendto("\n".join(facts).encode(), address)
