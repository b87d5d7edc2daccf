"""What a watcher makes of events, with no server."""

import math

import pytest
import yaml

from moorage.api.binding import ReplicaRequirements
from moorage.api.member import KINDS
from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.estimate.pods.shape import Demand, Shape
from moorage.kube.watching import Event, Signal
from moorage.workers.watcher.mirror import Mirror
from tests.support.cases import ROOT
from tests.support.control_plane import pod
from tests.support.manifests import node

TOO_MUCH = "1e30"


def namespaced(kind, **spec):
    return {"kind": kind, "metadata": {"name": "rule", "namespace": "default"}, "spec": spec}


def room(*objects):
    """How many one-CPU pods fit on two nodes of four CPUs after these changes."""
    mirror = Mirror("east")
    namespace = {"kind": "Namespace", "metadata": {"name": "default"}}
    for obj in (namespace, node("a"), node("b"), *objects):
        mirror.take(obj["kind"], Event(Signal.CHANGED, obj))
    member = Member("east")
    member.apply(mirror.facts())
    shape = Shape.from_requirements("default", ReplicaRequirements(resource_request={"cpu": "1"}))
    return Estimator().count(member, Demand.replica(shape))


@pytest.mark.parametrize(
    ("unreadable", "left"),
    [
        (pod("odd", nodeName="a", tolerations=[{"operator": 7}]), 7),
        (pod("huge", cpu=TOO_MUCH, nodeName="a"), 4),
        (pod("huge-and-unbound", cpu=TOO_MUCH), 8),
        (node("a", cpu=TOO_MUCH), 4),
        (namespaced("ResourceQuota", hard={"cpu": TOO_MUCH}), 0),
        (namespaced("LimitRange", limits=[{"type": "Pod", "max": {"cpu": TOO_MUCH}}]), 0),
    ],
)
def test_an_unreadable_object_is_logged_once_and_adds_no_room(caplog, unreadable, left):
    assert room(unreadable, unreadable) == left
    assert caplog.text.count(f"cannot read {unreadable['kind']}") == 1


def test_a_mirror_is_current_only_while_every_kind_is_listed():
    mirror = Mirror("east")
    for kind in KINDS:
        assert mirror.silence() == math.inf
        mirror.take(kind, Event(Signal.SYNCED, {}))
    assert mirror.silence() < math.inf

    mirror.take("Pod", Event(Signal.LOST, {}))
    mirror.take("Pod", Event(Signal.CHANGED, pod("from-half-a-list")))
    assert mirror.silence() == math.inf


def test_a_kind_that_the_member_lacks_is_not_waited_for_and_leaves_its_feature_unchecked():
    mirror = Mirror("east")
    for kind in KINDS:
        mirror.take(kind, Event(Signal.SYNCED, {}))
    assert {"listed/devices", "listed/volumes"} <= mirror.facts().keys()
    mirror.take("ResourceSlice", Event(Signal.LOST, {}))
    mirror.lack("ResourceSlice")
    assert mirror.silence() < math.inf
    assert mirror.changes() == {"listed/devices": None}
    mirror.take("ResourceSlice", Event(Signal.SYNCED, {}))
    assert mirror.changes() == {"listed/devices": b"true"}


def test_the_shipped_role_grants_every_kind_and_no_other():
    objects = yaml.safe_load_all((ROOT / "deploy" / "member-rbac.yaml").read_text())
    [rules] = [obj["rules"] for obj in objects if obj["kind"] == "ClusterRole"]
    granted = {(g, r) for rule in rules for g in rule["apiGroups"] for r in rule["resources"]}
    assert granted == {(kind.group, kind.resource) for kind in KINDS.values()}
