"""What must be in a member before a workload can be created there.

Karmada may be about to send these. The dispatcher does not, so its jobs have no room without them.
"""

from collections.abc import Iterator

from moorage.api.meta import join_key
from moorage.estimate.facts import NAMESPACE
from moorage.estimate.limit import Limit
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.claims import LISTED, VOLUME_CLAIM
from moorage.estimate.pods.shape import Shape
from moorage.estimate.rules.rule import Rule

APIS = "apis"
"""The fact that lists a watched member's API versions."""


class Prerequisites(Rule):
    reads = (NAMESPACE, APIS, LISTED, VOLUME_CLAIM)

    def concerns(self, pod: AdmittedPod) -> bool:
        return pod.spec.dispatched

    def needs(self, facts: ParsedFacts, pod: AdmittedPod) -> Limit | None:
        for volume in pod.spec.volumes if facts.get(LISTED + "volumes") else ():
            name = volume.persistent_volume_claim and volume.persistent_volume_claim.claim_name
            if name and facts.get(VOLUME_CLAIM + join_key(pod.namespace, name)) is None:
                return Limit("Volumes", name, f"the member has no claim named {name}")
        return next(lacking(facts, pod), None)


def lacking(facts: ParsedFacts, pod: AdmittedPod) -> Iterator[Limit]:
    if facts.complete and facts.get(NAMESPACE + pod.namespace) is None:
        yield Limit("Namespace", pod.namespace, f"the member has no namespace {pod.namespace}")
    group, served = Shape.from_key(pod.shape).resource.partition(".")[2], facts.get(APIS)
    if group and served and not any(api.startswith(f"{group}/") for api in served):
        yield Limit("API", group, f"the member does not serve the API {group}")
