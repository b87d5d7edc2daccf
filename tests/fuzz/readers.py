"""Each reader that Moorage wrote itself, with valid input to start from.

A reader may refuse its input with `InvalidInput`. Any other exception is a fault, and so is input
that was accepted and then breaks a decision or cannot be read back from the store.
"""

import json
from pathlib import Path

import yaml

from moorage.api.events import Event
from moorage.api.kinds import table
from moorage.api.workload import Workload
from tests.support.cases import CASES
from tests.support.cli import moorage
from tests.support.manifests import binding, cluster, deployment, members, node, policy
from tests.support.overrides import CPU, POD, override, patch

OPERATORS = list(yaml.safe_load_all((CASES / "kinds/workloads.yaml").read_text()))
TABLE = yaml.safe_load(Path(table.__file__).with_suffix(".yaml").read_text())
STRICT = {"moorage/strict": "true", "moorage/replica-bounds": '{"a": {"min": 1, "max": 5}}'}
OVERRIDE = override(
    patch(CPU, "2"),
    patch(f"{POD}/containers/-", {"name": "b", "resources": {"limits": {"cpu": 1}}}, "add"),
    patch("/metadata/labels", {"a": "b"}, "add"),
    labelsOverrider=[{"operator": "add", "value": {"a": "b"}}],
    to=["a"],
)
BUDGET = {
    "apiVersion": "policy.karmada.io/v1alpha1",
    "kind": "FederatedResourceQuota",
    "metadata": {
        "name": "team",
        "namespace": "shop",
        "annotations": {"moorage/weight": "2", "moorage/guaranteed": '{"cpu": "4"}'},
    },
    "spec": {"overall": {"cpu": "8"}},
}
POOL = {
    "name": "big",
    "max": 3,
    "labels": {"pool": "big"},
    "allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"},
    "taints": [{"key": "spot", "effect": "PreferNoSchedule"}],
}
POOLED = cluster("a")
POOLED["metadata"]["annotations"] = {"moorage/node-pools": json.dumps([POOL])}
SNAPSHOTS = [
    json.loads(path.read_text()) for path in sorted((CASES / "capacity/members").glob("mix-?.json"))
]


def _plan(*arguments):
    ran = moorage("plan", *arguments, "-o", "json")
    assert "internal fault" not in ran.stdout, ran.stdout.partition("internal fault")[2]
    assert ran.status in (0, 1, 2), ran.stderr
    assert "does not fit in memory" not in ran.stderr


def manifests(path):
    _plan("-f", path, "--members", members(path.parent / "members", a=8))


def snapshot(path):
    work = path.parent.parent / "work.json"
    work.write_text(json.dumps([deployment(namespace="default"), policy(namespace=None)]))
    _plan("-f", work, "--members", path.parent)


def event(path):
    stored = Event.from_json(path.read_bytes()).to_json()
    try:
        again = Event.from_json(stored).to_json()
    except ValueError as error:
        raise AssertionError(f"what was stored cannot be read back: {error}") from error
    assert json.loads(again) == json.loads(stored)


def kinds(path):
    try:
        table.add_kinds(path)
        for workload in (deployment(), *OPERATORS):
            _ = Workload.parse(workload).components
        list(table.owners_behind("RayCluster", "a-x7k2q", {"app": "a"}))
    finally:
        table.add_kinds(None)


def _placed(workload):
    select = {field: workload[field] for field in ("apiVersion", "kind")}
    return [workload, policy(namespace=None, select=select, annotations={"moorage/strict": "true"})]


READERS = {
    "manifests": (
        manifests,
        [[deployment(), policy(annotations=STRICT), binding("b"), cluster("a")]],
    ),
    "workloads": (manifests, [_placed(workload) for workload in OPERATORS]),
    "overrides": (manifests, [[OVERRIDE, deployment(), policy()]]),
    "budgets": (manifests, [[BUDGET, binding()]]),
    "node-pools": (manifests, [[POOLED, binding(replicas=12)]]),
    "members": (snapshot, [*SNAPSHOTS, [node()]]),
    "events": (
        event,
        [
            *({"type": "ADDED", "object": binding(), "workload": each} for each in OPERATORS),
            *({"type": "ADDED", "object": each} for each in (OVERRIDE, BUDGET, POOLED)),
        ],
    ),
    "kinds": (kinds, [[entry] for entry in TABLE]),
}
