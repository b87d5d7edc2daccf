from collections import defaultdict

import pytest

from moorage.api.binding import ReplicaRequirements
from moorage.api.member import ResourceQuota
from moorage.estimate.pods.admission import Policies, admit
from moorage.estimate.pods.quota_usage import (
    assumption,
    charge,
    hard,
    quota_room,
    refusal,
    reported_use,
    resident_usage,
    usage_of,
)
from moorage.estimate.pods.shape import Shape
from tests.support.pods import container, resident, shape

MI = 2**20
CPU = {"cpu": "1"}


def quota(*keys, status=None, **spec):
    spec = {"hard": dict.fromkeys(keys, "100"), **spec}
    return ResourceQuota.parse({"metadata": {"name": "team"}, "spec": spec, "status": status})


def admitted(*containers, **spec):
    return admit(shape(*containers, **spec), Policies())


def bare(**requests):
    requirements = ReplicaRequirements(resource_request=requests)
    return admit(Shape.from_requirements("shop", requirements), Policies())


def in_scope(pod, **spec):
    return bool(charge(usage_of(pod), quota("pods", **spec)))


def selector(scope, operator, *values):
    return {"matchExpressions": [{"scopeName": scope, "operator": operator, "values": values}]}


def test_a_pod_is_charged_under_every_key_that_kubernetes_charges_and_no_other():
    fixed = {"hugepages-2Mi": "4Mi", "nvidia.com/gpu": "2"}
    requests = {"cpu": "1", "memory": "1Mi", "ephemeral-storage": "3Mi"}
    limits = {"cpu": "2", "memory": "2Mi", "ephemeral-storage": "6Mi", **fixed}
    keys = [prefix + name for prefix in ("", "requests.", "limits.") for name in limits]
    others = ["pods", "count/pods", "hugepages-1Gi", "services", "requests.storage"]
    assert charge(usage_of(admitted(container(requests, limits))), quota(*keys, *others)) == {
        **dict.fromkeys(["pods", "count/pods"], 1),
        **dict.fromkeys(["cpu", "requests.cpu"], 1000),
        **dict.fromkeys(["memory", "requests.memory"], MI),
        **dict.fromkeys(["ephemeral-storage", "requests.ephemeral-storage"], 3 * MI),
        **dict.fromkeys(["hugepages-2Mi", "requests.hugepages-2Mi"], 4 * MI),
        "requests.nvidia.com/gpu": 2,
        "limits.cpu": 2000,
        "limits.memory": 2 * MI,
        "limits.ephemeral-storage": 6 * MI,
    }


def test_a_resident_pod_is_charged_as_it_was_when_admitted():
    main = container(CPU, {"memory": "1Gi"})
    assert {resident_usage(resident(main))} == {usage_of(admitted(main))}


def test_a_finished_pod_counts_only_as_an_object():
    usage = resident_usage(resident(container(CPU), status={"phase": "Succeeded"}))
    assert charge(usage, quota("pods", "count/pods", "cpu")) == {"count/pods": 1}


@pytest.mark.parametrize(
    ("pod", "best_effort"),
    [
        (admitted(), True),
        (admitted(container({"cpu": "0", "ephemeral-storage": "1Gi"})), True),
        (admitted(overhead=CPU), True),
        (admitted(container(limits={"memory": "1Gi"})), False),
        (admitted(initContainers=[container(CPU)]), False),
        (admitted(resources={"requests": CPU}), False),
    ],
)
def test_a_pod_is_best_effort_unless_it_states_cpu_or_memory(pod, best_effort):
    assert in_scope(pod, scopes=["BestEffort"]) is best_effort
    assert in_scope(pod, scopeSelector=selector("NotBestEffort", "Exists")) is not best_effort


def test_a_deadline_makes_a_pod_terminating_and_every_scope_must_match():
    job = admitted(container(CPU), activeDeadlineSeconds=60)
    assert in_scope(job, scopes=["Terminating", "NotBestEffort"])
    assert not in_scope(job, scopes=["NotTerminating"])
    assert not in_scope(job, scopes=["Terminating"], scopeSelector=selector("BestEffort", "Exists"))


@pytest.mark.parametrize(
    ("rule", "classes"),
    [
        (("In", "high"), ["high"]),
        (("NotIn", "high"), ["low", ""]),
        (("Exists",), ["high", "low"]),
        (("DoesNotExist",), [""]),
    ],
)
def test_the_priority_class_scope_takes_every_operator(rule, classes):
    scope = selector("PriorityClass", *rule)
    pods = {name: admitted(priorityClassName=name) for name in ("high", "low", "")}
    assert [name for name, pod in pods.items() if in_scope(pod, scopeSelector=scope)] == classes


@pytest.mark.parametrize(
    ("reach", "crosses"),
    [({}, False), ({"namespaces": ["shop"]}, True), ({"namespaceSelector": {}}, True)],
)
def test_any_term_that_names_namespaces_is_cross_namespace_affinity(reach, crosses):
    term = {"topologyKey": "zone", **reach}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": term}]}
    for affinity in ({"podAffinity": required}, {"podAntiAffinity": preferred}):
        pod = admitted(affinity=affinity)
        assert in_scope(pod, scopes=["CrossNamespacePodAffinity"]) is crosses


def test_a_quota_on_cpu_or_memory_demands_it_of_every_container():
    pod = admitted(container(CPU, CPU), initContainers=[container(CPU, name="setup")])
    assert refusal(pod, quota("cpu", "requests.ephemeral-storage", "pods")) is None
    assert "setup must specify limits.cpu" in refusal(pod, quota("limits.cpu")).message
    assert "main must specify memory" in refusal(pod, quota("memory")).message


def test_nothing_is_demanded_out_of_scope_of_a_bare_shape_or_beside_pod_level_resources():
    assert refusal(admitted(), quota("memory", scopes=["Terminating"])) is None
    assert refusal(bare(cpu="1"), quota("memory")) is None
    assert refusal(admitted(resources={"requests": CPU}), quota("limits.memory")) is None


def test_a_bare_shape_is_charged_its_requests_as_limits_with_a_note():
    assert charge(usage_of(bare(cpu="2")), quota("limits.cpu")) == {"limits.cpu": 2000}
    assert "equal requests" in assumption(bare(cpu="2"), quota("limits.cpu"))
    assert assumption(bare(cpu="2"), quota("requests.cpu")) is None
    assert assumption(admitted(container(CPU, CPU)), quota("limits.cpu")) is None


def test_while_a_quota_is_changing_the_lower_bound_holds():
    status = {"hard": {"cpu": "4", "pods": "9", "count/pods": "7"}, "used": {"cpu": "1500m"}}
    changing = quota(hard={"cpu": "8", "pods": "3", "memory": "1Mi"}, status=status)
    assert hard(changing) == {"cpu": 4000, "pods": 3, "count/pods": 7, "memory": MI}
    assert reported_use(changing) == {"cpu": 1500}


def test_the_tightest_key_gives_the_room_and_the_message():
    bounds, free = {"cpu": 10_000, "pods": 10}, {"cpu": 2500, "pods": 9}
    count, limit = quota_room("team", bounds, free, {"cpu": 1000, "pods": 1})
    assert (count, limit.kind, limit.name) == (2, "ResourceQuota", "team")
    assert limit.message == "quota team has 2500m of 10 cpu free, and each takes 1"


def test_an_overdrawn_key_stops_only_what_is_charged_to_it():
    bounds, free = defaultdict(int), {"cpu": -500, "pods": 4}
    assert quota_room("team", bounds, free, {"cpu": 1, "pods": 1})[0] == 0
    assert quota_room("team", bounds, free, {"cpu": 0, "pods": 1})[0] == 4
    assert quota_room("team", bounds, free, {}) is None
