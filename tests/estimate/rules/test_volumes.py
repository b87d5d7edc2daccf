import json

import pytest

from moorage.api.cluster import Cluster
from moorage.estimate.member.cluster_facts import settings_facts
from tests.support import claims
from tests.support.claims import HOST, ZONE, csi_node, local_disk, mount, own_volume, storage_class
from tests.support.manifests import cluster
from tests.support.rooms import Live, node, parse_objects, pod, quota, replica, set_of

LOCAL = storage_class("local", "kubernetes.io/no-provisioner")


def member(*objects):
    """Two nodes of 8 CPUs in zone x, and one in zone y."""
    nodes = [node(n, 8, labels={ZONE: zone}) for n, zone in zip("abc", "xxy", strict=True)]
    return Live(*nodes, *parse_objects(objects))


def mounting(*volumes):
    return replica(volumes=list(volumes))


def slots(count):
    return [storage_class(), *(csi_node(name, count) for name in "abc")]


def test_a_burst_spends_each_attach_slot_once_and_pods_take_over_their_holds():
    live, demand = member(*slots(2)), mounting(own_volume())
    assert [live.place(f"db{i}", demand, 1) for i in range(7)] == [True] * 6 + [False]
    assert "attach slots of disk.example.com" in live.estimate(demand).limited_by.message

    # The pod is seen before its claim, and lands on a node that is held for others.
    elsewhere = next(name for name in "abc" if name not in live.held("db0"))
    live.report(pod("db0-0", elsewhere, "db0", volumes=[mount("data-db0-0")]))
    assert ("db0" in live.holds, live.count(demand)) == (False, 0)
    live.report(*parse_objects(claims.bound("data-db0-0")))
    assert live.count(demand) == 0
    assert live.report(gone=[pod("db0-0")])
    assert live.count(demand) == 1


def test_a_volume_that_is_still_attached_keeps_its_slot():
    spec = {"attacher": claims.DISK, "nodeName": "a", "source": {"persistentVolumeName": "old"}}
    attachment = {"kind": "VolumeAttachment", "metadata": {"name": "x"}, "spec": spec}
    live = member(*slots(2), *claims.bound("old"), attachment)
    assert live.count(mounting(own_volume())) == 5
    live.report(pod("user", "a", volumes=[mount("old")]))
    assert live.count(mounting(own_volume())) == 5


def test_a_built_in_provisioner_counts_against_the_driver_that_replaced_it():
    nodes = [csi_node(name, 1, "ebs.csi.aws.com") for name in "abc"]
    live = member(storage_class(provisioner="kubernetes.io/aws-ebs"), *nodes)
    assert live.count(mounting(own_volume())) == 3


def test_a_shared_volume_takes_one_slot_on_each_node_that_lacks_it():
    live = member(*slots(2), *claims.bound("files", mode="ReadWriteMany"))
    both = mounting(mount("files"), own_volume())
    assert live.count(both) == 3
    assert live.place("web", mounting(mount("files")), 6)
    assert live.count(mounting(own_volume())) == 3


def test_only_one_binding_gets_a_claim_that_one_pod_may_use():
    live = member(*slots(2), *claims.bound("solo", mode="ReadWriteOncePod"))
    demand = mounting(mount("solo"))
    assert (live.place("first", demand, 1), live.place("second", demand, 1)) == (True, False)
    live.report(pod("first-0", "a", "first", volumes=[mount("solo")]))
    assert (live.holds, live.count(demand)) == ({}, 0)


def test_the_first_pod_decides_where_a_shared_volume_is_made():
    nodes = [csi_node(name, keys=[ZONE]) for name in "abc"]
    live = member(storage_class(), *nodes, claims.volume_claim("files", mode="ReadWriteMany"))
    assert live.count(mounting(mount("files"))) == 8


def test_small_claims_leave_the_large_disks_for_as_long_as_they_can():
    sizes = ["10Gi", "10Gi", "50Gi"]
    live = member(LOCAL, *(local_disk(f"d{i}", "a", size) for i, size in enumerate(sizes)))
    small, large = (mounting(own_volume(of="local", size=size)) for size in ("5Gi", "20Gi"))
    assert (live.count(small), live.count(large)) == (3, 1)
    assert live.count(set_of((small, 2), (large, 1))) == 1
    assert live.place("two", small, 2)
    assert (live.count(small), live.count(large)) == (1, 1)
    assert live.place("third", small, 1)
    assert live.count(large) == 0


def test_a_disk_is_taken_once_its_pod_is_bound_even_before_the_claim_says_so():
    live = member(LOCAL, local_disk("d", "a"), claims.volume_claim("data", of="local"))
    live.report(pod("db-0", "a", volumes=[mount("data")]))
    assert live.count(mounting(own_volume(of="local"))) == 0


def test_volumes_that_several_nodes_reach_are_held_once():
    zonal = [claims.volume(f"v{i}", of="local", nodes=claims.on(ZONE, "x")) for i in range(3)]
    live, demand = member(LOCAL, *zonal), mounting(own_volume(of="local"))
    assert live.count(demand) == 3
    assert [live.place(f"db{i}", demand, 1) for i in range(4)] == [True, True, True, False]
    assert {name for i in range(3) for name in live.held(f"db{i}")} <= {"a", "b"}


@pytest.mark.parametrize(("key", "places"), [(ZONE, "xy"), (HOST, "ac")])
def test_storage_capacity_is_held(key, places):
    sizes = zip(places, ["35Gi", "10Gi"], strict=True)
    capacities = [claims.capacity(place, {key: place}, size) for place, size in sizes]
    live = member(storage_class(), claims.metering_driver(), *capacities)
    assert live.count(mounting(own_volume())) == 4
    assert live.place("db", mounting(own_volume(size="30Gi")), 1)
    assert live.count(mounting(own_volume())) == 1


def test_a_quota_on_claims_is_held_until_the_claims_are_charged():
    live, demand = member(storage_class()), mounting(own_volume())
    live.report(quota({"requests.storage": "30Gi"}), quota({"pods": 9}, name="other"))
    assert live.place("db", demand, 2)
    assert live.count(demand) == 1
    live.report(pod("db-0", owner="db", volumes=[own_volume()]))
    assert live.count(demand) == 1
    live.report(*parse_objects([claims.volume_claim("db-0-data")]))
    assert live.count(demand) == 1


def test_a_stateful_set_can_return_to_the_claims_that_it_left():
    live = member(LOCAL, *claims.bound("data-db-0", of="local", nodes=claims.on(HOST, "a")))
    volume = own_volume(of="local")
    assert live.count(mounting(volume)) == 0
    volume["ephemeral"]["volumeClaimTemplate"]["metadata"] = {"name": "data-db"}
    assert live.count(mounting(volume)) > 0
    assert "may reuse 1 claims named data-db-N" in live.estimate(mounting(volume)).notes[0]


@pytest.mark.parametrize(
    ("objects", "volume", "note"),
    [
        ([], own_volume(), "its volumes go unchecked"),
        ([storage_class()], mount("later"), "is taken to come with the workload"),
    ],
)
def test_what_is_not_known_lowers_no_count_and_is_noted(objects, volume, note):
    estimate = member(*objects).estimate(mounting(volume))
    assert estimate.count == 24
    assert [note in each for each in estimate.notes] == [True]


def test_a_pod_that_takes_the_volume_held_for_another_leaves_that_one_its_own():
    volumes = {zone: claims.volume(zone, of="local", nodes=claims.on(ZONE, zone)) for zone in "xy"}
    live, demand = member(LOCAL, *volumes.values()), mounting(own_volume(of="local"))
    assert (live.place("first", demand, 1), live.place("second", demand, 1)) == (True, True)
    [elsewhere] = live.held("second")
    taken = claims.bound("y" if elsewhere == "c" else "x", of="local")
    live.report(pod("first-0", elsewhere, "first"), *parse_objects(taken[1:]))
    assert live.count(demand) == 0


def test_nodes_that_a_pool_could_add_reach_the_volumes_of_their_zone():
    pools = [{"name": "p", "max": 5, "labels": {"p": "p", ZONE: "x"}, "allocatable": {"cpu": 9}}]
    known = cluster("a")
    known["metadata"]["annotations"] = {"moorage/node-pools": json.dumps(pools)}
    live = member(
        storage_class(), claims.metering_driver(), claims.capacity("x", {ZONE: "x"}, "30Gi")
    )
    live.apply(settings_facts(Cluster.parse(known)))
    demand = replica(cpu=9, volumes=[own_volume()])
    assert live.estimate(demand).on_new_nodes == 3
    assert live.place("db", demand, 2, must_fit=False)
    assert live.estimate(demand).on_new_nodes == 1
