"""A relay in front of the tests' PostgreSQL that can lose the reply to a commit."""

import contextlib
import socket
import threading

_COMMITTED = b"COMMIT\0"


class Wire:
    def __init__(self, target_port):
        self.lost = 0
        self._target = "127.0.0.1", target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sign, self._times = b"", 0
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_replies_to_commits_after(self, sign, times):
        """For transactions in which the client sends `sign`."""
        self._sign, self._times = sign, times

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server, doomed = socket.create_connection(self._target), threading.Event()
                for relay in (self._requests, self._replies):
                    threading.Thread(
                        target=relay, args=(client, server, doomed), daemon=True
                    ).start()

    def _requests(self, client, server, doomed):
        with server, contextlib.suppress(OSError):
            while data := client.recv(65536):
                if self.lost < self._times and self._sign in data:
                    doomed.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _replies(self, client, server, doomed):
        with client, contextlib.suppress(OSError):
            while data := server.recv(65536):
                if doomed.is_set() and _COMMITTED in data:
                    self.lost += 1
                    break
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)
