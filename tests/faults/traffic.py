"""A seeded producer of creates, updates, ends and deletes, some repeated, late or unreadable."""

import random
import time
from dataclasses import dataclass, replace

import redis

from moorage.api.errors import Unavailable
from moorage.api.events import Event
from moorage.store import streams
from tests.support import claims, manifests

TOP_PRIORITY = 10
CAPPED = "capped"
"""The namespace that has a budget."""
_POD_FIELDS = {
    "slot": {"volumes": [claims.own_volume()]},
    "device": {"resourceClaims": [claims.own_devices("gpu")]},
}
_WANTS = ("", "", "", "", *_POD_FIELDS)


def key_of(name):
    return f"{CAPPED if name.endswith(('0', '5')) else 'shop'}/{name}"


@dataclass(frozen=True)
class Version:
    """One generation of one life of a binding."""

    name: str
    uid: str
    cpu: int | str
    priority: int = 0
    replicas: int = 1
    generation: int = 1
    deleted: bool = False
    memory: int = 0
    finished: bool = False
    preemptible: bool = False
    wants: str = ""

    @property
    def key(self):
        return key_of(self.name)

    def event(self):
        priority = {"priority": self.priority}
        obj = manifests.binding(
            self.name,
            self.key.partition("/")[0],
            self.replicas,
            self.cpu,
            labels=self.wants and {"wants": self.wants},
            schedulePriority=priority,
        )
        obj["spec"]["replicaRequirements"]["resourceRequest"]["memory"] = self.memory
        obj["metadata"] |= {"uid": self.uid, "generation": self.generation}
        if self.preemptible:
            obj["metadata"]["annotations"] = {"moorage/preemptible": "true"}
        change = "DELETED" if self.deleted else "FINISHED" if self.finished else "MODIFIED"
        return Event.parse({"type": change, "object": obj, "workload": self._workload()})

    def _workload(self):
        """Only a pod template tells of volumes and devices."""
        if not self.wants:
            return None
        namespace = self.key.partition("/")[0]
        return manifests.deployment(
            self.name, namespace, self.replicas, self.cpu, **_POD_FIELDS[self.wants]
        )

    def gone(self):
        return replace(self, generation=self.generation + 1, deleted=True)


def persistently(action, timeout=120):
    """As a producer must: an error is no acknowledgement, so it tries again."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return action()
        except (Unavailable, redis.RedisError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


class Traffic:
    def __init__(self, store, history, seed, names, plain=False):
        self._plain = plain
        self.latest = {}
        self._store = store
        self._history = history
        self._random = random.Random(seed)
        self._names = names
        self._lives = 0

    def send(self, most):
        """Publish up to so many events, for different bindings."""
        numbers = self._random.sample(range(self._names), min(most, self._names))
        # A newer event would rescue a lost one, so every other binding waits for its answer.
        ready = [n for n in numbers if n % 2 or not self._history.is_open(key_of(f"b{n}"))]
        self.publish([self._next(f"b{number}") for number in ready])
        if self._random.random() < 0.02:
            persistently(self._send_unreadable)

    def _send_unreadable(self):
        """As a raw producer would: it is acknowledged only if a replica has it."""
        with self._store.redis.pipeline(transaction=False) as pipeline:
            pipeline.xadd(self._store.key("events"), {"event": "{"}).wait(1, 1000)
            event_id, replicas = pipeline.execute()
        if replicas:
            self._history.accept(event_id.decode(), event_id.decode())

    def publish(self, versions):
        for version in (version for version in versions if version.finished):
            self._history.end(version.key, version.uid)
        events = [version.event() for version in versions]
        for receipt in persistently(lambda: streams.publish(self._store, events)):
            self._history.accept(receipt.key, receipt.event_id)

    def delete_all(self):
        self.latest = {name: version.gone() for name, version in self.latest.items()}
        self.publish(self.latest.values())

    def _next(self, name):
        last, dice = self.latest.get(name), self._random.random()
        replicas = self._random.randint(1, 3)
        if last and dice < 0.05:
            return last
        if last and dice < 0.1 and last.generation > 1 and not last.finished:
            return replace(last, generation=last.generation - 1, replicas=9, deleted=False)
        if last is None or last.deleted:
            self._lives += 1
            cpu, priority = self._random.choice((1, 2)), self._random.choice((0, 0, TOP_PRIORITY))
            first = Version(name, f"life-{self._lives}", cpu, priority, replicas)
            preemptible, wants = self._random.random() < 0.2, self._random.choice(_WANTS)
            rich = replace(first, preemptible=preemptible, wants=wants)
            self.latest[name] = first if self._plain else rich
        elif dice < 0.35 or last.finished:
            self.latest[name] = last.gone()
        elif dice < 0.42 and not self._plain:
            self.latest[name] = replace(last, finished=True)
        else:
            self.latest[name] = replace(last, generation=last.generation + 1, replicas=replicas)
        return self.latest[name]
