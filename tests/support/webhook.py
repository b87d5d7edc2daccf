"""A validating webhook on loopback, by which a test delays or refuses writes to bindings."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INTERCEPTED = {"intercepted": "true"}


class Webhook:
    """Sees updates of bindings labelled `INTERCEPTED`, by anyone but the admin.

    `judge` gets each admission request, and returns a Status to refuse it or None to allow it.
    """

    def __init__(self, plane):
        self.requests = []
        self.judge = lambda request: None
        self._plane = plane

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self._server.handle_error = lambda *_: None  # a caller may be killed while it waits
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._plane.ca, self._plane.ca.with_suffix(".key"))
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.05,)).start()
        self._plane.create(self._configuration())
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._plane.delete("ValidatingWebhookConfiguration", "test")

    def _handler(self):
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request = review.pop("request")
                status = None
                # A webhook's `matchConditions` would need Kubernetes 1.28.
                if request["userInfo"]["username"] != "admin":
                    webhook.requests.append(request)
                    status = webhook.judge(request)
                response = {"uid": request["uid"], "allowed": status is None, "status": status}
                body = json.dumps(review | {"response": response}).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        return Handler

    def _configuration(self):
        rule = {
            "apiGroups": ["work.karmada.io"],
            "apiVersions": ["*"],
            "operations": ["UPDATE"],
            "resources": ["resourcebindings", "resourcebindings/status"],
        }
        hook = {
            "name": "test.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "rules": [rule],
            "objectSelector": {"matchLabels": INTERCEPTED},
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}",
                "caBundle": base64.b64encode(self._plane.ca.read_bytes()).decode(),
            },
        }
        return {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "test"},
            "webhooks": [hook],
        }
