"""What stands in for Karmada's aggregated API server: each member beneath `clusters/NAME/proxy`."""

import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

_PROXIED = re.compile(r"/apis/cluster.karmada.io/v1alpha1/clusters/([^/]+)/proxy(/.*)")


class ClusterProxy(ThreadingHTTPServer):
    """Passes GETs on to `plane` with the caller's token. It is also each of `members`."""

    def __init__(self, plane, members):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.plane, self.members = plane, members
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.proxied = []
        self.is_overloaded_for = lambda path: False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        plane, path = self.server.plane, self.path
        if match := _PROXIED.fullmatch(path):
            self.server.proxied.append(match.groups())
            name, path = match.groups()
            if name not in self.server.members:
                return self.send_error(500, "API endpoint should not be empty")
        if self.server.is_overloaded_for(path):
            return self.send_error(429)
        headers = {"Authorization": self.headers["Authorization"]}
        with (
            suppress(OSError, urllib3.exceptions.HTTPError),
            urllib3.PoolManager(ca_certs=str(plane.ca), retries=False) as pool,
            pool.request("GET", plane.url + path, headers=headers, preload_content=False) as answer,
        ):
            self.send_response(answer.status)
            self.send_header("Transfer-Encoding", "chunked")
            self.send_header("Connection", "close")
            self.end_headers()
            for chunk in answer.stream():
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        return None

    def log_message(self, *_):
        pass
