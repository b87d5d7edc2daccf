import pytest

from tests.support import claims
from tests.support.claims import device_template, gpu, is_model, resource_slice, wanting
from tests.support.rooms import Live, node, parse_objects, pod, quota, replica, set_of

TEMPLATES = [
    device_template("any", wanting()),
    device_template("pair", wanting(2)),
    device_template("a100", wanting(1, is_model("a100"))),
    device_template("near", wanting(2), same="numa"),
    device_template("all", wanting(None)),
]
MIXED = [gpu("a100", 0), gpu("l4", 0), gpu("l4", 1), gpu("l4", 1)]


def member(*objects, devices=MIXED):
    known = [claims.device_class(), resource_slice("a", devices), *TEMPLATES, *objects]
    return Live(node("a", 16), node("b", 16), *parse_objects(known))


def claiming(template):
    return replica(resourceClaims=[claims.own_devices(template)])


def counts(live):
    names = [template["metadata"]["name"] for template in TEMPLATES]
    return {name: count for name in names if (count := live.count(claiming(name)))}


def test_claims_on_the_same_devices_are_held_against_each_other():
    live = member()
    assert counts(live) == {"any": 4, "pair": 2, "a100": 1, "near": 2, "all": 1}
    assert live.count(set_of((claiming("a100"), 1), (claiming("pair"), 1))) == 1
    assert live.place("first", claiming("a100"), 1)
    assert counts(live) == {"any": 3, "pair": 1}
    assert live.place("second", claiming("any"), 3)
    assert counts(live) == {}


def test_a_node_that_is_held_for_a_constrained_claim_takes_only_more_of_those():
    live = member()
    assert live.place("first", claiming("near"), 1)
    assert counts(live) == {"near": 1}


def test_a_bound_pod_has_its_devices_even_before_its_claim_is_seen():
    live, asked = member(), [claims.own_devices("pair")]
    assert live.place("job", claiming("pair"), 1)
    status = {"resourceClaimStatuses": [{"name": "pair", "resourceClaimName": "made"}]}
    live.report(pod("job-0", "a", "job", resourceClaims=asked, status=status))
    assert (live.holds, counts(live)["any"]) == ({}, 2)
    made = parse_objects([claims.device_claim("made", "a", ["g1", "g2"])])
    live.report(*made)
    assert counts(live) == {"any": 2, "pair": 1, "a100": 1}
    assert live.report(gone=[pod("job-0"), *made])
    assert counts(live)["all"] == 1


def test_a_pod_is_charged_for_the_claim_that_is_yet_to_be_made():
    live = member()
    live.report(quota({"gpu.deviceclass.resource.k8s.io/devices": 3}))
    assert live.place("job", claiming("pair"), 1)
    assert counts(live)["any"] == 1
    live.report(pod("job-0", owner="job", resourceClaims=[claims.own_devices("pair")]))
    assert counts(live)["any"] == 1


def test_pods_that_share_a_claim_follow_the_first_and_take_its_devices_once():
    live = member(claims.device_claim("ours"), resource_slice("b", [gpu()]))
    live.report(pod("other", "b", cpu=10))
    demand = replica(resourceClaims=[claims.shared_devices("ours")])
    assert live.count(demand) == 6
    assert live.place("web", demand, 4)
    assert (live.count(claiming("any")), len(live.held("web"))) == (4, 1)


def test_only_the_newest_generation_of_a_pool_counts_and_only_once_it_is_whole():
    assert counts(member(resource_slice("a", [gpu()], "newer", generation=2, slices=2))) == {}
    live = member(resource_slice("a", [gpu()], "newer", generation=2))
    assert counts(live) == {"any": 1, "a100": 1, "all": 1}


def test_a_selector_that_fails_on_any_device_refuses_the_claim_as_the_scheduler_does():
    estimate = member(devices=[gpu(), {}]).estimate(claiming("a100"))
    assert estimate.count == 0
    assert "a selector fails on device a/g1" in estimate.limited_by.message


def test_a_missing_template_is_named():
    estimate = member().estimate(claiming("absent"))
    assert estimate.count == 0
    assert "no ResourceClaimTemplate named absent" in estimate.limited_by.message


def test_a_member_whose_devices_are_not_known_gets_a_note():
    estimate = Live(node("a", 32)).estimate(claiming("any"))
    assert estimate.count == 32
    assert ["its device claims go unchecked" in each for each in estimate.notes] == [True]


def test_devices_that_cannot_be_counted_close_only_the_nodes_that_depend_on_them():
    everywhere = resource_slice("", [gpu()] * 9, "fabric")
    everywhere["spec"] |= {"allNodes": True, "pool": {"name": "fabric"}}
    estimate = member(everywhere).estimate(claiming("any"))
    assert estimate.count == 4
    assert "devices that several nodes share are not counted" in estimate.notes[0]


def test_a_selector_that_moorage_cannot_run_is_not_blamed_on_its_author():
    valid = f'{is_model("l4")} || url("https://a").getHost() == "a"'
    estimate = member(device_template("new", wanting(1, valid))).estimate(claiming("new"))
    assert estimate.count == 3
    assert "Moorage cannot run a selector" in estimate.notes[0]


def test_partitions_of_one_device_take_from_each_other():
    whole, halves = claims.partition("a100", 2), [claims.partition("l4", 1)] * 2
    slices = claims.partitioned("a", [whole, *halves], 2)
    live = member(*slices, device_template("l4", wanting(1, is_model("l4"))))
    assert (live.count(claiming("a100")), live.count(claiming("l4"))) == (1, 2)
    assert live.place("half", claiming("l4"), 1)
    assert (live.count(claiming("a100")), live.count(claiming("l4"))) == (0, 1)
    live = member(*slices, claims.device_claim("taken", "a", ["g1"]))
    assert counts(live) == {"any": 1}


@pytest.mark.parametrize(
    ("policy", "asked", "count"),
    [
        ({}, "30Gi", 2),
        ({}, None, 1),
        ({"default": "10Gi"}, None, 8),
        ({"validValues": ["20Gi", "40Gi"]}, "1Gi", 4),
        ({"validValues": ["20Gi", "40Gi"]}, "41Gi", 0),
        ({"validRange": {"min": "8Gi", "step": "8Gi"}}, "9Gi", 5),
    ],
)
def test_a_shared_device_serves_claims_until_its_capacity_is_used(policy, asked, count):
    request = wanting() | ({"capacity": {"requests": {"memory": asked}}} if asked else {})
    live = member(device_template("part", request), devices=[claims.shared_gpu(**policy)])
    assert live.count(claiming("part")) == count


def test_a_tainted_device_serves_only_those_who_tolerate_it():
    tainted = gpu() | {"taints": [{"key": "hot", "effect": "NoSchedule"}]}
    tolerant = wanting() | {"tolerations": [{"key": "hot", "operator": "Exists"}]}
    live = member(device_template("tolerant", tolerant), devices=[tainted, gpu("l4")])
    assert (counts(live), live.count(claiming("tolerant"))) == ({"any": 1}, 2)


def requesting(count):
    return replica(containers=[{"resources": {"limits": {claims.EXTENDED: count}}}])


def test_an_extended_resource_and_claims_are_held_against_each_other():
    live = member(claims.device_class(extended=claims.EXTENDED))
    assert live.place("plain", requesting(1), 1)
    assert live.place("claim", claiming("pair"), 1)
    assert (live.count(requesting(1)), counts(live)) == (1, {"any": 1, "a100": 1})


def test_a_pod_with_an_extended_resource_counts_once_before_and_after_its_claim_is_seen():
    live = member(claims.device_class(extended=claims.EXTENDED))
    containers = [{"resources": {"limits": {claims.EXTENDED: 3}}}]
    status = {"extendedResourceClaimStatus": {"resourceClaimName": "made"}}
    live.report(pod("job-0", "a", "job", containers=containers, status=status))
    assert (live.count(requesting(1)), counts(live)["any"]) == (1, 1)
    live.report(*parse_objects([claims.device_claim("made", "a", ["g1", "g2", "g3"])]))
    assert (live.count(requesting(1)), counts(live)) == (1, {"any": 1, "a100": 1})


def test_a_pod_that_is_replaced_gives_its_devices_to_its_successor():
    live, asked = member(devices=[gpu()]), [claims.own_devices("any")]
    live.report(pod("job-0", "a", "job", resourceClaims=asked))
    larger = replica(cpu=2, resourceClaims=asked)
    assert live.count(larger) == 0
    assert live.place("job", larger, 1, current=1, replacing=True)


def test_a_claim_in_the_form_of_kubernetes_1_30_has_no_room():
    old = {"name": "gpu", "source": {"resourceClaimTemplateName": "any"}}
    assert member().count(replica(resourceClaims=[old])) == 0
