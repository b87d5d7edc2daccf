from tests.support.cli import moorage
from tests.support.manifests import binding, deployment, write
from tests.support.overrides import CPU, override, patch


def counts(*args):
    ran = moorage("estimate", *args, "-o", "json")
    return {c["name"]: c["count"] for c in ran.json["items"][0]["clusters"]}


def test_room_is_counted_once_other_work_is_placed_as_far_as_it_fits(given, tmp_path):
    first = write(tmp_path / "first.yaml", deployment("api", replicas=3, cpu=2))
    assert counts(*given(deployment(), a=10, b=5), "--after", first) == {"a": 4, "b": 1}


def test_sets_are_counted_beside_the_sets_placed_first(given, tmp_path):
    parts = [
        {"name": name, "replicas": pods, "replicaRequirements": {"resourceRequest": {"cpu": 1}}}
        for name, pods in (("head", 1), ("worker", 2))
    ]
    three_cpus = binding(replicas=0, replicaRequirements=None, components=parts)
    first = write(tmp_path / "first.yaml", three_cpus, deployment("api", replicas=2))
    assert counts(*given(three_cpus, a=12), "--after", first) == {"a": 2}


def test_each_cluster_is_asked_about_the_pod_that_it_would_get(given):
    files = given(deployment(), override(patch(CPU, "4"), to=["a"]), a=8, b=8)
    assert counts(*files) == {"a": 2, "b": 8}


def test_overrides_count_for_a_workload_that_is_scaled_to_zero(given):
    files = given(deployment(replicas=0), override(patch(CPU, "4"), to=["a"]), a=8, b=8)
    assert counts(*files) == {"a": 2, "b": 8}
