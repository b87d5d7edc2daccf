"""Device claims. The watcher's side has turned devices into resources of their nodes."""

from collections.abc import Iterable, Iterator

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.api.meta import join_key
from moorage.api.quantity import PODS, Amounts
from moorage.estimate.facts import Debits, add_to, merge
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Part
from moorage.estimate.member.nodes import BoolArray
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.pods import claims
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.claims import DEVICE_CLAIM, DEVICE_TEMPLATE, LISTED, DeviceNeeds
from moorage.estimate.rules.rule import Needs, NodeFit, Rule
from moorage.estimate.rules.sharing import known, limit_users, take_once

KIND = "Devices"

_UNLISTED = "the member's devices are not known, so its device claims go unchecked"


class Devices(Rule):
    reads = (LISTED, DEVICE_TEMPLATE, DEVICE_CLAIM)
    checks = "device claims"

    def concerns(self, pod: AdmittedPod) -> bool:
        return bool(pod.spec.resource_claims)

    def goes_unchecked(self, room: FreeRoom, pod: AdmittedPod) -> bool:
        return not (room.source.knows_nodes and room.facts.get(LISTED + "devices"))

    def needs(self, facts: ParsedFacts, pod: AdmittedPod) -> Needs | Limit:
        for named in pod.spec.resource_claims:
            if not (named.resource_claim_name or named.resource_claim_template_name):
                return Limit(KIND, named.name, f"{named.name} names no ResourceClaim or template")
        if not facts.get(LISTED + "devices"):
            return Needs(notes=(_UNLISTED,))
        size: Amounts = {}
        charges: Amounts = {}
        notes, rivals, taken = [], set[str](), set[str]()
        for key in _keys(pod):
            claim, (kind, name) = known(facts, DeviceNeeds, key), _named(key)
            if claim is None:
                return Limit(KIND, name, f"the member has no {kind} named {name}")
            if claim.refusal:
                return Limit(KIND, name, f"{kind} {name} cannot be met: {claim.refusal}")
            if claim.unchecked:
                notes.append(f"for {kind} {name}, {claim.unchecked} are not counted")
            if claim.free is None:
                add_to(size, claim.size)
                add_to(charges, claim.charges)
            rivals.update(claim.rivals)
            taken.update(claim.size)
        if rivals & taken:
            notes.append("its claims can take the same devices, and are counted apart")
        return Needs(size, charges, tuple(notes), (KIND,) if rivals else ())

    def bound(self, fit: NodeFit) -> None:
        for key, claim in _claims(fit.room.facts, fit.pod):
            name = _named(key)[1]
            if claim.rivals:
                reason = "devices that it could use are held for a claim of another form"
                fit.cap(np.where(_held(fit, claim.rivals), 0, MAX_COUNT), Limit(KIND, name, reason))
            if claim.free is None:
                _share_with_extended_resources(fit, name, claim)
            if claim.nodes:
                reason = f"the devices of claim {name} cannot be reached"
                fit.close(~fit.nodes.matching(claim.nodes), Limit(KIND, name, reason))
            if claim.free is not None:
                limit_users(fit, key, Limit(KIND, name, f"claim {name} can serve no more pods"))
                if claim.size:
                    _allocate_once(fit, key, claim)

    def takes(self, facts: ParsedFacts, pod: AdmittedPod, part: Part) -> Debits:
        debits: Debits = {}
        for key, claim in _claims(facts, pod):
            if claim.free is not None and part.pods:
                once = dict.fromkeys(part.spots if claim.size else (), claim.size)
                merge(debits, {key: {PODS: part.pods}, **once})
            for account, pods in part.spots.items() if claim.extended else ():
                free, times = facts.free(account), pods if claim.free is None else 1
                taken = {r: min(n * times, free.get(r, 0)) for r, n in claim.extended.items()}
                merge(debits, {account: {r: n for r, n in taken.items() if n > 0}})
        return debits

    def resource(self, name: str) -> tuple[str, str] | None:
        if name.startswith(claims.DEVICE_CLAIMS):
            return KIND, "set of devices that meets its claim"
        if not name.startswith(claims.DEVICES):
            return None
        device_class, _, selectors = name.removeprefix(claims.DEVICES).partition("#")
        return KIND, f"{'selected ' if selectors else ''}devices of class {device_class}"


def _keys(pod: AdmittedPod) -> Iterator[str]:
    shared = {c.resource_claim_name for c in pod.spec.resource_claims if c.resource_claim_name}
    yield from (DEVICE_CLAIM + join_key(pod.namespace, name) for name in sorted(shared))
    for claim in pod.spec.resource_claims:
        if claim.resource_claim_template_name:
            yield DEVICE_TEMPLATE + join_key(pod.namespace, claim.resource_claim_template_name)


def _claims(facts: ParsedFacts, pod: AdmittedPod) -> Iterator[tuple[str, DeviceNeeds]]:
    for key in _keys(pod) if facts.get(LISTED + "devices") else ():
        if claim := known(facts, DeviceNeeds, key):
            yield key, claim


def _named(key: str) -> tuple[str, str]:
    kind = "ResourceClaim" if key.startswith(DEVICE_CLAIM) else "ResourceClaimTemplate"
    return kind, key.rpartition("/")[2]


def _held(fit: NodeFit, resources: Iterable[str]) -> BoolArray:
    """The nodes where some of one of these is held."""
    rows = [fit.nodes.rows[name] for name in resources if name in fit.nodes.rows]
    lowered = fit.room.free[rows] < fit.room.source.free[rows]
    return np.asarray(lowered.any(axis=0) & (not fit.room.is_empty))


def _share_with_extended_resources(fit: NodeFit, name: str, claim: DeviceNeeds) -> None:
    """A pod that requests one is held on that resource alone, and takes the same devices."""
    room, rows = fit.room, fit.nodes.rows
    limit = Limit(KIND, name, "its devices are held for pods that request them as a resource")
    for resource, most in (pair for pair in claim.extended.items() if pair[0] in rows):
        row, own = rows[resource], next((r for r in claim.size if r in rows), PODS)
        held, own_held = (room.source.free[at] - room.free[at] for at in (row, rows[own]))
        if resource in claim.extended_rivals:
            left = np.where(held > own_held // claim.size.get(own, 1) * most, 0, MAX_COUNT)
        else:
            each = most + fit.pod.size.get(resource, 0)
            left = np.where(room.source.free[row] > 0, room.free[row] // each, MAX_COUNT)
        if (left < fit.caps).any():
            fit.cap(left, limit)


def _allocate_once(fit: NodeFit, key: str, claim: DeviceNeeds) -> None:
    """The first pod decides where the claim's devices are, and the others must follow it."""
    name = _named(key)[1]
    among = np.ones(len(fit.nodes), bool)
    if fit.room.account_free(key) != claim.free:
        among = _held(fit, claim.size)
        fit.cap(among * MAX_COUNT, Limit(KIND, name, f"claim {name} is held on another node"))
    take_once(fit, among, claim.size, Limit(KIND, name, f"claim {name} cannot be met"))
    reason = f"its pods must share the node of claim {name}, and the one with least room is assumed"
    fit.keep_together(np.arange(len(among)), Limit(KIND, name, reason))
