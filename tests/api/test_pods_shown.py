import pytest

from moorage.api.base import MAX_COUNT
from moorage.api.binding import Binding
from moorage.api.kinds.pods_shown import pods_shown, what_is_read

ALL = MAX_COUNT
SEEN = {"generation": 2, "observedGeneration": 2, "resourceTemplateGeneration": 5}


def pods(replicas, updated, ready):
    return {"replicas": replicas, "updatedReplicas": updated, "readyReplicas": ready}


def condition(name, status="True"):
    return {"conditions": [{"type": name, "status": status, "message": "secret"}]}


def shown(kind, status, health="Healthy"):
    resource = {"apiVersion": "v1", "kind": kind, "name": "web"}
    report = {"clusterName": "a", "health": health, "status": status}
    binding = {"kind": "ResourceBinding", "metadata": {"name": "web"}}
    binding |= {"spec": {"resource": resource}, "status": {"aggregatedStatus": [report]}}
    return tuple(pods_shown(Binding.parse(binding), workload_generation=5)["a"])


@pytest.mark.parametrize(
    ("kind", "status", "created", "bound"),
    [
        ("Deployment", SEEN | pods(4, 4, 1), 4, 1),
        ("Deployment", SEEN, 0, 0),
        ("Deployment", SEEN | pods(5, 2, 4), 2, 1),
        ("Deployment", SEEN | pods(4, 4, 4) | {"generation": 3}, 0, 0),
        ("Deployment", SEEN | pods(4, 4, 4) | {"resourceTemplateGeneration": 4}, 0, 0),
        ("StatefulSet", {"generation": 2} | pods(3, 3, 2), 3, 2),
        ("ReplicaSet", SEEN | {"replicas": 3, "availableReplicas": 2}, 3, 2),
        ("Job", {}, 0, 0),
        ("Job", {"active": 3, "succeeded": 1}, 4, 1),
        ("Job", {"active": 3} | condition("Complete", "False"), 3, 0),
        ("Job", {"failed": 7} | condition("Failed"), ALL, ALL),
        ("Job", {"pending": 1, "running": 2}, 3, 2),
        ("PyTorchJob", {"replicaStatuses": {"Master": {"active": 1}, "Worker": {}}}, 1, 1),
        ("Pod", {"phase": "Pending"}, 1, 0),
        ("Pod", {"phase": "Pending"} | condition("PodScheduled"), 1, 1),
        ("Pod", {"phase": "Running"}, 1, 1),
        ("Deployment", {"replicas": "4", "readyReplicas": True, "conditions": 3}, 0, 0),
    ],
)
def test_a_status_shows_the_pods_that_it_counts_whatever_its_health(kind, status, created, bound):
    assert shown(kind, status) == shown(kind, what_is_read(status)) == (created, bound, True)
    assert "secret" not in str(what_is_read(status))


def test_a_status_without_counts_has_only_its_health_to_go_by():
    assert shown("RayCluster", {"state": "ready"}) == (ALL, ALL, False)
    assert shown("RayCluster", {}, "Unhealthy") == (0, 0, True)
