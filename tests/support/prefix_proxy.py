"""A reverse proxy that serves the daemon under a path."""

import contextlib
import socket
import socketserver
import threading


class PrefixProxy(socketserver.ThreadingTCPServer):
    """Serves the daemon under /ops/runner/."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port
        self.url = f"http://127.0.0.1:{self.server_address[1]}/ops/runner/"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, request, client_address):
        def relay(source, target, old=b"", new=b""):
            with contextlib.suppress(OSError):
                while data := source.recv(65536):
                    target.sendall(data.replace(old, new, 1))
                target.shutdown(socket.SHUT_WR)

        with socket.create_connection(("127.0.0.1", self.port)) as daemon:
            threading.Thread(target=relay, args=[daemon, request], daemon=True).start()
            relay(request, daemon, b" /ops/runner/", b" /")

    def server_close(self):
        self.shutdown()
        super().server_close()
