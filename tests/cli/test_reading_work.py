"""Which objects get a binding, as Karmada's detector has it."""

import pytest

from tests.support.cli import moorage
from tests.support.manifests import binding, deployment, policy
from tests.support.overrides import CPU, override, patch


def names(ran):
    return [item["metadata"]["name"] for item in ran.json["items"]]


@pytest.mark.parametrize(
    "namespace", ["kube-system", "karmada-system", "karmada-cluster", "karmada-es-a"]
)
def test_the_namespaces_that_karmada_skips_are_skipped(given, namespace):
    workloads = deployment("dns", namespace), deployment("web", "kubeflow")
    ran = moorage("plan", *given(*workloads, policy(namespace=None), a=4), "-o", "json")
    assert (ran.status, names(ran)) == (0, ["web-deployment"])
    assert f"Deployment {namespace}/dns: Karmada propagates nothing" in ran.stderr


def test_each_object_with_a_generated_name_is_placed(given):
    hook = deployment(replicas=3) | {"metadata": {"generateName": "hook-", "namespace": "shop"}}
    ran = moorage("plan", *given(hook, hook, policy(), a=4), "-o", "json")
    assert names(ran) == ["hook-00001-deployment", "hook-00002-deployment"]
    assert ran.status == 1  # six replicas, and room for four


def test_a_name_that_no_binding_can_have_is_warned_of(given):
    kind = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    roles = [kind | {"metadata": {"name": name}} for name in ("system::x", "system:y")]
    ran = moorage("plan", *given(*roles, policy(namespace=None, select=kind), a=4))
    assert "system..x-clusterrole is not a valid name" in ran.stderr
    assert "system.y" not in ran.stderr


def test_a_misspelt_field_of_an_override_is_warned_of(given):
    misspelt = override(plainText=[patch(CPU, "4")], imageOverrider=[])
    ran = moorage("plan", *given(deployment(), policy(), misspelt, a=4))
    assert "overriders.plainText: unknown field, ignored" in ran.stderr
    assert "imageOverrider" not in ran.stderr


def test_a_misspelt_request_of_a_binding_is_warned_of(given):
    misspelt = binding()
    misspelt["spec"]["replicaRequirements"] = {"resourceRequests": {"cpu": "200"}}
    ran = moorage("plan", *given(misspelt, a=4))
    assert "spec.replicaRequirements.resourceRequests: unknown field" in ran.stderr


def test_a_job_that_has_finished_takes_no_room(given):
    kind = {"apiVersion": "batch/v1", "kind": "Job"}
    status = {"conditions": [{"type": "Complete", "status": "True"}]}
    jobs = deployment("done", cpu=4) | kind | {"status": status}, deployment("next", cpu=4) | kind
    ran = moorage("plan", *given(*jobs, policy(select=kind), a=4))
    rows = [line.split()[:2] for line in ran.stdout.splitlines()[1:]]
    assert (ran.status, rows) == (0, [["shop/done-job", "Finished"], ["shop/next-job", "Success"]])


def test_applying_it_finishes_it_and_applying_it_afresh_starts_a_new_run(given, run):
    kind = {"apiVersion": "batch/v1", "kind": "Job"}
    job, status = deployment() | kind, {"conditions": [{"type": "Failed", "status": "True"}]}
    for manifest, outcome in ((job, "Success"), (job | {"status": status}, "Finished")) * 2:
        ran = run("apply", *given(manifest, policy(select=kind), a=4), "--wait")
        assert ran.stdout.splitlines()[1].split()[1:3] == [outcome, "a=1"]
