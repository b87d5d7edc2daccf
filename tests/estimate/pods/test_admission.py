import pytest

from moorage.api.binding import ReplicaRequirements
from moorage.api.member import LimitRange, PriorityClass, RuntimeClass
from moorage.estimate.pods.admission import Admitted, Policies, admit
from moorage.estimate.pods.shape import Shape
from moorage.estimate.pods.size import pod_limits
from tests.support.pods import container, shape
from tests.support.rooms import Live

GI = 2**30


def cpu(cores):
    return {"cpu": str(cores)}


def bare(**requests):
    return Shape.from_requirements("shop", ReplicaRequirements(resource_request=requests))


def policies(prefix, *objects):
    return Policies(tuple((prefix + o.metadata.name, o.model_dump_json()) for o in objects))


def ranges(*items):
    made = [
        LimitRange.parse(
            {"metadata": {"name": f"r{n}"}, "spec": {"limits": [{"type": "Container", **item}]}}
        )
        for n, item in enumerate(items)
    ]
    return policies("limitrange/", *made)


def member_with(default_cpu, namespace="shop"):
    limits = [{"type": "Container", "default": cpu(default_cpu)}]
    metadata = {"name": "defaults", "namespace": namespace}
    return Live(LimitRange.parse({"metadata": metadata, "spec": {"limits": limits}})).facts


def priorities(**classes):
    made = [PriorityClass.parse({"metadata": {"name": n}, **f}) for n, f in classes.items()]
    return policies("priorityclass/", *made)


def sandbox(**fields):
    runtime = RuntimeClass.parse({"metadata": {"name": "sandbox"}, **fields})
    return policies("runtimeclass/", runtime)


def test_limit_range_defaults_fill_every_container_that_lacks_them():
    policies = ranges({"defaultRequest": {"cpu": "1", "memory": "1Gi"}, "default": cpu(4)})
    pod = admit(shape(container(cpu(2)), container()), policies)
    assert pod.requests == {"cpu": 3000, "memory": 2 * GI}
    assert pod_limits(pod.spec) == {"cpu": 8000}


def test_a_containers_own_limit_comes_before_the_default_request():
    pod = admit(shape(container(limits=cpu(3))), ranges({"defaultRequest": cpu(1)}))
    assert pod.requests == {"cpu": 3000}


def test_a_pod_level_limit_comes_before_the_default_request():
    pod = admit(shape(resources={"limits": cpu(3)}), ranges({"defaultRequest": cpu(1)}))
    assert pod.requests == {"cpu": 3000}


@pytest.mark.parametrize("bound", ["min", "max", "default"])
def test_a_lone_bound_is_also_the_default_request(bound):
    assert admit(shape(), ranges({bound: cpu(2)})).requests == {"cpu": 2000}


def test_limit_ranges_of_other_namespaces_and_of_volumes_play_no_part():
    assert member_with(2, "other").admit(shape().key).admitted.requests == {}
    assert member_with(2).admit(shape().key).admitted.requests == {"cpu": 2000}
    claims = ranges({"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}})
    assert admit(shape(), claims).requests == {}


def test_of_defaults_that_disagree_the_largest_is_assumed_and_noted():
    pod = admit(shape(), ranges({"default": cpu(1)}, {"default": cpu(2)}))
    assert pod.requests == {"cpu": 2000}
    assert "different defaults" in pod.notes[0]
    assert admit(shape(), ranges({"default": cpu(1)}, {"default": cpu("1000m")})).notes == ()


ONE = container(cpu(1), cpu(2))
REFUSED = {
    "below the Container minimum of 1500m": (shape(ONE), {"min": cpu("1500m")}),
    "above the Container maximum of 1": (shape(ONE), {"max": cpu(1)}),
    "container init is 9 cpu": (
        shape(ONE, initContainers=[container(limits=cpu(9), name="init")]),
        {"max": cpu(2)},
    ),
    "2 times its request, above the ratio of 1.5": (
        shape(ONE),
        {"maxLimitRequestRatio": cpu("1500m")},
    ),
    "that the ratio needs": (shape(container(cpu(1))), {"maxLimitRequestRatio": cpu(2)}),
    "is 4 cpu, above the Pod maximum of 3": (shape(ONE, ONE), {"type": "Pod", "max": cpu(3)}),
    "is 2 cpu, below the Pod minimum of 3": (shape(ONE, ONE), {"type": "Pod", "min": cpu(3)}),
    "no cpu limit": (shape(container(cpu(1))), {"type": "Pod", "max": cpu(3)}),
    "no cpu request": (shape(), {"type": "Pod", "min": cpu(1)}),
    "is 2 cpu, above its limit of 1": (shape(container(cpu(2))), {"default": cpu(1)}),
    "request is 2 cpu, above the pod's of 1": (
        shape(resources={"requests": cpu(1)}),
        {"defaultRequest": cpu(2)},
    ),
    "is 3 cpu, above the pod's of 2": (
        shape(container(cpu(1)), resources={"limits": cpu(2)}),
        {"default": cpu(3)},
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_limit_range_refuses_and_says_why(words):
    pod, item = REFUSED[words]
    refusal = admit(pod, ranges(item))
    assert (refusal.kind, refusal.name) == ("LimitRange", "r0")
    assert words in refusal.message


def test_a_pod_exactly_on_every_bound_is_admitted():
    bounds = {"min": cpu(1), "max": cpu(2), "maxLimitRequestRatio": cpu(2)}
    assert admit(shape(ONE), ranges(bounds, {"type": "Pod", **bounds})).requests == {"cpu": 1000}


def test_a_bare_shape_has_limits_equal_to_its_requests_and_defaults_for_the_rest():
    pod = admit(bare(cpu="2"), ranges({"default": {"cpu": "1", "memory": "1Gi"}}))
    assert pod.requests == pod_limits(pod.spec) == {"cpu": 2000, "memory": GI}
    assert "limits are taken to equal requests" in pod.notes[0]
    assert admit(bare(cpu="2"), Policies()).notes == ()


@pytest.mark.parametrize(
    "item",
    [
        {"max": cpu(1)},
        {"maxLimitRequestRatio": {"memory": "2"}},
        {"type": "Pod", "max": {"memory": "1Gi"}},
    ],
)
def test_a_bare_shape_is_not_refused_for_what_its_containers_might_be(item):
    assert isinstance(admit(bare(cpu="2"), ranges(item)), Admitted)


@pytest.mark.parametrize(
    "item", [{"min": cpu(3)}, {"type": "Pod", "min": cpu(3)}, {"type": "Pod", "max": cpu(1)}]
)
def test_a_bare_shape_is_refused_if_no_containers_could_meet_the_bound(item):
    assert admit(bare(cpu="2"), ranges(item)).kind == "LimitRange"


def test_no_class_name_means_the_members_lowest_default_class():
    policies = priorities(
        low={"value": 1},
        usual={"value": 5, "globalDefault": True},
        high={"value": 9, "globalDefault": True},
    )
    assert admit(shape(), policies).spec.priority_class_name == "usual"
    assert admit(shape(priorityClassName="low"), policies).spec.priority_class_name == "low"
    assert admit(shape(), priorities(low={})).spec.priority_class_name == ""


def test_a_missing_class_refuses_the_pod():
    refusal = admit(shape(priorityClassName="high"), priorities(low={}))
    assert (refusal.kind, refusal.name) == ("PriorityClass", "high")
    refusal = admit(shape(runtimeClassName="vm"), sandbox())
    assert (refusal.kind, refusal.name) == ("RuntimeClass", "vm")


def test_classes_of_an_absent_kind_go_unchecked():
    pod = admit(shape(priorityClassName="high", runtimeClassName="vm"), Policies())
    assert pod.spec.priority_class_name == "high"
    assert "vm is not checked" in pod.notes[0]


def test_a_member_listed_in_full_with_no_runtime_class_refuses_any():
    assert (
        admit(shape(runtimeClassName="vm"), Policies((("complete", b"true"),))).kind
        == "RuntimeClass"
    )


def test_a_runtime_class_adds_its_overhead_selector_and_tolerations():
    policies = sandbox(
        overhead={"podFixed": cpu("250m")},
        scheduling={"nodeSelector": {"pool": "safe"}, "tolerations": [{"key": "safe"}]},
    )
    asked = shape(
        ONE, runtimeClassName="sandbox", nodeSelector={"zone": "a"}, tolerations=[{"key": "own"}]
    )
    pod = admit(asked, policies)
    assert pod.requests == {"cpu": 1250}
    assert pod.spec.node_selector == {"zone": "a", "pool": "safe"}
    assert [toleration.key for toleration in pod.spec.tolerations] == ["own", "safe"]
    assert asked.spec.node_selector == {"zone": "a"}


@pytest.mark.parametrize("conflict", [{"nodeSelector": {"pool": "fast"}}, {"overhead": cpu(1)}])
def test_a_pod_that_contradicts_its_runtime_class_is_refused(conflict):
    policies = sandbox(scheduling={"nodeSelector": {"pool": "safe"}})
    assert admit(shape(runtimeClassName="sandbox", **conflict), policies).kind == "RuntimeClass"


@pytest.mark.parametrize(("host_network", "host_port"), [(True, 80), (False, 0)])
def test_on_the_host_network_a_container_port_is_a_host_port(host_network, host_port):
    pod = admit(
        shape(container(ports=[{"containerPort": 80}]), hostNetwork=host_network), Policies()
    )
    assert pod.spec.containers[0].ports[0].host_port == host_port


def test_members_share_an_answer_only_while_their_policies_are_equal():
    one, same, other = (member_with(n).admit(shape().key).admitted for n in (1, 1, 2))
    assert one is same
    assert other.requests == {"cpu": 2000}
