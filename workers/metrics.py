"""The installation's Prometheus metrics. All come from Redis, so every role serves the same."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, islice

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from moorage.api.binding import FINISHED, Reason
from moorage.api.errors import Unavailable
from moorage.api.quantity import CPU, MEMORY, Amounts
from moorage.config.logs import printable
from moorage.place.standing import SKIPPED, UNDECIDED
from moorage.store import counters
from moorage.store.connection import Store
from moorage.store.counters import BUCKETS, SUM, Total
from moorage.store.members.fleet import FleetCache
from moorage.store.operating.controls import Cordon
from moorage.store.operating.tenants import fleet_total, read_tenants, tenant_waits
from moorage.store.status import MemberStatus, Status, read_status

# Namespaces and resources are users' names, and each makes a series.
_MOST_TENANTS, _MOST_RESOURCES = 50, 8
_REASONS = [str(reason) for reason in Reason]


class Metrics(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._fleet = FleetCache(store)

    def collect(self) -> list[Metric]:
        try:
            status, totals = read_status(self._store), counters.read(self._store)
            found = [*_work(status), *_members(status.members), *_totals(totals), *_health(status)]
            found += _tenants(self._store, fleet_total(self._store, self._fleet))
        except Unavailable:
            found = []
        return [_gauge("redis_up", "Whether this process can read Redis.", bool(found)), *found]


def _work(status: Status) -> Iterator[Metric]:
    backlog = status.backlog
    stages = {"events": backlog.events, "pending": backlog.pending}
    outcomes = dict.fromkeys([*_REASONS, FINISHED, SKIPPED, UNDECIDED], 0) | status.outcomes
    yield _gauge("workers", "Live workers.", len(status.workers))
    yield _gauge(
        "pool_processes", "Their pool processes.", sum(w.processes for w in status.workers.values())
    )
    yield _gauge("paused", "Whether scheduling is paused.", status.paused_seconds is not None)
    yield _gauges("backlog", "Events and bindings that wait for a decision.", "stage", stages)
    yield _gauge("backlog_age_seconds", "The longest wait in the backlog.", backlog.age_seconds)
    yield _gauges("bindings", "Stored bindings by last outcome.", "outcome", outcomes)
    yield _gauge("retries", "Bindings with a timed retry ahead.", status.retries)
    yield _gauge("moves", "Bindings whose old replicas wait for new ones.", status.moves.count)
    yield _gauge("move_age_seconds", "The longest of those waits.", status.moves.longest_seconds)
    yield _gauge("dead_letters", "Events that could not be read.", status.dead_letters)


def _health(status: Status) -> Iterator[Metric]:
    alive = {role.name: role.alive for role in status.roles}
    writing = {role.name: role.writing for role in status.roles}
    emptied = status.emptied_seconds is not None
    yield _gauges("role_alive", "Whether a role that has run is heard from.", "role", alive)
    yield _gauges("role_writing", "Whether it does its work.", "role", writing)
    yield _gauge("not_running", "Placed, and not running for 5 min.", status.not_running.count)
    yield _gauge("redis_warnings", "Ways in which it can lose a write.", len(status.redis_warnings))
    yield _gauge("redis_unprotected", "Whether it has lost its replicas.", status.unprotected)
    yield _gauge("redis_emptied", "Whether it was emptied within the hour.", emptied)


def _members(members: list[MemberStatus]) -> Iterator[Metric]:
    members = [member for member in members if member.candidate]
    ages = {m.name: m.age_seconds for m in members if m.age_seconds is not None}
    stale = {m.name: m.stale for m in members}
    cordoned = {m.name: bool(m.cordon) for m in members}
    left = {m.name: m.bindings if m.cordon not in (None, Cordon.CORDONED) else 0 for m in members}
    holds = {m.name: m.holds for m in members}
    unseen = {m.name: m.unseen_holds for m in members}
    yield _gauges("member_age_seconds", "Time since a member's last report.", "member", ages)
    yield _gauges("member_stale", "Whether a watched member has gone quiet.", "member", stale)
    ready = {m.name: m.ready for m in members}
    yield _gauges("member_ready", "Whether its Cluster is ready.", "member", ready)
    yield _gauges("member_cordoned", "Whether it is cordoned or drained.", "member", cordoned)
    yield _gauges("member_left_to_drain", "Bindings on a draining member.", "member", left)
    yield _gauges("member_holds", "Bindings that hold room in a member.", "member", holds)
    yield _gauges("member_unseen_holds", "Holds that expired with no pod seen.", "member", unseen)


def _tenants(store: Store, total: Amounts) -> Iterator[Metric]:
    tenants = dict(islice(read_tenants(store, total).items(), _MOST_TENANTS))
    waits = tenant_waits(store, _MOST_TENANTS)
    shares = {name: tenant.share for name, tenant in tenants.items()}
    weights = {name: tenant.weight for name, tenant in tenants.items()}
    waiting = {name: count for name, (count, _) in waits.items()}
    waited = {name: seconds for name, (_, seconds) in waits.items()}
    yield _amounts(
        "tenant_use", "What its bindings request.", {n: t.use for n, t in tenants.items()}
    )
    yield _amounts("tenant_budget", "Its budget.", {n: t.budget for n, t in tenants.items()})
    yield _gauges("tenant_share", "Its dominant share of the fleet.", "tenant", shares)
    yield _gauges("tenant_weight", "Its weight in fair share.", "tenant", weights)
    yield _gauges("tenant_waiting", "Its bindings in the queue.", "tenant", waiting)
    yield _gauges("tenant_wait_seconds", "How long its first has waited.", "tenant", waited)


def _amounts(name: str, meaning: str, by_tenant: Mapping[str, Amounts]) -> Metric:
    family = GaugeMetricFamily(f"moorage_{name}", meaning, labels=["tenant", "resource"])
    for tenant, amounts in by_tenant.items():
        for resource in sorted(amounts, key=lambda r: (r not in (CPU, MEMORY), r))[
            :_MOST_RESOURCES
        ]:
            family.add_metric(
                [printable(tenant), printable(resource)],
                amounts[resource] / (1000 if resource == CPU else 1),
            )
    return family


def _totals(totals: Mapping[str, Mapping[str, float]]) -> Iterator[Metric]:
    ends, estimates = totals[Total.ENDS], totals[Total.ESTIMATES]
    yield _counters("decisions", "Decisions, with retries.", "outcome", _REASONS, ends)
    yield _counter(
        "missed_deadlines", "Estimates that a wave went on without.", estimates.get("missed", 0)
    )
    results = ["answered", "stale", "failed", "missed"]
    yield _counters("estimates", "Estimates that waves asked for.", "result", results, estimates)
    yield _counters(
        "waves", "Waves that ended.", "result", ["decided", "abandoned"], totals[Total.WAVES]
    )
    yield _histogram(
        "event_to_result_seconds", "From a binding's event to its result.", totals[Total.LATENCY]
    )
    yield _histogram(
        "estimate_seconds", "One cluster's estimate for a wave.", totals[Total.ESTIMATE_TIME]
    )


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"moorage_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"moorage_{name}", meaning, labels=[label])
    for text, value in values.items():
        family.add_metric([printable(text)], value)
    return family


def _counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(f"moorage_{name}", meaning, value)


def _counters(
    name: str, meaning: str, label: str, texts: list[str], values: Mapping[str, float]
) -> Metric:
    """Each series is there from the start, so that its first step shows in a rate."""
    family = CounterMetricFamily(f"moorage_{name}", meaning, labels=[label])
    for text in texts:
        family.add_metric([text], values.get(text, 0))
    return family


def _histogram(name: str, meaning: str, timing: Mapping[str, float]) -> Metric:
    counts = accumulate(timing.get(str(bound), 0) for bound in BUCKETS)
    buckets = list(zip(map(floatToGoString, BUCKETS), counts, strict=True))
    return HistogramMetricFamily(f"moorage_{name}", meaning, buckets, timing.get(SUM, 0))
