"""A small member and one pod for it, as plain objects that rules then change."""

import random

from tests.support.control_plane import pod
from tests.support.manifests import node
from tests.support.pods import container

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
RACK = "example.com/rack"
GPU = "nvidia.com/gpu"
HUGEPAGES = "hugepages-2Mi"


class Draft:
    def __init__(self, seed):
        self.seed = seed
        self.rng = random.Random(seed)
        # Names are the case's own, since a namespace cannot be deleted without its controller.
        self.namespace, self.neighbour = f"own-{seed}", f"neighbour-{seed}"
        self.namespaces = {self.namespace: {"team": "a"}, self.neighbour: {"team": "b"}}
        self.rules = []
        self.nodes = [self._node(index) for index in range(self.rng.randint(3, 6))]
        self.residents = []
        self.classes = []
        self.objects = []
        """Those for volumes and devices, in the order of their making."""
        self.limit_ranges = []
        self.quotas = []
        self.labels = {"app": "web", "track": "new"}
        requests = {
            "cpu": self.pick("700m", "1", "1500m", "2"),
            "memory": self.pick("512Mi", "1500M", "2Gi"),
        }
        self.main = container(requests)
        self.spec = {"containers": [self.main]}
        self.domain_rules = 0
        """Rules by which one of its pods changes which other nodes the next may use."""
        self.picks_a_domain = False
        """Whether all its pods must follow the first."""
        for _ in range(self.rng.randint(0, 3)):
            self.resident(namespace=self.pick(*self.namespaces))

    @property
    def choices_matter(self):
        """Whether the count may depend on which of the feasible nodes kube-scheduler picks."""
        return self.picks_a_domain or self.domain_rules > 1

    def pod(self, name):
        metadata = {"name": name, "namespace": self.namespace, "labels": self.labels}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": self.spec}

    def pick(self, *options):
        return self.rng.choice(options)

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def some_nodes(self):
        """At least one node, and never all."""
        return self.rng.sample(self.nodes, self.rng.randint(1, len(self.nodes) - 1))

    def resident(self, namespace=None, labels=None, **spec):
        """A pod on some node. Its `status` and a `deletionGracePeriodSeconds` are made real."""
        spec = {"nodeName": self.pick(*self.nodes)["metadata"]["name"], **spec}
        name, cpu = f"resident-{len(self.residents)}", self.pick("250m", "500m", "1")
        self.residents.append(pod(name, cpu, namespace or self.namespace, labels, **spec))
        return self.residents[-1]

    def add_class(self, kind, name, **fields):
        name = f"{name}-{self.seed}"
        group = {"PriorityClass": "scheduling.k8s.io", "RuntimeClass": "node.k8s.io"}[kind]
        if all(known["metadata"]["name"] != name for known in self.classes):
            metadata = {"name": name}
            self.classes.append(
                {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, **fields}
            )
        return name

    def priority_class(self, name, **fields):
        # Preemption would make room that no estimate promises.
        return self.add_class("PriorityClass", name, value=10, preemptionPolicy="Never", **fields)

    def limit_range(self, kind, **item):
        self._add(self.limit_ranges, "LimitRange", {"limits": [{"type": kind, **item}]})

    def quota(self, hard, **spec):
        self._add(self.quotas, "ResourceQuota", {"hard": hard, **spec})

    def _add(self, objects, kind, spec):
        metadata = {"name": f"{kind.lower()}-{len(objects)}", "namespace": self.namespace}
        objects.append({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})

    def _node(self, index):
        labels = {"pool": self.pick("blue", "green"), "generation": self.pick("3", "4", "10")}
        if self.chance(0.9):
            labels |= {ZONE: self.pick("a", "b", "c"), RACK: self.pick("left", "right")}
        cpu, memory = self.pick("3", "4", "6", "7900m"), self.pick("6Gi", "8Gi", "16Gi")
        room = {"ephemeral-storage": self.pick("10Gi", "25Gi")}
        made = node(f"n{index}-{self.seed}", cpu, memory, self.pick("6", "8"), labels, **room)
        return made | {"spec": {}}
