"""Whether karmada-scheduler is running, as its Lease tells."""

import time

from moorage.api.base import Json, to_seconds
from moorage.kube.connection import Connection, KubeError

# karmada-scheduler renews every two seconds. Watching for longer does not depend on its clock.
_SHORTEST_WATCH_SECONDS = 3


class SchedulerLease:
    def __init__(self, connection: Connection, lease: str) -> None:
        namespace, _, name = lease.partition("/")
        self._connection = connection
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
        self._seen: Json | None = None
        self._quiet_at = 0.0

    def is_running(self) -> bool:
        """Read the Lease. Raises `KubeError` if there is no telling."""
        try:
            spec = self._connection.request("GET", self._path, timeout=5).get("spec") or {}
        except KubeError as error:
            if error.status != 404:
                raise
            spec = {}
        if spec != self._seen:
            self._quiet_at = time.monotonic() + self._seconds_left(spec)
            self._seen = spec
        return time.monotonic() < self._quiet_at

    def _seconds_left(self, spec: Json) -> float:
        if not spec.get("holderIdentity"):
            return 0
        duration = float(spec.get("leaseDurationSeconds", 15))
        if self._seen is not None or not spec.get("renewTime"):
            return duration
        left = to_seconds(spec["renewTime"]) + duration - time.time()
        return max(_SHORTEST_WATCH_SECONDS, min(left, duration))
