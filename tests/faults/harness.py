"""Streams events at several workers, injects faults, and checks the history."""

import contextlib
import math
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.faults.crew import Crew, orders_of
from tests.faults.history import NODE_CPUS, History, left_behind, record, supply
from tests.faults.injections import KINDS
from tests.faults.managed import Managed
from tests.faults.sentinel import Sentinel
from tests.faults.traffic import CAPPED, TOP_PRIORITY, Traffic, persistently
from tests.support import claims, manifests
from tests.support.fleets import budget
from tests.support.servers import eventually
from tests.support.stack import Stack

REDIS = {"sentinel": Sentinel, "managed": Managed}
_TICK_SECONDS = 0.1


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    faults: int = 200
    events: int = 100_000
    rate: int = 160
    """Events a second."""
    kinds: tuple[str, ...] = ()
    """All, if none is named."""
    redis: str = "sentinel"
    apart: bool = False
    """Start each fault only once Moorage has caught up after the last."""
    workers: int = 3
    nodes: int = 25
    """In each of four members."""
    patience: float = 120
    without: str = ""
    plain: bool = False
    """Only what the first release knows: no budget, preemption, ended job, volume or device."""
    settings: dict = field(default_factory=dict)

    def schedule(self, table):
        """The faults in turn: every kind that can happen once, then the rest by weight."""
        dice = random.Random(self.seed)
        names = [name for name in self.kinds or table if table[name].needs in ("", self.redis)]
        weights = [table[name].weight for name in names]
        chosen = [*names, *dice.choices(names, weights, k=self.faults)][: self.faults]
        return dice.sample(chosen, self.faults)


@dataclass(frozen=True)
class Recovery:
    kind: str
    resumed: float
    """Seconds until an event accepted after the fault was answered."""
    caught_up: float
    """Seconds until that, and every event accepted before the fault, was answered."""


@dataclass(frozen=True)
class Report:
    events: int
    faults: Counter
    violations: list[str]
    recoveries: list[Recovery] = field(default_factory=list)
    exhausted: dict = field(default_factory=dict)
    """How many results took a member's last attach slot, and its last device."""


def load_fleet(stack, nodes, plain=True):
    """Four members of so many nodes each. Returns their names."""
    names = [f"m{number}" for number in range(4)]
    objects = [manifests.node(name, NODE_CPUS) for name in supply(nodes)]
    for name in names:
        stack.load_member(name, objects if plain else [*objects, *_slots_and_devices(nodes)])
    return names


def _slots_and_devices(nodes):
    yield from (claims.storage_class(), claims.device_class())
    for namespace in ("shop", CAPPED):
        yield claims.device_template("gpu", claims.wanting(), namespace=namespace)
    for node, scarce in supply(nodes).items():
        yield claims.csi_node(node, slots=int(scarce == "slot"))
        if scarce == "device":
            yield claims.resource_slice(node, [claims.gpu()])


@contextlib.contextmanager
def background(*jobs):
    """Run each `job(stop)` in a thread for the length of the block, and raise what it raises."""
    stop = threading.Event()
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(job, stop) for job in jobs]
        try:
            yield
        finally:
            stop.set()
            for job in running:
                job.result()


def run(plan, folder, kind=None):
    """`kind` takes the place of `Run`."""
    with (
        REDIS[plan.redis](folder) as redis,
        Stack(redis.url, folder / "workers", **plan.settings) as stack,
    ):
        return (kind or Run)(plan, redis, stack).go()


class Run:
    def __init__(self, plan, redis, stack, first_workers=()):
        self.plan, self.redis, self.stack = plan, redis, stack
        self.patience = plan.patience
        self.members = load_fleet(stack, plan.nodes, plan.plain)
        self.cpus = len(self.members) * plan.nodes * NODE_CPUS
        self.history = History(plan.nodes, {CAPPED: math.inf if plan.plain else self.cpus // 10})
        if not plan.plain:
            stack.client.publish(budget(namespace=CAPPED, cpu=self.history.budgets[CAPPED]))
        # So many bindings ask for a little more than there is, and the fleet stays nearly full.
        self.traffic = Traffic(stack.store, self.history, plan.seed, self.cpus // 2, plan.plain)
        self.orders = orders_of(stack)
        self.crew = Crew(stack, plan.workers, 2, plan.without, first_workers)
        self.locks = defaultdict(threading.Lock)
        self._injected = []

    def go(self):
        history = self.history
        with background(self.crew.supervise, lambda stop: record(self.stack.store, history, stop)):
            with background(self._produce):
                self.inject_all()
                self._wait_for_events(self.plan.events)
                self._wait_for_events(history.accepted + self.plan.rate)
            if self._settles("unanswered", history.unanswered):
                self._settles("wrong at rest", self._wrong_at_rest)
                self.traffic.delete_all()
                self._settles("unanswered", history.unanswered)
                self._settles("left behind", lambda: left_behind(self.stack))
            self._settles("undone", lambda: history.undone(self.stack.store))
        recoveries = [self._recovery(*fault) for fault in self._injected]
        violations = history.violations + self.crew.surprises
        faults = Counter(name for name, _ in self._injected)
        return Report(history.accepted, faults, violations, recoveries, history.exhausted)

    def _produce(self, stop):
        began, rate = time.monotonic(), self.plan.rate
        # A wave costs more than an event, so a low rate means fewer waves and not smaller ones.
        while not stop.wait(min(10 / rate, 0.5)):
            due = int((time.monotonic() - began) * rate) - self.history.accepted
            self.traffic.send(max(0, min(due, max(rate // 2, 20))))

    def _wait_for_events(self, count):
        while (accepted := self.history.accepted) < count:
            eventually(lambda: self.history.accepted > accepted, self.plan.patience)

    def inject_all(self):
        plan, dice = self.plan, random.Random(self.plan.seed)
        with ThreadPoolExecutor(1 if plan.apart else 16) as pool:
            running = []
            for index, name in enumerate(plan.schedule(KINDS)):
                self._wait_for_events(plan.events * (index + 1) // (plan.faults + 1))
                running.append(pool.submit(self._inject, name, random.Random(dice.random())))
            for fault in running:
                fault.result()

    def _inject(self, name, dice):
        kind = KINDS[name]
        try:
            with self.locks[kind.excludes] if kind.excludes else contextlib.nullcontext():
                self._injected.append((name, kind.inject(self, dice)))
        except AssertionError as error:
            self.history.violations.append(f"stalled: {name}: {error}")
        if self.plan.apart:
            time.sleep(1)
            # While the producer itself is cut off, nothing is unanswered and nothing has resumed.
            self._wait_for_events(self.history.accepted + 1)
            over = time.time()
            self._wait(lambda: self.history.unanswered(before=over))

    def _wait(self, problems):
        """Wait for `problems()` to be empty. Returns what remains when patience ends."""
        deadline = time.monotonic() + self.patience
        while (found := persistently(problems)) and time.monotonic() < deadline:
            time.sleep(_TICK_SECONDS)
        return found

    def _settles(self, heading, problems):
        found = self._wait(problems)
        self.history.violations += [f"{heading}: {problem}" for problem in found]
        return not found

    def _wrong_at_rest(self):
        """Each binding is as last published, and is placed unless room is really short."""
        with self.history.lock:
            standings, free = dict(self.history.standing), self.cpus - self.history.cpus_used()
            unspent = self.history.budgets[CAPPED] - self.history.use[CAPPED]
        stored = {binding.key: binding.targets for binding in self.stack.client.bindings()}
        live = {v.key: v for v in self.traffic.latest.values() if not v.deleted}
        wrong = [f"{key} should be gone" for key in (standings.keys() | stored) - live.keys()]
        waiting = (s for s in standings.values() if s.namespace == CAPPED and not s.finished)
        top = max((s.priority for s in waiting if s.missing * s.cpu > unspent), default=-1)
        for key, version in live.items():
            standing = standings.get(key)
            if not (standing and _is_right(standing, version, free, top)):
                wrong.append(f"{version} stands as {standing} with {free} CPUs free")
            elif stored.get(key) != standing.targets:
                wrong.append(f"{key} is stored as {stored.get(key)}, not as its last result")
        return wrong

    def _recovery(self, kind, since):
        waits = self.history.waits
        resumed = min((end for start, end in waits if start >= since), default=float("inf"))
        caught_up = max((end for start, end in waits if start < since), default=since)
        return Recovery(kind, resumed - since, max(resumed, caught_up) - since)


def _is_right(standing, version, free_cpus, top_over_budget):
    if (standing.uid, standing.generation) != (version.uid, version.generation):
        return False
    if version.finished or standing.finished:
        return version.finished == standing.finished
    missing = standing.missing
    if standing.reason == "QuotaExceeded":
        # One that the budget has room for may wait behind one that it has not.
        return standing.namespace == CAPPED and version.priority <= top_over_budget
    if standing.reason != "Unschedulable":
        return standing.reason == "Success" and standing.replicas == version.replicas
    # Larger pods may find only gaps, and room may be kept from a lower priority.
    certain = version.cpu == 1 and version.priority == TOP_PRIORITY and not version.wants
    return not (certain and missing <= free_cpus)
