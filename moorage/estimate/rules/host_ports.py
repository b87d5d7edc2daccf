"""A node gives each host port to one pod."""

from collections.abc import Hashable

import numpy as np

from moorage.estimate.limit import Limit
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.traits import Traits
from moorage.estimate.rules.peers import pods_by_node
from moorage.estimate.rules.rule import NodeFit, Rule

KIND = "HostPort"


class HostPorts(Rule):
    checks = "host ports"

    def concerns(self, pod: AdmittedPod) -> bool:
        return bool(pod.traits.ports)

    def bound(self, fit: NodeFit) -> None:
        for port, address in fit.pod.traits.ports:
            alone = Traits("", {}, [(port, address)], [])
            taken = pods_by_node(fit.room, [port], alone.clashing_port) > 0
            fit.close(taken, Limit(KIND, port, f"host port {port} is taken"))
        port = fit.pod.traits.ports[0][0]
        fit.cap(np.ones_like(fit.caps), Limit(KIND, port, f"one pod takes host port {port}"))

    def pattern(self, pod: AdmittedPod) -> Hashable:
        return KIND
