"""A small HTTP server on loopback, for services that no emulator shows truthfully."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


@dataclass
class Call:
    method: str
    path: str  # Still encoded.
    query: dict
    headers: object
    body: bytes


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)  # A Content-Length here overrides the true one.


class HangUp(Exception):
    """Raised by a handler or fault to close the connection without an answer."""


class Refused(Exception):
    def __init__(self, answer):
        self.answer = answer


class HttpStub:
    """Subclasses give `handle`. Calls are served one at a time, so each is atomic.

    `fault`, if set, sees each call first, and may return the answer in its place.
    """

    def __init__(self, port=0, tls=None):
        self.calls = []
        self.fault = None
        self._turn = threading.RLock()
        self.connections = set()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.stub = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self.serve, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.hang_up()

    def serve(self):
        self._server.serve_forever(poll_interval=0.01)

    def hang_up(self):
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle(self, call):
        raise NotImplementedError

    def answer(self, call):
        """The true answer, whatever `fault` is."""
        with self._turn:
            try:
                return self.handle(call)
            except Refused as refused:
                return refused.answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.stub.connections.add(self.connection)
        with suppress(OSError, HangUp):
            super().handle()
        self.server.stub.connections.discard(self.connection)

    def serve(self):
        stub = self.server.stub
        path, _, query = self.path.partition("?")
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            raise HangUp
        call = Call(self.command, path, dict(parse_qsl(query)), self.headers, body)
        if stub.calls is not None:
            stub.calls.append(call)
        answer = (stub.fault and stub.fault(call)) or stub.answer(call)
        headers = {"Content-Length": len(answer.body), **answer.headers}
        self.send_response(answer.status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if call.method != "HEAD":
            self.wfile.write(answer.body)
            self.close_connection |= int(headers["Content-Length"]) != len(answer.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PATCH = serve

    def log_message(self, *_):
        pass
