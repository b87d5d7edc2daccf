"""What producers were promised and what came back, and the checks on the two.

The checks use only the public streams and what the nodes have, never Moorage's own sums.
"""

import threading
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

import orjson
import redis

from moorage.api.events import stream_order

NODE_CPUS = 5
SCARCE = ("slot", "device")
"""What a pod may want one of, as its binding's label `wants` says. Nodes have them by turns."""


def supply(nodes):
    """The scarce thing of each node of a member."""
    return {f"n{number}": SCARCE[number % 2] for number in range(nodes)}


@dataclass(frozen=True)
class Standing:
    """What a result says of a binding."""

    uid: str
    generation: int
    replicas: int
    cpu: int
    priority: int
    targets: dict
    reason: str
    namespace: str
    finished: bool
    wants: str

    @property
    def missing(self):
        return self.replicas - sum(self.targets.values())

    @staticmethod
    def of(binding):
        meta, spec = binding["metadata"], binding["spec"]
        reasons = {c["type"]: c["reason"] for c in binding.get("status", {}).get("conditions", ())}
        cpu = str(spec["replicaRequirements"]["resourceRequest"]["cpu"])
        return Standing(
            meta.get("uid", ""),
            meta.get("generation", 0),
            spec["replicas"],
            int(cpu) if cpu.isdigit() else 0,
            spec.get("schedulePriority", {}).get("priority", 0),
            {target["name"]: target["replicas"] for target in spec.get("clusters", ())},
            reasons.get("Scheduled", ""),
            meta["namespace"],
            "Finished" in reasons,
            meta.get("labels", {}).get("wants", ""),
        )


def seconds_of(stream_id):
    return stream_order(stream_id)[0] / 1000


def _digest(fields):
    return hash(tuple(fields.items()))


class History:
    """For members of `nodes` nodes each, and pods of one or two CPUs.

    `budgets` are CPUs by namespace.
    """

    def __init__(self, nodes, budgets=None):
        self.budgets = budgets or {}
        self.use = Counter()
        self.lock = threading.Lock()
        self.violations = []
        self.accepted = 0
        self.standing = {}
        self.waits = []
        """When each answered event was accepted, and when it was answered."""
        self.exhausted = Counter()
        """How many results left a member with none of a scarce thing."""
        self._nodes = nodes
        self._read = {}
        self._supply = Counter(supply(nodes).values())
        self._taken = Counter()
        self._open = defaultdict(deque)
        self._covered = {}
        self._ended = set()
        self._generations = {}
        self._pods = defaultdict(Counter)

    def accept(self, key, event_id):
        """`key` is the binding's, or the event's own ID if it is due to become a dead letter."""
        with self.lock:
            self.accepted += 1
            self._open[key].append(event_id)
            if key in self._covered:  # The result can overtake the acknowledgement.
                self._cover(key, *self._covered[key])

    def end(self, key, uid):
        """A job's room is free once its end is sent, which is before the result that says so."""
        with self.lock:
            standing = self.standing.get(key)
            self._count_pods(standing if standing and standing.uid == uid else None, -1)
            self._ended.add(uid)

    def is_open(self, key):
        return key in self._open

    def unanswered(self, before=float("inf")):
        with self.lock:
            oldest = {key: ids[0] for key, ids in self._open.items()}
        return {key: first for key, first in oldest.items() if seconds_of(first) <= before}

    def cpus_used(self):
        return sum(cpu * count for pods in self._pods.values() for cpu, count in pods.items())

    def see_dead_letter(self, letter_id, fields):
        event_id = fields[b"event_id"].decode()
        with self.lock:
            self._cover(event_id, event_id, letter_id)

    def undone(self, store):
        """The results that were read and are no longer there, and any that were passed over."""
        with self.lock:
            read = dict(self._read)
        newest = max(read, key=stream_order, default="0-0")
        entries = store.redis.xrange(store.key("results"), max=newest)
        kept = {number.decode(): _digest(fields) for number, fields in entries}
        is_trimmed = len(entries) >= store.settings.max_results
        start = stream_order(next(iter(kept))) if is_trimmed else (0, 0)
        numbers = (number for number in read | kept if stream_order(number) >= start)
        return [number for number in numbers if read.get(number) != kept.get(number)]

    def see_result(self, result_id, fields):
        binding = orjson.loads(fields[b"result"])
        key = "{namespace}/{name}".format(**binding["metadata"])
        event_id = fields[b"event_id"].decode()
        with self.lock:
            self._read[result_id] = _digest(fields)
            if stream_order(event_id) < stream_order(self._covered.get(key, ("0-0",))[0]):
                self.violations.append(f"order: {result_id} answers an older event of {key}")
            self._cover(key, event_id, result_id)
            self._count_pods(self.standing.pop(key, None), -1)
            if fields[b"type"] != b"DELETED":
                self._stand(key, Standing.of(binding), result_id)

    def _stand(self, key, standing, result_id):
        self.standing[key] = standing
        self._count_pods(standing, 1)
        if standing.generation < self._generations.get((key, standing.uid), 0):
            self.violations.append(f"generation: {result_id} takes {key} back")
        self._generations[key, standing.uid] = standing.generation
        if standing.finished:
            return
        if self.use[standing.namespace] > self.budgets.get(standing.namespace, float("inf")):
            self.violations.append(f"budget: {result_id} takes {key} past its namespace's")
        if standing.reason == "Success" and sum(standing.targets.values()) != standing.replicas:
            self.violations.append(f"replicas: {result_id} gives {key} {standing.targets}")
        for member in standing.targets:
            if not self._packs(pods := self._pods[member]):
                self.violations.append(
                    f"overcommitted: {result_id} leaves {member} with pods by CPUs {dict(pods)}"
                )
            if wants := standing.wants:
                left = self._supply[wants] - self._taken[member, wants]
                self.exhausted[wants] += left == 0
                if left < 0:
                    self.violations.append(f"{wants}: {result_id} leaves {member} {-left} short")

    def _packs(self, pods):
        """Exact for these sizes: the large pods must fit whole, and the small fill any gap."""
        large_fit = pods[2] <= self._nodes * (NODE_CPUS // 2)
        return large_fit and pods[1] + 2 * pods[2] <= self._nodes * NODE_CPUS

    def _count_pods(self, standing, sign):
        if standing is None or standing.uid in self._ended:
            return
        for member, replicas in standing.targets.items():
            self.use[standing.namespace] += sign * replicas * standing.cpu
            self._pods[member][standing.cpu] += sign * replicas
            self._taken[member, standing.wants] += sign * replicas

    def _cover(self, key, event_id, result_id):
        self._covered[key] = (event_id, result_id)
        waiting = self._open.get(key, ())
        while waiting and stream_order(waiting[0]) <= stream_order(event_id):
            self.waits.append((seconds_of(waiting.popleft()), seconds_of(result_id)))
        if not waiting:
            self._open.pop(key, None)


def record(store, history, stop):
    """Follow the results and dead letters until `stop` is set."""
    readers = {
        store.key("results").encode(): history.see_result,
        store.key("dead").encode(): history.see_dead_letter,
    }
    cursors = dict.fromkeys(readers, "0-0")
    while not stop.is_set():
        try:
            reply = store.redis.xread(cursors, count=1000, block=200)
        except redis.RedisError:
            stop.wait(0.1)
            continue
        for stream, entries in reply:
            for entry_id, fields in entries:
                cursors[stream] = entry_id.decode()
                readers[stream](cursors[stream], fields)
        stop.wait(0.02)


_LASTING = {
    "state",
    "events",
    "results",
    "dead",
    "workers",
    "pools",
    "members",
    "reported",
    "clusters",
    "metrics",
    "leaving",
    "candidates",
    "leader:scheduler",
    "budgets",
    "cordons",
    "overrides",
    "installation",
    "roles",
    "roles-writing",
    "roles-why",
}
_OF_MEMBERS = ("member:", "facts:", "log:", "gone:", "marks:")


def left_behind(stack):
    """What Redis still keeps of bindings, waves or messages. Call it once all are deleted."""
    store, found = stack.store, []
    for key in sorted(stack.keys() - _LASTING):
        if key.startswith("facts:"):
            fields = map(bytes.decode, store.redis.hkeys(store.key(key)))
            found += [f"{key} {field}" for field in fields if field.startswith("hold/")]
        elif key.startswith(("deleted:", "wave:", "answers:", "usage:")):
            found += [key] if store.redis.ttl(store.key(key)) == -1 else []
        elif not key.startswith((*_OF_MEMBERS, "celery:_kombu.binding")):
            found.append(key)
    if store.redis.xlen(store.key("events")):
        found.append("events")
    return found
