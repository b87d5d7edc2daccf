"""Waiting for workers, without hanging when there are none."""

import time
from collections.abc import Sequence

from moorage.api.errors import ResultsMissed, Unavailable
from moorage.api.events import Receipt, Result, stream_order
from moorage.cli.render.terminal import progress, warn
from moorage.client import Client
from moorage.store import streams
from moorage.store.connection import Store
from moorage.store.operating.controls import is_paused
from moorage.store.workers import live_workers

NO_WORKER = (
    "no worker is running, so nothing is decided and what is published waits in Redis. "
    "Start one with `moorage worker` or `moorage up`."
)
PAUSED = "scheduling is paused, so nothing is decided until `moorage resume`."
_SECONDS_FOR_A_WORKER_TO_START = 10
_INTAKE_SECONDS = 60
_POLL_SECONDS = 0.02


class Patience:
    """Runs out at the timeout, or once there has been no worker for a while."""

    def __init__(self, store: Store, timeout: float) -> None:
        self._store = store
        self._timeout = timeout
        self._start = self._worker_seen = time.monotonic()

    @property
    def left(self) -> float:
        return max(0.0, self._start + self._timeout - time.monotonic())

    def check(self, awaited: str) -> None:
        now = time.monotonic()
        if live_workers(self._store):
            self._worker_seen = now
        elif not self.left or now - self._worker_seen > _SECONDS_FOR_A_WORKER_TO_START:
            raise Unavailable(NO_WORKER)
        if not self.left:
            raise self.spent(awaited)

    def spent(self, awaited: str) -> Unavailable:
        return Unavailable(
            f"waited {self._timeout:g} s for {awaited}. The work goes on; see `moorage status`."
        )


def warn_if_idle(store: Store) -> None:
    if not live_workers(store):
        warn(NO_WORKER)
    elif is_paused(store):
        warn(PAUSED)


def _await_intake(store: Store, receipts: Sequence[Receipt], patience: Patience) -> None:
    """Wait until workers have stored the events, which they do in order."""
    with progress("Waiting for a worker"):
        while receipts and streams.is_queued(store, receipts[-1].event_id):
            patience.check("a worker to read the events")
            time.sleep(_POLL_SECONDS)


def await_any_worker(store: Store, receipts: Sequence[Receipt]) -> None:
    """Wait until the events are stored, but with no worker only warn."""
    warn_if_idle(store)
    if live_workers(store):
        _await_intake(store, receipts, Patience(store, _INTAKE_SECONDS))


def await_results(
    store: Store, client: Client, receipts: Sequence[Receipt], timeout: float
) -> list[Result]:
    """The result for each binding among the receipts, counted on stderr as they come."""
    if is_paused(store):
        warn(PAUSED)
    _await_intake(store, receipts, patience := Patience(store, timeout))
    receipts = [receipt for receipt in receipts if receipt.answered]
    waiting = {receipt.key: stream_order(receipt.event_id) for receipt in receipts}
    cursor = receipts[0].results_after if receipts else ""
    with progress("Waiting for results") as report:
        while waiting:
            try:
                batch = streams.read_results(store, cursor, min(patience.left, 0.5))
            except ResultsMissed:
                break  # the client can do without them
            for raw in batch:
                cursor = raw.id
                if raw.key in waiting and waiting[raw.key] <= stream_order(raw.event_id):
                    del waiting[raw.key]
            if waiting:
                report(f"{len(receipts) - len(waiting):,} of {len(receipts):,} bindings answered")
                patience.check(f"{len(waiting)} of the results, such as {next(iter(waiting))}")
        try:
            return client.wait_all(receipts, patience.left if waiting else None)
        except TimeoutError:
            raise patience.spent("the results") from None
