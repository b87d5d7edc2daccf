"""What a watcher makes of events, with no server."""

import math

import pytest

from moorage.api.binding import ReplicaRequirements
from moorage.api.member import MEMBER_KINDS
from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.estimate.pods.shape import Demand, Shape
from moorage.kube.watching import Event, Signal
from moorage.workers.watcher.mirror import Mirror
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
    for kind in MEMBER_KINDS:
        assert mirror.silence() == math.inf
        mirror.take(kind, Event(Signal.SYNCED, {}))
    assert mirror.silence() < math.inf

    mirror.take("Pod", Event(Signal.LOST, {}))
    mirror.take("Pod", Event(Signal.CHANGED, pod("from-half-a-list")))
    assert mirror.silence() == math.inf
