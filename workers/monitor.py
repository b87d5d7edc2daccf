"""A role's HTTP endpoints: `/metrics`, `/healthz` (liveness) and `/readyz` (readiness)."""

import faulthandler
import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import Any, Self

from prometheus_client import CollectorRegistry, MetricsHandler

from moorage.api.errors import InvalidInput, MoorageError
from moorage.config.address import EVERY_ADDRESS, host_and_port
from moorage.config.settings import Settings
from moorage.store import roles
from moorage.store.checks import check_redis
from moorage.store.connection import Store
from moorage.workers.metrics import Metrics

log = logging.getLogger(__name__)

_LOOK_SECONDS = 15

Check = Callable[[], str]
"""Says what is wrong, or nothing."""


def end_process(trouble: str) -> None:
    """From any thread, whatever the others are stuck in. Their stacks go to the log."""
    log.critical("Ending, since %s", trouble, extra={"action": "stall"})
    faulthandler.dump_traceback()
    os._exit(1)


class Monitor:
    """Serves while it is entered, if the settings give a port.

    A role is alive unless `stalled` says otherwise. It is ready when it can also write to Redis,
    and `hindered` names nothing else that it lacks. A restart would not bring a server back, so
    an outage never fails the liveness probe. A role that stays stalled is ended, probe or not.
    """

    def __init__(self, settings: Settings, stalled: Check = str, hindered: Check = str) -> None:
        self._stalled, self._hindered = stalled, hindered
        self._over = threading.Event()
        self._store = Store(settings)
        port = settings.monitor_port
        self._server = None if port is None else self._listen(settings.monitor_host, port)

    def __enter__(self) -> Self:
        threading.Thread(target=self._end_if_stalled, name="watchdog", daemon=True).start()
        if self._server:
            threading.Thread(target=self._server.serve_forever, name="monitor", daemon=True).start()
        return self

    def report_as(self, role: str, idle: Check) -> None:
        """Have `status` show this process as the role. `idle` says why it is not writing."""

        def beat() -> None:
            while not self._over.wait(roles.BEAT_SECONDS):
                with suppress(MoorageError):
                    roles.beat(self._store, role, idle())

        threading.Thread(target=beat, name="role", daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self._over.set()
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._store.close()

    def _listen(self, host: str, port: int) -> "_Server":
        registry = CollectorRegistry()
        registry.register(Metrics(self._store))
        checks = {"/healthz": self._stalled, "/readyz": self._unready}
        try:
            return _Server(host, port, partial(_Handler, registry, checks))
        except OSError as error:
            raise InvalidInput(
                f"cannot serve metrics on {host_and_port(host, port)}: {error.strerror}. "
                "Choose another MOORAGE_MONITOR_PORT or MOORAGE_MONITOR_HOST."
            ) from None

    def _unready(self) -> str:
        try:
            check_redis(self._store)
        except MoorageError as error:
            return str(error)
        return self._stalled() or self._hindered()

    def _end_if_stalled(self) -> None:
        # Two looks, since a process that was only suspended looks stalled as it wakes.
        before = ""
        while not self._over.wait(_LOOK_SECONDS):
            if (trouble := self._stalled()) and before:
                end_process(trouble)
            before = trouble


class _Server(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, handler: Callable[..., "_Handler"]) -> None:
        if host == EVERY_ADDRESS:
            host = "::" if socket.has_dualstack_ipv6() else ""
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), handler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        super().server_bind()


class _Handler(MetricsHandler):
    timeout = 10

    def __init__(self, registry: CollectorRegistry, checks: dict[str, Check], *request: Any):
        self.registry = registry
        self._checks = checks
        super().__init__(*request)

    def do_GET(self) -> None:  # noqa: N802
        path = self.path.partition("?")[0]
        if path == "/metrics":
            super().do_GET()
        elif path in self._checks:
            trouble = self._checks[path]()
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK, trouble)
        else:
            self._reply(HTTPStatus.NOT_FOUND, "try /metrics, /healthz or /readyz")

    def _reply(self, status: HTTPStatus, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{text or 'ok'}\n".encode())
