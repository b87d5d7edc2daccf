"""What events say of pods arriving in a member, in the terms of `arrivals.lua`."""

import zlib

import orjson

from moorage.api.base import Json
from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.kinds.pods_shown import pods_shown
from moorage.api.quantity import amounts
from moorage.api.workload import Workload
from moorage.estimate.member.cluster_facts import settings_facts
from moorage.estimate.member.summary import summary_fact


def status_of(binding: Binding, workload: Workload | None) -> Json | None:
    """What each cluster reports of the workload. `None` if the event leaves the status out."""
    if "status" not in binding.model_fields_set:
        return None
    shown = pods_shown(binding, workload.metadata.generation if workload else 0)
    status: Json = {}
    for entry in binding.status.aggregated_status:
        pods = shown[entry.cluster_name]
        counts = [pods.created, pods.bound]
        said = orjson.dumps([entry.health, entry.status, counts], option=orjson.OPT_SORT_KEYS)
        status[entry.cluster_name] = {
            "digest": zlib.crc32(said),
            "healthy": entry.health == "Healthy",
            "pods": counts,
            "counted": pods.counted,
        }
    return status


def summary_of(cluster: Cluster) -> Json:
    fact = summary_fact(cluster)
    settings = {key: text.decode() for key, text in settings_facts(cluster).items() if text}
    if not (fact and cluster.status and (figures := cluster.status.resource_summary)):
        return {"settings": settings}
    summary: Json = {"text": fact.decode(), "settings": settings}
    if cluster.ready is not None:
        summary["ready"] = cluster.ready
    if figures.allocatable_modelings:
        unbound = orjson.dumps(amounts(figures.allocating), option=orjson.OPT_SORT_KEYS)
        summary["unbound"] = unbound.decode()
    return summary
