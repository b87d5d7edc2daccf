"""A quota such as `count/deployments.apps` must have room for the workload itself."""

from collections.abc import Hashable

from moorage.estimate.facts import Debits
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.shape import Shape
from moorage.estimate.rules.quota import charged
from moorage.estimate.rules.rule import Rule


class ObjectCount(Rule):
    def once(self, facts: ParsedFacts, pod: AdmittedPod) -> Debits:
        resource = Shape.from_key(pod.shape).resource
        # A bare pod is charged to `count/pods` as any other is.
        if resource in ("", "pods"):
            return {}
        return charged(facts, pod.namespace, {f"count/{resource}": 1})

    def pattern(self, pod: AdmittedPod) -> Hashable:
        return ()
