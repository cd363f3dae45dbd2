"""An HTTP proxy in front of the real service, which records requests and injects faults.

A fault is a function that handles one request instead of `forward_request`. A route is a regular
expression that must match the end of a request's "METHOD path".
"""

import json
import re
import select
import socket
import socketserver
import threading
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from service import wait_until


@dataclass
class RecordedRequest:
    method: str
    path: str
    query: dict
    body: dict | None
    raw_bytes: bytes

    def matches_route(self, route):
        return re.search(f"{route}$", f"{self.method} {self.path}")


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, service):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        host, port = service.address.split(":")
        self.upstream_address = (host, int(port))
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = []
        self.pending_faults = []
        self.permanent_faults = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def inject_fault(self, route, fault):
        """Applies `fault` to the next request that matches `route`."""
        self.pending_faults.append((route, fault))

    def inject_permanent_fault(self, route, fault):
        self.permanent_faults.append((route, fault))

    def find_requests(self, route):
        return [request for request in self.requests if request.matches_route(route)]

    def take_fault(self, request):
        """Returns the first fault for `request`, or None. A pending fault is used only once."""
        for route, fault in self.pending_faults + self.permanent_faults:
            if request.matches_route(route):
                with suppress(ValueError):
                    self.pending_faults.remove((route, fault))
                return fault
        return None


class RequestHandler(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline().removeprefix(b"\r\n"), b""))
        if not head:
            return
        length_match = re.search(rb"(?i)content-length: (\d+)", head)
        body = self.rfile.read(int(length_match[1])) if length_match else b""
        method, target, _ = head.decode().split(maxsplit=2)
        url = urlsplit(target)
        # One request per connection, so that the end of the stream is the end of the response.
        head = re.sub(rb"(?i)connection: .*\n", b"", head) + b"Connection: close\r\n\r\n"
        self.recorded_request = RecordedRequest(
            method, url.path, parse_qs(url.query), json.loads(body or "null"), head + body
        )

        fault = self.server.take_fault(self.recorded_request)
        self.server.requests.append(self.recorded_request)
        with suppress(OSError):
            (fault or forward_request)(self)

    def fetch_upstream_response(self):
        with socket.create_connection(self.server.upstream_address) as upstream:
            upstream.sendall(self.recorded_request.raw_bytes)
            return b"".join(iter(lambda: upstream.recv(65536), b""))


def forward_request(handler):
    """Streams the response until either side disconnects, so the service sees a waiter cancel."""
    with socket.create_connection(handler.server.upstream_address) as upstream:
        upstream.sendall(handler.recorded_request.raw_bytes)
        while upstream in select.select([upstream, handler.connection], [], [])[0]:
            if not (chunk := upstream.recv(65536)):
                break
            handler.wfile.write(chunk)


def drop_response(handler):
    """Forwards the request, then closes the connection without a response."""
    handler.fetch_upstream_response()


def withhold_response(handler):
    """Forwards the request, then sends nothing until the client disconnects."""
    handler.fetch_upstream_response()
    ignore_request(handler)


def ignore_request(handler):
    """Forwards nothing and sends nothing until the client disconnects."""
    handler.rfile.read()


def respond_with_html(status, *, forward_first=False):
    """Returns a fault that sends an HTML page, as nginx does when its upstream fails."""

    def apply_fault(handler):
        if forward_first:
            handler.fetch_upstream_response()
        handler.wfile.write(b"HTTP/1.1 %d No\r\nConnection: close\r\n\r\n<html></html>" % status)

    return apply_fault


def delay_request(until):
    def apply_fault(handler):
        wait_until(until)
        handler.wfile.write(handler.fetch_upstream_response())

    return apply_fault


def delay_response(until):
    def apply_fault(handler):
        response = handler.fetch_upstream_response()
        wait_until(until)
        handler.wfile.write(response)

    return apply_fault
