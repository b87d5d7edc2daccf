"""Whether what was timed was also right. It reads Redis itself, and uses none of the estimator."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import orjson

from benchmarks import production
from moorage import Binding
from moorage.api.base import Json
from moorage.api.quantity import amounts
from moorage.store.connection import Store

_HOLD, _NODE = b"hold/", "load/node-"


def check_targets(binding: Binding) -> None:
    """A success has all its replicas, in clusters that its placement admits."""
    spec, targets = binding.spec.to_dict(), binding.targets
    placement = spec["placement"]
    named = placement.get("clusterAffinity", {}).get("clusterNames")
    assert named is None or targets.keys() <= set(named), binding.key
    if "components" in spec:
        assert len(targets) == 1, binding.key
    elif placement["replicaScheduling"]["replicaSchedulingType"] == "Duplicated":
        assert targets == dict.fromkeys(named, spec["replicas"]), binding.key
    else:
        assert sum(targets.values()) == spec["replicas"], binding.key


def check_holds(
    store: Store, member: str, placed: Mapping[str, Binding], workloads: Mapping[str, Json]
) -> None:
    """Each replica placed here is held where its rules allow, and no account is overdrawn."""
    facts = store.redis.hgetall(store.key("facts", member))
    holds = {
        field.removeprefix(_HOLD).decode(): orjson.loads(text)["debits"]
        for field, text in facts.items()
        if field.startswith(_HOLD)
    }
    # A strategy that ignores room holds only what fits. Here those are the ones that name clusters.
    minding = {
        key for key, binding in placed.items() if not binding.spec.placement.cluster_affinity
    }
    assert minding <= holds.keys() <= placed.keys(), member
    held: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for key, debits in holds.items():
        on_nodes = {int(a.removeprefix(_NODE)): d for a, d in debits.items() if a.startswith(_NODE)}
        cpu = sum(debit["cpu"] for debit in on_nodes.values())
        wanted = _cpu(placed[key], member)
        assert cpu == wanted if key in minding else cpu <= wanted, f"{key} in {member}"
        if template := workloads.get(key, {}).get("spec", {}).get("template"):
            _check_rules(key, template["spec"], {n: d["pods"] for n, d in on_nodes.items()})
        quota = f"quota/{placed[key].namespace}/team"
        assert quota.encode() not in facts or debits[quota]["requests.cpu"] == cpu, key
        for account, debit in debits.items():
            held[account].update(debit)
    for account, debit in held.items():
        free = orjson.loads(facts[account.encode()])["free"]
        assert all(debit[resource] <= free[resource] for resource in debit), f"{member} {account}"


def _cpu(binding: Binding, member: str) -> int:
    spec = binding.spec
    parts = [(c.replicas, c.replica_requirements) for c in spec.components]
    parts = parts or [(binding.targets[member], spec.replica_requirements)]
    return sum(pods * amounts(needs.resource_request)["cpu"] for pods, needs in parts)


def _check_rules(key: str, pod: Json, pods_by_node: Mapping[int, int]) -> None:
    if pool := pod.get("nodeSelector", {}).get(production.POOL):
        assert {production.pool_of(node) for node in pods_by_node} == {pool}, key
    if "affinity" in pod:
        assert max(pods_by_node.values()) == 1, key
    if "topologySpreadConstraints" in pod:
        zones = Counter(dict.fromkeys(map(production.zone_of, range(3)), 0))
        for node, pods in pods_by_node.items():
            zones[production.zone_of(node)] += pods
        assert max(zones.values()) - min(zones.values()) <= 1, key
