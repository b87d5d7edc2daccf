"""Draws a case from a seed, and sets Moorage's estimate beside what Kubernetes accepts."""

from dataclasses import dataclass

from moorage.api.member import MEMBER_KINDS
from moorage.api.workload import PodTemplate
from moorage.estimate.estimator import Estimate, Estimator, Request
from moorage.estimate.holds.held_member import Member
from moorage.estimate.pods.shape import Demand, Shape
from moorage.estimate.report.fact_writer import FactWriter
from tests.differential import admission_rules, claim_rules, scheduler_rules, size_rules
from tests.differential.bench import open_bench
from tests.differential.draft import Draft

RULES = size_rules.RULES + admission_rules.RULES + scheduler_rules.RULES + claim_rules.RULES


@dataclass(frozen=True)
class Outcome:
    draft: Draft
    estimate: Estimate
    accepted: int
    stopped_by: str

    @property
    def verdict(self):
        if self.estimate.count == self.accepted:
            return "exact"
        if self.estimate.count > self.accepted:
            return "too high"
        return "cautious" if self.draft.choices_matter else "too low"

    @property
    def is_wrong(self):
        return self.verdict in ("too high", "too low")

    def __str__(self):
        return (
            f"seed {self.draft.seed} ({', '.join(self.draft.rules)}): {self.verdict}\n"
            f"  Moorage {self.estimate.count}: {self.estimate.limited_by.message}\n"
            f"  Kubernetes {self.accepted}: {self.stopped_by}"
        )


def draw(seed, others=RULES):
    """Three rules, applied in the order of `RULES`. Successive seeds lead with each in turn."""
    draft = Draft(seed)
    lead = RULES[seed % len(RULES)]
    chosen = [lead, *draft.rng.sample([rule for rule in others if rule is not lead], 2)]
    if claim_rules.capacity_requests in chosen:
        # kube-scheduler 1.34 crashes on a claim for more devices than a shared slice has.
        chosen = [*set(chosen).difference(claim_rules.DEVICE_RULES), claim_rules.capacity_requests]
    chosen.sort(key=RULES.index)
    draft.rules += [rule.__name__ for rule in chosen]
    for rule in chosen:
        rule(draft)
    return draft


def compare(drafts):
    """Under `DRAExtendedResource`, 1.34 binds a pod to a node that lacks its GPU or huge pages.

    So that gate is on only for the drafts that need it.
    """
    for gated in False, True:
        with open_bench(gated) as bench:
            for draft in (d for d in drafts if ("extended_resource" in d.rules) == gated):
                with bench.built(draft):
                    yield Outcome(draft, _estimate(bench.dump(), draft), *bench.fill(draft))


def _estimate(objects, draft):
    writer = FactWriter(complete=True)
    for obj in objects:
        writer.put(MEMBER_KINDS[obj["kind"]].parse(obj))
    member = Member("real")
    member.apply(writer.facts())
    shape = Shape.from_template(draft.namespace, PodTemplate.parse(draft.pod("new")))
    return Estimator().estimate(member, Request(Demand.replica(shape)))
