"""Volume claims: attach slots, where a volume can be had, and what quotas charge for it.

Each pod has claims of its own, from templates, and may name claims that all the pods share.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.api.claims import VolumeClaimSpec, VolumeClaimTemplate
from moorage.api.meta import join_key
from moorage.api.quantity import PODS, Amounts, format_amount
from moorage.estimate.facts import LOAD, Debits, add_to, merge
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Part
from moorage.estimate.member.node_pools import with_future_nodes
from moorage.estimate.member.nodes import BoolArray, IntArray, Nodes
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.pods import claims
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.pods.claims import ATTACH, KnownClaim, KnownClass, Pool
from moorage.estimate.rules.domains import DomainRule, sum_by
from moorage.estimate.rules.rule import Needs, NodeFit, Rule
from moorage.estimate.rules.sharing import known, limit_users, take_once

KIND = "Volumes"

_UNLISTED = "the member's storage is not known, so its volumes go unchecked"
_READS = (
    claims.LISTED,
    claims.STORAGE_CLASS,
    claims.VOLUME_POOL,
    claims.VOLUME_CLAIM,
    claims.RETAINED,
    "defaultclass/",
)


@dataclass(frozen=True, slots=True)
class _New:
    """A volume that is yet to be found or made."""

    spec: VolumeClaimSpec
    of: KnownClass
    taken: Amounts
    """From its node if its class is local, and else from one of the class's pools."""


@dataclass(slots=True)
class _Volumes:
    """One pod's, in one member."""

    own: list[_New] = field(default_factory=list)
    shared: list[tuple[str, KnownClaim, _New | None]] = field(default_factory=list)
    """Each claim's account, the claim, and its volume if it has none yet."""
    charges: Amounts = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Volumes(Rule):
    reads = _READS
    checks = "volumes"

    def concerns(self, pod: AdmittedPod) -> bool:
        return any(v.ephemeral or v.persistent_volume_claim for v in pod.spec.volumes)

    def goes_unchecked(self, room: FreeRoom, pod: AdmittedPod) -> bool:
        return not (room.source.knows_nodes and room.facts.get(claims.LISTED + "volumes"))

    def needs(self, facts: ParsedFacts, pod: AdmittedPod) -> Needs | Limit:
        if isinstance(volumes := _volumes(facts, pod), Limit):
            return volumes
        size: Amounts = {}
        for new in volumes.own:
            add_to(size, _slot(new.of.limited_by) | (new.taken if new.of.supply.local else {}))
        return Needs(size, volumes.charges, tuple(volumes.notes))

    def bound(self, fit: NodeFit) -> None:
        if isinstance(volumes := _volumes(fit.room.facts, fit.pod), Limit):
            return
        for new in volumes.own:
            _keep_to_topology(fit, new)
        for of, taken, largest in _from_pools(volumes):
            _draw(fit, of, taken, largest)
        for account, claim, unmade in volumes.shared:
            _reach(fit, account, claim, unmade)
        for among, once in _once(fit.nodes, volumes):
            reason = "there is no room to attach the volumes that its pods share"
            take_once(fit, among, once, Limit(KIND, min(once), reason))
        for account, _, unmade in volumes.shared:
            if unmade:
                _follow_the_first(fit, account.rpartition("/")[2], unmade.of)

    def takes(self, facts: ParsedFacts, pod: AdmittedPod, part: Part) -> Debits:
        if isinstance(volumes := _volumes(facts, pod), Limit):
            return {}
        nodes = with_future_nodes(facts) or facts.source().nodes
        spots = {nodes.columns[a]: pods for a, pods in part.spots.items() if a in nodes.columns}
        debits = {key: {PODS: part.pods} for key, c, _ in volumes.shared if c.free and part.pods}
        for among, once in _once(nodes, volumes):
            merge(debits, {nodes.accounts[column]: once for column in spots if among[column]})
        for of, taken, largest in _from_pools(volumes):
            pools = _pool_of_each_node(facts, nodes, of, largest)
            for column, pods in spots.items():
                if pools[column] < len(of.pools):
                    merge(debits, {of.pools[pools[column]]: taken}, pods)
        return debits

    def resource(self, name: str) -> tuple[str, str] | None:
        prefix, _, rest = name.partition(":")
        if f"{prefix}:" == claims.VOLUMES:
            least = format_amount("storage", int(rest.rpartition("=")[2]))
            return KIND, f"free volumes of class {rest.partition('#')[0]!r} with {least} or more"
        phrases = {ATTACH: f"attach slots of {rest}", claims.STORAGE: f"of class {rest}"}
        return (KIND, phrase) if (phrase := phrases.get(f"{prefix}:")) else None


def _volumes(facts: ParsedFacts, pod: AdmittedPod) -> _Volumes | Limit:
    memo, key = facts.memo(_READS), (pod.namespace, pod.admitted)
    if key not in memo:
        volumes = _Volumes()
        own = (v.ephemeral.volume_claim_template for v in pod.spec.volumes if v.ephemeral)
        names = {c.claim_name for v in pod.spec.volumes if (c := v.persistent_volume_claim)}
        refusals = [_add_own(volumes, facts, pod.namespace, template) for template in own]
        refusals += [_add_shared(volumes, facts, pod.namespace, name) for name in sorted(names)]
        memo[key] = next(filter(None, refusals), volumes)
    found: _Volumes | Limit = memo[key]
    return found


def _add_own(
    volumes: _Volumes, facts: ParsedFacts, namespace: str, template: VolumeClaimTemplate
) -> Limit | None:
    name = claims.class_name(template.spec, facts.get(claims.DEFAULT_CLASS) or "")
    stem = template.metadata.name
    retained = facts.get(claims.RETAINED + join_key(namespace, stem)) if stem else None
    if not retained:
        add_to(volumes.charges, claims.volume_charges(template.spec, name))
    if not facts.get(claims.LISTED + "volumes"):
        volumes.notes.append(_UNLISTED)
        return None
    new = _new(volumes, facts, template.spec, name)
    if retained:
        volumes.notes.append(
            f"its pods may reuse {retained} claims named {stem}-N, so the supply of volumes, "
            "their places and quotas on them go unchecked"
        )
        volumes.own += [] if isinstance(new, Limit) else [replace(new, taken={})]
    elif isinstance(new, Limit):
        return new
    else:
        volumes.own.append(new)
    return None


def _add_shared(volumes: _Volumes, facts: ParsedFacts, namespace: str, name: str) -> Limit | None:
    account = claims.VOLUME_CLAIM + join_key(namespace, name)
    if not facts.get(claims.LISTED + "volumes"):
        volumes.notes.append(_UNLISTED)
        return None
    if (claim := known(facts, KnownClaim, account)) is None:
        # Karmada propagates a workload's claims only once the workload is placed.
        volumes.notes.append(f"claim {name} is not there, and is taken to come with the workload")
        return None
    if claim.leaving:
        return Limit(KIND, name, f"claim {name} is being deleted")
    if claim.lost:
        volumes.notes.append(f"the volume of claim {name} is not known, so it goes unchecked")
    if claim.spec.access_modes == ["ReadWriteOnce"]:
        volumes.notes.append(f"claim {name} is ReadWriteOnce: pods on a second node will not start")
    new = None
    if not claim.spec.volume_name:
        of = claims.class_name(claim.spec, facts.get(claims.DEFAULT_CLASS) or "")
        new = _new(volumes, facts, claim.spec, of)
    if isinstance(new, Limit):
        return new
    volumes.shared.append((account, claim, new))
    return None


def _new(volumes: _Volumes, facts: ParsedFacts, spec: VolumeClaimSpec, name: str) -> _New | Limit:
    if (of := known(facts, KnownClass, claims.STORAGE_CLASS + name)) is None:
        lacking = f"StorageClass named {name}" if name else "default StorageClass"
        return Limit("StorageClass", name, f"the member has no {lacking}")
    if (taken := of.supply.taken_by(spec)) is None:
        return Limit(KIND, name, f"no volume of class {name!r} has the size and modes that it asks")
    stock = of.supply.stock_for(spec)
    if spec.selector and not (stock and spec.selector.matches(stock.labels)):
        volumes.notes.append("the selector of its volume claim goes unchecked")
    if not of.waits and (of.topology_keys or of.supply.local or len(of.pools) > 1):
        volumes.notes.append(f"class {name!r} binds at once, perhaps where no node has room")
    return _New(spec, of, taken)


def _slot(driver: str) -> Amounts:
    return {ATTACH + driver: 1} if driver else {}


def _keep_to_topology(fit: NodeFit, new: _New) -> None:
    if new.of.nodes:
        name = new.of.supply.name
        reason = f"StorageClass {name} makes no volumes"
        fit.close(~fit.nodes.matching(new.of.nodes), Limit("StorageClass", name, reason))


def _reach(fit: NodeFit, account: str, claim: KnownClaim, unmade: _New | None) -> None:
    name = account.rpartition("/")[2]
    limit = Limit(KIND, name, f"the volume of claim {name} cannot be reached")
    if claim.nodes:
        fit.close(~fit.nodes.matching(claim.nodes), limit)
    if claim.free:
        limit_users(fit, account, Limit(KIND, name, f"only one pod may use claim {name}"))
    if unmade:
        _keep_to_topology(fit, unmade)
        if unmade.taken and not unmade.of.supply.local:
            pools = _pool_of_each_node(
                fit.room.facts, fit.nodes, unmade.of, claims.claimed_bytes(claim.spec)
            )
            fit.cap((_left(fit, unmade.of, unmade.taken) > 0)[pools] * MAX_COUNT, limit)


def _once(nodes: Nodes, volumes: _Volumes) -> Iterator[tuple[BoolArray, Amounts]]:
    """What the shared volumes take, for each set of nodes that have the same ones already."""
    mounted = {node for _, claim, _ in volumes.shared for node in claim.mounted_on}
    lacking: defaultdict[tuple[bool, ...], list[int]] = defaultdict(list)
    rest = np.ones(len(nodes), bool)
    for node in mounted:
        if (column := nodes.columns.get(LOAD + node)) is not None:
            lacking[tuple(node not in c.mounted_on for _, c, _ in volumes.shared)].append(column)
            rest[column] = False
    sets = {(True,) * len(volumes.shared): rest} | {
        lacks: np.isin(np.arange(len(nodes)), columns) for lacks, columns in lacking.items()
    }
    for lacks, among in sets.items():
        once: Amounts = {}
        for _, claim, unmade in compress(volumes.shared, lacks):
            add_to(once, _slot(claim.limited_by))
            add_to(once, unmade.taken if unmade and unmade.of.supply.local else {})
        if once:
            yield among, once


def _follow_the_first(fit: NodeFit, name: str, of: KnownClass) -> None:
    """The first pod decides where the volume is."""
    groups = np.arange(len(fit.nodes))
    if not of.supply.local:
        if not of.topology_keys:
            return
        codes = np.array([fit.nodes.label(key).codes for key in of.topology_keys])
        groups = np.unique(codes, axis=1, return_inverse=True)[1].reshape(-1)
    reason = f"its pods must reach claim {name}, and the place with least room is assumed"
    fit.keep_together(groups, Limit(KIND, name, reason))


def _from_pools(volumes: _Volumes) -> Iterator[tuple[KnownClass, Amounts, int]]:
    """Each class, what one pod takes from a pool of it, and its largest claim."""
    by_class = defaultdict(list)
    for new in volumes.own:
        if new.taken and not new.of.supply.local:
            by_class[new.of.supply.name].append(new)
    for alike in by_class.values():
        taken: Amounts = {}
        for new in alike:
            add_to(taken, new.taken)
        yield alike[0].of, taken, max(claims.claimed_bytes(new.spec) for new in alike)


def _pool_of_each_node(facts: ParsedFacts, nodes: Nodes, of: KnownClass, largest: int) -> IntArray:
    """By position in `of.pools`, and past its end for none. Of several, the largest."""
    memo, key = facts.memo(_READS), (nodes, of.supply.name, largest)
    if key not in memo:
        codes = memo[key] = np.full(len(nodes), len(of.pools))
        pools = [(p, i) for i, name in enumerate(of.pools) if (p := known(facts, Pool, name))]
        for pool, index in sorted(pools, key=lambda one: sum(one[0].free.values())):
            if pool.largest is None or pool.largest >= largest:
                codes[nodes.matching(pool.nodes) if pool.nodes else slice(None)] = index
    found: IntArray = memo[key]
    return found


def _left(fit: NodeFit, of: KnownClass, taken: Amounts) -> IntArray:
    """How often each pool can give this much. The last is that of the nodes with none."""
    frees = [*map(fit.room.account_free, of.pools), {}]
    times = [min(free.get(r, 0) // value for r, value in taken.items()) for free in frees]
    left: IntArray = np.array(times).clip(-MAX_COUNT, MAX_COUNT)
    # Where pods have used up a pool that is held for others, those will need the other pools.
    owed, left = -left[left < 0].sum(), left.clip(0)
    left -= (owed - (left.cumsum() - left)).clip(0, left)
    return left


def _draw(fit: NodeFit, of: KnownClass, taken: Amounts, largest: int) -> None:
    pools, left = _pool_of_each_node(fit.room.facts, fit.nodes, of, largest), _left(fit, of, taken)
    name = of.supply.name
    limit = Limit(
        KIND, name, f"class {name!r} has no more {'volumes' if of.supply.stocks else 'capacity'}"
    )
    fit.cap(left[pools], limit)
    # A pool that cannot run out would only make other rules' counts cautious.
    if (sum_by(pools, fit.caps, len(left)) > left).any():
        fit.domains.append(DomainRule(KIND, name, limit.message, pools, -left, 0, None))
