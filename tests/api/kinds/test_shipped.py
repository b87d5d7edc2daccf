"""Each expected value follows the operator's source, as docs/workloads.md lists it."""

import json

import pytest

from moorage.api.errors import InvalidInput
from moorage.api.kinds.table import has_finished, owners_behind
from moorage.api.workload import Workload
from moorage.estimate.pods.size import pod_limits, pod_requests

MIB, GPU = 2**20, "nvidia.com/gpu"
RAY, SPARK, FLINK = "ray.io/v1", "sparkoperator.k8s.io/v1beta2", "flink.apache.org/v1beta1"
ENV = [{"name": "TOKEN", "value": "hunter2"}]


def pod(cpu=1, name="main"):
    return {
        "spec": {"containers": [{"name": name, "env": ENV, "resources": {"limits": {"cpu": cpu}}}]}
    }


def read(api_version, kind, **spec):
    named = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}}
    stored = json.dumps(Workload.parse(named | {"spec": spec | {"token": "hunter2"}}).to_dict())
    assert "hunter2" not in stored
    return Workload.model_validate_json(stored)


def sizes(workload):
    """Each component's pods, CPUs and MiB."""
    asked = {c.name: (c.replicas, pod_requests(c.template.spec)) for c in workload.components}
    return {n: (p, r["cpu"] / 1000, r.get("memory", 0) / MIB) for n, (p, r) in asked.items()}


def ray(*groups, **more):
    workers = [{"groupName": "g", "template": pod(2), **group} for group in groups]
    return {"headGroupSpec": {"template": pod()}, "workerGroupSpecs": workers, **more}


@pytest.mark.parametrize(
    ("group", "pods"),
    [
        ({"replicas": 2, "numOfHosts": 4}, 8),
        ({"replicas": 1, "minReplicas": 3}, 3),
        ({"replicas": 9, "maxReplicas": 5}, 5),
        ({"minReplicas": 2}, 2),
        ({}, 0),
        ({"replicas": 2, "suspend": True}, 0),
    ],
)
def test_a_ray_group_has_its_replicas_within_bounds_times_its_hosts(group, pods):
    assert sizes(read(RAY, "RayCluster", **ray(group))).get("g", [0])[0] == pods


def test_rays_autoscaler_and_submitter_are_counted_where_they_run():
    scaling = ray(enableInTreeAutoscaling=True)
    assert sizes(read(RAY, "RayService", rayClusterConfig=scaling)) == {"ray-head": (1, 1.5, 512)}
    scaling["autoscalerOptions"] = {"env": ENV, "resources": {"requests": {"cpu": 2}}}
    assert sizes(read(RAY, "RayCluster", **scaling)) == {"ray-head": (1, 3, 0)}

    def job(**spec):
        return sizes(read(RAY, "RayJob", rayClusterSpec=ray(), **spec))

    assert job(submissionMode="SidecarMode") == {"ray-head": (1, 1.5, 200)}
    assert job(submissionMode="HTTPMode") == {"ray-head": (1, 1, 0)}
    assert job(submitterPodTemplate=pod(3))["submitter"] == (1, 3, 0)


def test_kubeflows_replicas_default_to_one_but_mpis_workers_to_none():
    roles = {"Launcher": {"template": pod()}, "Worker": {"template": pod(2)}}
    for kind, field in (("TFJob", "tfReplicaSpecs"), ("XGBoostJob", "xgbReplicaSpecs")):
        assert sizes(read("kubeflow.org/v1", kind, **{field: roles}))["worker"] == (1, 2, 0)
    assert sizes(read("kubeflow.org/v2beta1", "MPIJob", mpiReplicaSpecs=roles)) == {
        "launcher": (1, 1, 0)
    }


def test_a_leader_with_no_template_of_its_own_is_like_its_workers():
    group = {"size": 3, "workerTemplate": pod(2)}
    groups = read(
        "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", replicas=2, leaderWorkerTemplate=group
    )
    assert sizes(groups) == {"leader": (2, 2, 0), "worker": (4, 2, 0)}


def test_a_jobs_pods_bear_the_labels_that_its_controller_adds():
    labels = read("batch/v1", "Job", template=pod()).template.metadata.labels
    assert labels == {"job-name": "x", "batch.kubernetes.io/job-name": "x"}


def test_claim_templates_replace_the_volumes_of_their_names_and_keep_the_rest():
    template = pod()
    template["spec"]["volumes"] = [{"name": "data"}, {"name": "logs"}]
    claims = [{"metadata": {"name": "data"}, "spec": {}}]
    stateful = read("apps/v1", "StatefulSet", template=template, volumeClaimTemplates=claims)
    volumes = stateful.template.spec.volumes
    assert [(v.name, v.ephemeral is not None) for v in volumes] == [("data", True), ("logs", False)]


@pytest.mark.parametrize(
    ("spec", "executor", "expected"),
    [
        ({}, {}, (1, 1, 1024 + 384)),
        ({"type": "Python"}, {"memory": "10g"}, (1, 1, 10240 + 4096)),
        ({"memoryOverheadFactor": "0.25"}, {"memory": "4g"}, (1, 1, 5120)),
        ({}, {"memoryOverhead": "512", "cores": 4, "coreRequest": "500m"}, (1, 0.5, 1536)),
        ({"sparkConf": {"spark.executor.instances": "7", "key": "hunter2"}}, {}, (7, 1, 1408)),
        ({"dynamicAllocation": {"enabled": True, "minExecutors": 3}}, {}, (3, 1, 1408)),
        ({}, {"sidecars": pod(2)["spec"]["containers"], "env": ENV}, (1, 3, 1408)),
        ({}, {"template": pod(9), "cores": 2}, (1, 2, 1408)),
        (
            {
                "type": "Python",
                "sparkConf": {
                    "spark.executor.pyspark.memory": "100",
                    "spark.memory.offHeap.enabled": "true",
                    "spark.memory.offHeap.size": "1g",
                },
            },
            {},
            (1, 1, 1024 + 409 + 100 + 1024),
        ),
    ],
)
def test_sparks_executors_have_its_overheads(spec, executor, expected):
    application = read(SPARK, "SparkApplication", driver={}, executor=executor, **spec)
    assert sizes(application)["executor"] == expected


def test_sparks_gpus_and_node_selectors_reach_its_pods():
    executor = {"gpu": {"name": "nvidia.com/gpu", "quantity": 2}, "nodeSelector": {"pool": "gpu"}}
    application = read(SPARK, "SparkApplication", executor=executor, nodeSelector={"os": "linux"})
    spec = application.components[1].template.spec
    assert pod_requests(spec)["nvidia.com/gpu"] == 2
    assert spec.node_selector == {"os": "linux", "pool": "gpu"}


@pytest.mark.parametrize(
    ("manager", "expected"),
    [
        ({"resource": {"cpu": 0.5, "memory": "2048m"}}, (3, 0.5, 2048)),
        ({"resource": {"memory": "2 GB"}}, (3, 2, 2048)),
        ({"resource": {"cpu": 1, "memory": "1.5Gi"}, "replicas": 9}, (9, 1, 1536)),
        (
            {"resource": {"cpu": 9}, "resources": {"limits": {"cpu": 3, "memory": "1Gi"}}},
            (3, 3, 1024),
        ),
    ],
)
def test_flinks_task_managers_cover_its_parallelism_in_its_units(manager, expected):
    conf = {"taskmanager": {"numberOfTaskSlots": 2}, "s3.secret-key": "hunter2"}
    spec = {"flinkConfiguration": conf, "taskManager": manager, "job": {"parallelism": 5}}
    assert sizes(read(FLINK, "FlinkDeployment", **spec))["taskmanager"] == expected


def test_flinks_templates_are_merged_and_its_limits_follow_their_factor():
    manager = {"resource": {"cpu": 1}, "podTemplate": {"spec": {"nodeSelector": {"pool": "a"}}}}
    conf = {"kubernetes.jobmanager.cpu.limit-factor": "2"}
    spec = {"podTemplate": pod(4, "logs"), "jobManager": manager, "flinkConfiguration": conf}
    (session,) = read(FLINK, "FlinkDeployment", **spec).components
    merged = session.template.spec
    assert merged.node_selector == {"pool": "a"}
    assert (pod_requests(merged)["cpu"], pod_limits(merged)["cpu"]) == (5000, 6000)


@pytest.mark.parametrize(
    ("api_version", "kind", "spec", "field"),
    [
        (
            RAY,
            "RayJob",
            {"rayClusterSpec": ray({"replicas": "2"})},
            r"Spec.worker\w+\[0\].replicas",
        ),
        (RAY, "RayCluster", ray({"template": pod("lots")}), r"\[0\].template.spec.containers\[0\]"),
        (RAY, "RayCluster", ray({"replicas": 2**30, "numOfHosts": 4}), "makes more than"),
        (RAY, "RayCluster", ray(*[{}] * 257), "workerGroupSpecs: should be a list or a map of at"),
        (SPARK, "SparkApplication", {"driver": {"memory": "1.5g"}}, "spec.driver.memory"),
        ("apps/v1", "Deployment", {"replicas": -1}, "spec.replicas"),
    ],
)
def test_a_bad_workload_is_refused_by_its_field(api_version, kind, spec, field):
    with pytest.raises(InvalidInput, match=f"{kind} x: .*{field}"):
        read(api_version, kind, **spec)


@pytest.mark.parametrize(
    ("controller", "labels", "owner"),
    [
        (("ReplicaSet", "web-7d9f"), {"pod-template-hash": "7d9f"}, ("Deployment", "web")),
        (("ReplicaSet", "web-7d9f"), {"rollouts-pod-template-hash": "7d9f"}, ("Rollout", "web")),
        (("RayCluster", "train-x7k2q"), {}, ("RayJob", "train")),
        (("RayCluster", "serve-raycluster-x7k2q"), {}, ("RayService", "serve")),
        (("Job", "t"), {"ray.io/originated-from-cr-name": "t"}, ("RayJob", "t")),
        (("Job", "t-w-0"), {"jobset.sigs.k8s.io/jobset-name": "t"}, ("JobSet", "t")),
        (
            ("StatefulSet", "t-0"),
            {"leaderworkerset.sigs.k8s.io/name": "t"},
            ("LeaderWorkerSet", "t"),
        ),
        (("Pod", "t-driver"), {"sparkoperator.k8s.io/app-name": "t"}, ("SparkApplication", "t")),
        (("", ""), {"app": "t", "type": "flink-native-kubernetes"}, ("FlinkDeployment", "t")),
    ],
)
def test_a_pod_behind_an_intermediate_owner_names_its_workload(controller, labels, owner):
    assert owner in owners_behind(*controller, labels)


def test_a_name_that_only_looks_generated_names_no_workload():
    assert not list(owners_behind("RayCluster", "train-small", {"app": "t"}))
    assert not list(owners_behind("ReplicaSet", "web-old", {"pod-template-hash": "7d9f"}))


@pytest.mark.parametrize(
    ("api_version", "kind", "status", "finished"),
    [
        ("batch/v1", "Job", {"conditions": [{"type": "Failed", "status": "True"}]}, True),
        ("batch/v1", "Job", {"conditions": [{"type": "Complete", "status": "False"}]}, False),
        ("batch/v1", "Job", {"conditions": ["Complete"], "failed": 1}, False),
        (RAY, "RayJob", {"jobDeploymentStatus": "Complete"}, True),
        (RAY, "RayJob", {"jobDeploymentStatus": "Retrying"}, False),
        ("apps/v1", "Deployment", {"conditions": [{"type": "Failed", "status": "True"}]}, False),
    ],
)
def test_the_status_says_when_a_workload_has_finished(api_version, kind, status, finished):
    assert has_finished(api_version, kind, status) == finished
    named = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}}
    stored = Workload.parse(Workload.parse(named | {"status": status}).to_dict())
    assert bool(stored.finished) == finished


def test_sparks_configuration_gives_gpus_node_selectors_and_the_least_overhead():
    conf = {
        "spark.executor.resource.gpu.amount": "2",
        "spark.executor.resource.gpu.vendor": "nvidia.com",
        "spark.kubernetes.node.selector.os": "linux",
        "spark.kubernetes.executor.node.selector.pool": "gpu",
        "spark.executor.minMemoryOverhead": "1g",
        "spark.kubernetes.executorEnv.TOKEN": "hunter2",
    }
    application = read(SPARK, "SparkApplication", sparkConf=conf)
    driver, executor = (each.template.spec for each in application.components)
    assert (pod_requests(executor)[GPU], GPU in pod_requests(driver)) == (2, False)
    assert (driver.node_selector, len(executor.node_selector)) == ({"os": "linux"}, 2)
    assert sizes(application)["executor"] == (1, 1, 2048)


def test_flinks_configuration_gives_gpus_node_selectors_and_the_widest_vertex():
    conf = {
        "external-resources": "gpu",
        "external-resource.gpu.amount": "1",
        "external-resource.gpu.kubernetes.config-key": GPU,
        "kubernetes.taskmanager.node-selector": "pool:gpu,os:linux",
        "pipeline.jobvertex-parallelism-overrides": "a:2,b:9",
        "taskmanager.numberOfTaskSlots": "2",
    }
    stream = read(FLINK, "FlinkDeployment", flinkConfiguration=conf, job={"parallelism": 2})
    _, workers = stream.components
    assert (workers.replicas, pod_requests(workers.template.spec)[GPU]) == (5, 1)
    assert workers.template.spec.node_selector == {"pool": "gpu", "os": "linux"}


@pytest.mark.parametrize(("lifecycle", "finished"), [("UPGRADING", False), ("STABLE", True)])
def test_a_flink_upgrade_is_no_end(lifecycle, finished):
    status = {"jobStatus": {"state": "FINISHED"}, "lifecycleState": lifecycle}
    assert has_finished(FLINK, "FlinkDeployment", status) == finished


@pytest.mark.parametrize(("kind", "field"), [("JAXJob", "jax"), ("PaddleJob", "paddle")])
def test_jax_and_paddle_are_sized_by_their_roles(kind, field):
    roles = {f"{field}ReplicaSpecs": {"Worker": {"replicas": 3, "template": pod(2)}}}
    assert sizes(read("kubeflow.org/v1", kind, **roles)) == {"worker": (3, 2, 0)}


def test_a_trainjob_that_states_its_size_needs_no_runtime():
    trainer = {"numNodes": 16, "resourcesPerNode": {"limits": {GPU: 8}}, "env": ENV}
    [nodes] = read("trainer.kubeflow.org/v1alpha1", "TrainJob", trainer=trainer).components
    assert (nodes.replicas, pod_requests(nodes.template.spec)[GPU]) == (16, 8)


def test_an_inference_service_has_kserves_defaults_and_starts_a_pod_before_it_scales_to_zero():
    model = {"resources": {"limits": {"cpu": 4}, "requests": {"cpu": 4}}, "env": ENV}
    parts = {"predictor": {"minReplicas": 3, "model": model}, "transformer": {"minReplicas": 0}}
    service = read("serving.kserve.io/v1beta1", "InferenceService", **parts)
    assert sizes(service) == {"predictor": (3, 4, 2048), "transformer": (1, 1, 2048)}
