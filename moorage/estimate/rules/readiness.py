"""What may keep a pod from running, but is not certain to. Only the answer's notes say so."""

from collections.abc import Hashable, Iterator

from moorage.api.binding import DEFAULT_SCHEDULER
from moorage.api.member_settings import TOLERATES_EXTENDED
from moorage.api.quantity import is_extended
from moorage.api.selectors import Taint, untolerated
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.rules.prerequisites import lacking
from moorage.estimate.rules.rule import Rule


class Readiness(Rule):
    def notes(self, room: FreeRoom, pod: AdmittedPod) -> Iterator[str]:
        facts, spec = room.facts, pod.spec
        if spec.scheduling_gates:
            yield "its scheduling gates are taken to be lifted"
        if spec.scheduler_name not in ("", DEFAULT_SCHEDULER):
            yield f"scheduler {spec.scheduler_name} is taken to follow kube-scheduler's rules"
        for limit in lacking(facts, pod):
            yield f"{limit.message}, so nothing runs until that changes"
        extended = set(filter(is_extended, pod.requests))
        profiles = facts.profiles.values() if extended else ()
        found = {taint for node in profiles for taint in node.taints if taint[0] in extended}
        taints = [Taint.parse({"key": k, "value": v, "effect": e}) for k, v, e in sorted(found)]
        if taint := untolerated(taints, spec.tolerations):
            yield (
                f"it does not tolerate {taint}; if the member runs ExtendedResourceToleration, as "
                f'managed clusters do, annotate its Cluster with {TOLERATES_EXTENDED}: "true"'
            )

    def pattern(self, pod: AdmittedPod) -> Hashable:
        return ()
