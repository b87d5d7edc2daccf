"""The nodes that a member's autoscaler could add.

A pool's nodes are numbered up to its `max`, and those that exist have the lowest numbers. Holds
go on the lowest number that is left. So when a node appears, the account with its holds goes, and
they move to the real node as they would from any node that has gone.
"""

from collections.abc import Iterator

from moorage.api.base import Json
from moorage.api.quantity import Amounts, is_extended
from moorage.estimate.facts import LEFT_OUT, LOAD, OVERDUE, POOL, POOLS, add_to, encode, less
from moorage.estimate.member.nodes import Nodes, Profile
from moorage.estimate.member.parsed_facts import ParsedFacts

# What the kubelet would label any node with. `None` is the node's own name.
_KUBELETS_LABELS = {"kubernetes.io/hostname": None, "kubernetes.io/os": "linux"}
_NODES_SAMPLED = 3


def with_future_nodes(facts: ParsedFacts) -> Nodes | None:
    """The member's nodes, followed by those that its pools may add. `None` if it has no pools."""
    if not facts.of_kind(POOLS):
        return None
    memo = facts.memo((POOLS, LEFT_OUT, OVERDUE))
    if POOLS not in memo:
        left_out = facts.get(LEFT_OUT) or {}
        pools = (pool for pool in facts.get(POOLS) if pool["name"] not in left_out)
        memo[POOLS] = [(pool, _existing(facts, pool)) for pool in pools]
    shares = [_daemon_sets_share(facts, existing) for _, existing in memo[POOLS]]
    if memo.get("shares") != shares:
        future = {}
        for (pool, existing), share in zip(memo[POOLS], shares, strict=True):
            free = {r: n for r, n in less(pool["allocatable"], share).items() if n > 0}
            taints = tuple(map(tuple, pool["taints"]))
            profile = Profile(free, _KUBELETS_LABELS | pool["labels"], taints)
            numbers = range(len(existing), pool["max"])
            future.update({f"{POOL}{pool['name']}/{number}": profile for number in numbers})
        overdue = facts.get(OVERDUE) or ()
        awaited = {
            name: lacks
            for pool, existing in memo[POOLS]
            for name in existing
            if name not in overdue and (lacks := _unadvertised(facts, pool, name))
        }
        memo["shares"], memo["nodes"] = shares, facts.source().nodes.followed_by(future, awaited)
    nodes: Nodes = memo["nodes"]
    return nodes


def overdue_fact(facts: ParsedFacts, now: float) -> bytes | None:
    """A node is new for its pool's `provisionSeconds`, and so is one with no timestamp."""
    memo = facts.memo((POOLS,))
    if OVERDUE not in memo:
        memo[OVERDUE] = {
            name: created + pool["seconds"]
            for pool in facts.get(POOLS) or ()
            for name in _existing(facts, pool)
            if _unadvertised(facts, pool, name) and (created := facts.created(LOAD + name))
        }
    names = sorted(name for name, until in memo[OVERDUE].items() if until < now)
    return encode(names) if names else None


def _unadvertised(facts: ParsedFacts, pool: Json, node: str) -> Amounts:
    """A device plugin starts some minutes after its node."""
    has = facts.profiles[node].allocatable
    return {r: n for r, n in pool["allocatable"].items() if is_extended(r) and r not in has}


def pool_of(account: str) -> str:
    return account.split("/")[1]


def pool_notes(facts: ParsedFacts, used: list[str]) -> Iterator[str]:
    """On the pools that are left out, and on those that a count has `used`."""
    left_out = facts.get(LEFT_OUT) or {}
    for pool in facts.get(POOLS) or ():
        name = pool["name"]
        if name in left_out:
            yield f"node pool {name} is left out: it added no node within {pool['seconds']} s"
        elif name in used and not _existing(facts, pool):
            yield f"node pool {name} has no node yet, so its DaemonSets' share is not known"


def _existing(facts: ParsedFacts, pool: Json) -> list[str]:
    wanted = pool["labels"].items()
    return sorted(
        name
        for name, profile in facts.profiles.items()
        if all(profile.label(key, name) == value for key, value in wanted)
    )


def _daemon_sets_share(facts: ParsedFacts, nodes: list[str]) -> Amounts:
    """The most that DaemonSets take on one of a few of these nodes."""
    most: Amounts = {}
    for name in nodes[:_NODES_SAMPLED]:
        share: Amounts = {}
        for group, pods in facts.pods.on(LOAD + name):
            if any(owner.split("/")[1] == "DaemonSet" for owner in group.owners):
                add_to(share, group.size, pods)
        most |= {resource: n for resource, n in share.items() if n > most.get(resource, 0)}
    return most
