"""Override policies as users write them."""

from tests.support.manifests import metadata

POD = "/spec/template/spec"
CPU = f"{POD}/containers/0/resources/requests/cpu"


def patch(path, value=None, operator="replace"):
    return {"path": path, "operator": operator, "value": value}


def override(*patches, name="o", namespace="shop", select=None, to=None, **overriders):
    """One rule, for Deployments in the clusters `to`. With `namespace=None` it is cluster-wide."""
    rule = {"overriders": {"plaintext": list(patches), **overriders}}
    return {
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "OverridePolicy" if namespace else "ClusterOverridePolicy",
        "metadata": metadata(name, namespace),
        "spec": {
            "resourceSelectors": [
                {"apiVersion": "apps/v1", "kind": "Deployment", **(select or {})}
            ],
            "overrideRules": [rule | ({"targetCluster": {"clusterNames": to}} if to else {})],
        },
    }
