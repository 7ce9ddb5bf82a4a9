"""An HTTP server on loopback that records what it is sent."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Received:
    method: str
    target: str
    headers: Message
    body: bytes
    at: float
    handler: BaseHTTPRequestHandler

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return parse_qsl(urlsplit(self.target).query, keep_blank_values=True)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Received(self.command, self.path, self.headers, body, time.time(), self)
        self.server.requests.append(request)
        answer = self.server.routes.get(request.path, self.server.default)
        answer = answer(request) if callable(answer) else answer
        if answer is None:
            self.close_connection = True
            return
        status, content, headers = (*answer, {})[:3]
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        for name, value in {"content-length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve  # noqa: N815

    def handle(self):
        with contextlib.suppress(OSError):  # clients hang up on purpose
            super().handle()

    def log_message(self, *_):
        pass


class WebServer(ThreadingHTTPServer):
    """`routes` maps a path to `(status, body[, headers])`, to None for hanging up, or to a function
    of the request that gives either."""

    request_queue_size = 1024

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.routes, self.default, self.requests = {}, (200, "ok"), []
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def hang(self, request):
        """A route that answers once `released` is set."""
        self.released.wait()
        return 200, "ok"

    def sent_to(self, path):
        return [request for request in self.requests if request.path == path]

    def server_close(self):
        self.released.set()
        self.shutdown()
        super().server_close()
