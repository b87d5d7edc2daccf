"""Pods that are to share a rack, or another domain. `room.topology` counts them in each."""

from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.rules.rule import Rule


class OneDomain(Rule):
    """It has no pattern, which keeps such pods from the shortcuts."""

    checks = "need for one topology domain"

    def concerns(self, pod: AdmittedPod) -> bool:
        return pod.spec.topology is not None

    def goes_unchecked(self, room: FreeRoom, pod: AdmittedPod) -> bool:
        topology = pod.spec.topology
        return bool(topology and topology.required) and not room.source.knows_nodes
