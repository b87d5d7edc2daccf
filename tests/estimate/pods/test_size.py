import pytest

from moorage.api.quantity import MAX_AMOUNT
from moorage.estimate.pods.size import (
    is_finished,
    pod_limits,
    pod_requests,
    resident_limits,
    resident_requests,
)
from tests.support.pods import container, resident, shape, sidecar

GI = 2**30


def size(*containers, **spec):
    return pod_requests(shape(*containers, **spec).spec)


def cpu(cores):
    return {"cpu": str(cores)}


def test_containers_add_up_and_zeros_are_left_out():
    first = container({"cpu": "500m", "memory": "0", "nvidia.com/gpu": "1"})
    assert size(first, container(cpu(1))) == {"cpu": 1500, "nvidia.com/gpu": 1}


def test_a_limit_stands_for_an_absent_request_but_not_for_a_zero():
    limits = {"cpu": "2", "memory": "1Gi"}
    assert size(container({"cpu": "0"}, limits)) == {"memory": GI}


def test_an_init_container_counts_for_each_resource_of_which_it_takes_more():
    init = container({"cpu": "4", "memory": "1Gi"})
    main = container({"cpu": "1", "memory": "2Gi"})
    assert size(main, initContainers=[init]) == {"cpu": 4000, "memory": 2 * GI}


def test_a_sidecar_runs_beside_the_containers():
    assert size(container(cpu(1)), initContainers=[sidecar(cpu(2))]) == {"cpu": 3000}


def test_an_init_container_runs_beside_earlier_sidecars_only():
    main, init, side = container(cpu(1)), container(cpu(4)), sidecar(cpu(2))
    assert size(main, initContainers=[side, init]) == {"cpu": 6000}
    assert size(main, initContainers=[init, side]) == {"cpu": 4000}


def test_a_pod_level_request_replaces_that_resource_alone():
    main = container({"cpu": "1", "memory": "1Gi"})
    assert size(main, resources={"requests": cpu(3)}) == {"cpu": 3000, "memory": GI}


def test_a_pod_level_limit_is_the_request_only_where_no_container_asks():
    limits = {"cpu": "4", "memory": "2Gi"}
    assert size(container(cpu(1)), resources={"limits": limits}) == {"cpu": 1000, "memory": 2 * GI}


def test_a_pod_level_hugepages_limit_is_the_request_whatever_containers_ask():
    main = container(cpu(1), {"hugepages-2Mi": "2Mi"})
    pod = {"limits": {"cpu": "1", "hugepages-2Mi": "1Gi"}}
    assert size(main, resources=pod)["hugepages-2Mi"] == GI


def test_overhead_adds_to_every_request_but_only_to_limits_that_are_set():
    spec = shape(container(limits=cpu(1)), overhead={"cpu": "250m", "memory": "1Gi"}).spec
    assert pod_requests(spec) == {"cpu": 1250, "memory": GI}
    assert pod_limits(spec) == {"cpu": 1250}


def test_a_sum_too_large_for_an_array_is_capped():
    huge = container({"memory": "7Ei"})
    assert size(huge, huge) == {"memory": MAX_AMOUNT}


def resized(wanted, allocated, actual, reason=None):
    resources = {"requests": cpu(actual), "limits": cpu(actual)}
    status = {
        "containerStatuses": [
            {"name": "main", "allocatedResources": cpu(allocated), "resources": resources}
        ],
        "conditions": [{"type": "PodResizePending", "reason": reason}] if reason else [],
    }
    return resident(container(cpu(wanted), cpu(wanted)), status=status)


@pytest.mark.parametrize("sizes", [(3, 1, 1), (1, 3, 1), (1, 1, 3)])
def test_a_container_being_resized_takes_the_largest_of_its_sizes(sizes):
    assert resident_requests(resized(*sizes)) == {"cpu": 3000}


def test_an_infeasible_resize_is_ignored_and_a_deferred_one_is_not():
    assert resident_requests(resized(9, 2, 1, "Infeasible")) == {"cpu": 2000}
    assert resident_limits(resized(9, 2, 1, "Infeasible")) == {"cpu": 1000}
    assert resident_requests(resized(9, 2, 1, "Deferred")) == {"cpu": 9000}


def test_a_sidecar_is_resized_and_a_plain_init_container_is_not():
    granted = [{"name": name, "resources": {"requests": cpu(5)}} for name in ("init", "sidecar")]
    pod = resident(
        container(cpu(1)),
        initContainers=[sidecar(cpu(1)), container(cpu(1), name="init")],
        status={"initContainerStatuses": granted},
    )
    assert resident_requests(pod) == {"cpu": 6000}


def test_only_succeeded_and_failed_pods_are_finished():
    phases = ["", "Pending", "Running", "Unknown", "Succeeded", "Failed"]
    finished = [phase for phase in phases if is_finished(resident(status={"phase": phase}))]
    assert finished == ["Succeeded", "Failed"]
