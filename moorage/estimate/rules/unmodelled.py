"""Features of a pod that no rule checks. They lower no count, and the answer says so."""

from collections.abc import Hashable, Iterator

from moorage.api.binding import DEFAULT_SCHEDULER
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.rules.rule import Rule


class Unmodelled(Rule):
    def notes(self, room: FreeRoom, pod: AdmittedPod) -> Iterator[str]:
        spec = pod.spec
        if spec.scheduling_gates:
            yield "its scheduling gates are taken to be lifted"
        if spec.scheduler_name not in ("", DEFAULT_SCHEDULER):
            yield f"scheduler {spec.scheduler_name} is taken to follow kube-scheduler's rules"

    def pattern(self, pod: AdmittedPod) -> Hashable:
        return ()
