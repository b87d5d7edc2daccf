"""Draws a case from a seed, and sets Moorage's estimate beside what Kubernetes accepts."""

from dataclasses import dataclass

from moorage.api.member import MEMBER_KINDS
from moorage.api.workload import PodTemplate
from moorage.estimate.estimator import Estimate, Estimator, Request
from moorage.estimate.holds.held_member import Member
from moorage.estimate.pods.shape import Demand, Shape
from moorage.estimate.report.fact_writer import FactWriter
from tests.differential import admission_rules, claim_rules, scheduler_rules, size_rules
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
    for rule in sorted(chosen, key=RULES.index):
        rule(draft)
        draft.rules.append(rule.__name__)
    return draft


def compare(bench, draft):
    with bench.built(draft):
        return Outcome(draft, _estimate(bench.dump(), draft), *bench.fill(draft))


def _estimate(objects, draft):
    writer = FactWriter(complete=True)
    for obj in objects:
        writer.put(MEMBER_KINDS[obj["kind"]].parse(obj))
    member = Member("real")
    member.apply(writer.facts())
    shape = Shape.from_template(draft.namespace, PodTemplate.parse(draft.pod("new")))
    return Estimator().estimate(member, Request(Demand.replica(shape)))
