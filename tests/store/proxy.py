"""An HTTP proxy on loopback that records requests, and spoils those that its `fault` picks.

It also refuses what R2 does and MinIO does not: a write with two checksums.
"""

import http.client
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote

LOSE_REPLY = "lose the reply"
CUT_REPLY = "cut the reply short"
SWALLOW = "answer 200 and pass nothing on"
_CHECKSUM = r"content-md5|x-amz-trailer|x-amz-checksum-(?!mode).*"
_TWO_CHECKSUMS = b"<Error><Code>InvalidRequest</Code><Message>Only one checksum at a time</Message></Error>"


class Request(NamedTuple):
    number: int
    method: str
    path: str
    body: bytes


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = endpoint.removeprefix("http://")
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.lock = threading.Lock()
        # From a request to None, a status to answer with, a status and a body, or one of the constants above.
        self.fault = lambda request: None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Tests kill their clients.
            super().handle()

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            request = Request(len(self.server.requests), self.command, unquote(self.path), body)
            self.server.requests.append(request)
        fault = self.server.fault(request)
        checksums = [name for name in self.headers if re.fullmatch(_CHECKSUM, name, re.I)]
        if len(checksums) > 1:
            fault = 400, _TWO_CHECKSUMS
        if isinstance(fault, tuple):
            return self.answer(fault[0], {"Content-Length": str(len(fault[1]))}, fault[1])
        if fault == SWALLOW or isinstance(fault, int):
            return self.answer(200 if fault == SWALLOW else fault, {"Content-Length": "0"}, b"")
        upstream = http.client.HTTPConnection(self.server.target, timeout=60)
        upstream.request(self.command, self.path, body, dict(self.headers))
        reply = upstream.getresponse()
        content = reply.read()
        upstream.close()
        self.close_connection = fault in (LOSE_REPLY, CUT_REPLY)
        if fault == LOSE_REPLY:
            return None
        left_out = ("connection", "transfer-encoding", "content-length")
        headers = {name: value for name, value in reply.getheaders() if name.lower() not in left_out}
        headers["Content-Length"] = reply.getheader("Content-Length", str(len(content)))
        return self.answer(reply.status, headers, content[: len(content) // 2] if fault == CUT_REPLY else content)

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextmanager
def proxying(endpoint):
    with Proxy(endpoint) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
