"""An event as `store_events.lua` takes it. Its `pieces` are texts that the script stores unread."""

import hashlib

import orjson

from moorage.api.base import Json
from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.events import Event, Reference
from moorage.api.kinds.table import has_finished
from moorage.api.member_settings import NODE_POOLS
from moorage.api.meta import ObjectMeta
from moorage.api.policies.budget import BUDGET_KIND, Budget
from moorage.api.policies.override import OVERRIDE_KINDS, OverridePolicy
from moorage.api.workload import Workload
from moorage.place.queue.order import age_of, arrival_of
from moorage.store.bindings.budgets import budget_instruction
from moorage.store.bindings.records import split
from moorage.store.members.arrivals import status_of, summary_of


def instruction(event: Event, event_id: str) -> Json:
    subject = event.object
    if isinstance(subject, Binding):
        return _put_binding(subject, event.workload, event_id)
    if isinstance(subject, Cluster):
        return _put_cluster(subject)
    if isinstance(subject, Budget):
        return budget_instruction(subject.key, subject)
    if isinstance(subject, OverridePolicy):
        return _put_override(subject)
    return _delete(subject) | ({"action": "finish"} if event.finished else {})


def _identity(metadata: ObjectMeta) -> Json:
    known = {"uid": metadata.uid, "generation": metadata.generation}
    return {name: str(value) for name, value in known.items() if value not in (None, "")}


def _put_binding(binding: Binding, workload: Workload | None, event_id: str) -> Json:
    data, key = binding.to_dict(), binding.key
    pieces = split(data)
    pieces["object"] = orjson.dumps(data)
    pieces["workload"] = orjson.dumps(workload.to_dict()) if workload else b""
    action = {
        "action": "binding",
        "key": key,
        "rank": age_of(binding, arrival_of(event_id)) + key,
        "created": binding.metadata.creation_timestamp is not None,
        "score": str(-binding.priority),
        "groups": list(binding.groups.values()),
        "asks": _asks(data, pieces),
        "pieces": pieces,
        **_identity(binding.metadata),
    }
    if "clusters" in pieces:
        action["targets"] = sorted(binding.targets)
    if (shown := status_of(binding, workload)) is not None:
        action["shown"] = shown
    if tasks := binding.spec.graceful_eviction_tasks:
        action["evicted"] = [task.from_cluster for task in tasks]
    if binding.is_finished or (workload and workload.finished):
        action["finished"] = True
    elif ended := _ended_in(binding):
        action["ended_in"] = ended
    return action


def _ended_in(binding: Binding) -> list[str]:
    resource = binding.spec.resource
    return [
        report.cluster_name
        for report in binding.status.aggregated_status
        if has_finished(resource.api_version, resource.kind, report.status)
    ]


def _asks(data: Json, pieces: dict[str, bytes]) -> str:
    """A digest of what a decision reads. An event that leaves it alone does not void a wave."""
    metadata = data["metadata"]
    text = orjson.dumps(
        [data["spec"], metadata.get("annotations"), "deletionTimestamp" in metadata]
    )
    parts = (text, pieces["workload"], pieces.get("clusters", b""), pieces.get("applied", b""))
    return hashlib.blake2b(b"\n".join(parts), digest_size=8).hexdigest()


def _put_cluster(cluster: Cluster) -> Json:
    # Only what filters read is kept, so that a heartbeat does not count as a changed cluster.
    kept = cluster.model_dump(
        mode="json",
        exclude_unset=True,
        include={
            "api_version": True,
            "kind": True,
            "metadata": {"name", "labels", "deletion_timestamp"},
            "spec": {"provider", "region", "zone", "zones", "taints"},
            "status": {"api_enablements"},
        },
    )
    if pools := cluster.metadata.annotations.get(NODE_POOLS):
        kept["metadata"]["annotations"] = {NODE_POOLS: pools}
    pieces = {"object": orjson.dumps(kept, option=orjson.OPT_SORT_KEYS)}
    leaving = cluster.metadata.deletion_timestamp is not None
    return {
        "action": "cluster",
        "name": cluster.name,
        "leaving": leaving,
        "summary": summary_of(cluster),
        "pieces": pieces,
    }


def _put_override(policy: OverridePolicy) -> Json:
    text = orjson.dumps(policy.to_dict(), option=orjson.OPT_SORT_KEYS)
    pieces = {"object": text} if policy.changes_pods else {}
    return {"action": "override", "name": policy.key, "pieces": pieces}


def _delete(subject: Reference) -> Json:
    if subject.kind == "Cluster":
        return {"action": "delete_cluster", "name": subject.key}
    if subject.kind == BUDGET_KIND:
        return budget_instruction(subject.key, None)
    if subject.kind in OVERRIDE_KINDS:
        return {"action": "override", "name": subject.key}
    return {
        "action": "delete",
        "key": subject.key,
        "pieces": {"object": orjson.dumps(subject.as_binding())},
        **_identity(subject.metadata),
    }
