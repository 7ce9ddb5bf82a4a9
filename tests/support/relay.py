"""A TCP relay on loopback that can be cut, to act out the outage of the server behind it."""

import contextlib
import socket
import threading

from support.waiting import free_port


class Relay:
    def __init__(self, target_port):
        self.port = free_port()
        self._target = "127.0.0.1", target_port
        self._sockets = []
        self.mend()

    def mend(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self._sockets = sockets = [listener]
        threading.Thread(target=self._accept, args=(listener, sockets), daemon=True).start()

    def cut(self):
        """Break every connection, and refuse new ones."""
        while self._sockets:
            _close(self._sockets.pop(0))

    close = cut

    def _accept(self, listener, sockets):
        with contextlib.suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(self._target)
                sockets += pair
                for one, other in (pair, pair[::-1]):
                    one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=_copy, args=(one, other), daemon=True).start()


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    _close(target)


def _close(one):
    with contextlib.suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)
    one.close()
