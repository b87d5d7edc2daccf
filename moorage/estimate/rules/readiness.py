"""What may keep a pod from running, but is not certain to. Only the answer's notes say so."""

from collections.abc import Hashable, Iterator

from moorage.api.binding import DEFAULT_SCHEDULER
from moorage.api.member_settings import TOLERATES_EXTENDED
from moorage.api.quantity import is_extended
from moorage.api.selectors import Taint, untolerated
from moorage.estimate.facts import NAMESPACE
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.shape import Shape
from moorage.estimate.rules.rule import Rule

APIS = "apis"
"""The fact that lists a watched member's API versions."""


class Readiness(Rule):
    def notes(self, room: FreeRoom, pod: AdmittedPod) -> Iterator[str]:
        facts, spec = room.facts, pod.spec
        if spec.scheduling_gates:
            yield "its scheduling gates are taken to be lifted"
        if spec.scheduler_name not in ("", DEFAULT_SCHEDULER):
            yield f"scheduler {spec.scheduler_name} is taken to follow kube-scheduler's rules"
        if facts.complete and facts.get(NAMESPACE + pod.namespace) is None:
            yield f"the member has no namespace {pod.namespace}, so nothing runs until it is made"
        group = Shape.from_key(pod.shape).resource.partition(".")[2]
        served = facts.get(APIS)
        if group and served and not any(api.startswith(f"{group}/") for api in served):
            yield f"the member does not serve the API {group}, so nothing runs until it does"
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
