"""The HTTP server under the mocks and the proxy: a subclass turns each Request into a Reply."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote


@dataclass
class Request:
    method: str
    target: str  # the path and the query, as sent
    headers: Message
    body: bytes

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass
class Reply:
    status: int  # 0 hangs up without a word
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut: int | None = None  # hang up after this many bytes of the body
    stall: bool = False  # before hanging up, wait until the client does
    sized: bool = True  # False leaves out Content-Length: the body ends with the connection


def json_reply(value, status=200):
    return Reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def ranged_reply(request, data, headers):
    """`data`, or the part of it that the request's Range header asks for."""
    if "Range" not in request.headers:
        return Reply(200, data, headers)
    first, _, last = request.headers["Range"].removeprefix("bytes=").partition("-")
    first, last = int(first), min(int(last or len(data)), len(data) - 1)
    if first >= len(data):
        return Reply(416, b"", headers | {"Content-Range": f"bytes */{len(data)}"})
    content_range = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
    return Reply(206, data[first : last + 1], headers | content_range)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with self.server.service.lock:
            self.server.service.connections += 1
        with suppress(OSError):  # clients are killed, and refuse certificates
            super().handle()

    def serve(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        reply = Reply(0)
        if len(body) == length:
            request = Request(self.command, self.requestline.split()[1], self.headers, body)
            reply = self.server.service.answer(request)
        if reply.status:
            self.send(reply)
        if reply.stall:
            self.rfile.read()
        if not reply.status or reply.cut is not None or not reply.sized:
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = serve

    def send(self, reply):
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if reply.sized and "content-length" not in map(str.lower, reply.headers):
            self.send_header("Content-Length", len(reply.body))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(memoryview(reply.body)[: reply.cut])

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    request_queue_size = 128


class Service:
    """Serves `answer` at `endpoint`, a thread to a connection; `tls` is an ssl.SSLContext."""

    def __init__(self, tls=None):
        self.lock = threading.RLock()
        self.connections = 0
        self.listener = Listener(("127.0.0.1", 0), Handler)
        self.listener.service = self
        if tls:
            self.listener.socket = tls.wrap_socket(
                self.listener.socket, server_side=True, do_handshake_on_connect=False
            )
        self.address = f"127.0.0.1:{self.listener.server_port}"
        self.endpoint = f"{'https' if tls else 'http'}://{self.address}"

    def __enter__(self):
        threading.Thread(target=self.listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown()
        self.listener.server_close()

    def answer(self, request):
        raise NotImplementedError
