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


def test_only_the_newest_generation_of_a_pool_counts_and_all_needs_the_whole_pool():
    live = member(resource_slice("a", [gpu()], "newer", generation=2, slices=2))
    assert counts(live) == {"any": 1, "a100": 1}


def test_a_selector_that_fails_on_any_device_refuses_the_claim_as_the_scheduler_does():
    estimate = member(devices=[gpu(), {}]).estimate(claiming("a100"))
    assert estimate.count == 0
    assert "a selector fails on device a/g1" in estimate.limited_by.message


def test_a_missing_template_is_named():
    estimate = member().estimate(claiming("absent"))
    assert estimate.count == 0
    assert "no ResourceClaimTemplate named absent" in estimate.limited_by.message


@pytest.mark.parametrize(
    ("live", "note"),
    [
        (lambda: Live(node("a", 32)), "its device claims go unchecked"),
        (lambda: member(devices=[{"consumesCounters": [{}]}]), "some devices are partitioned"),
    ],
)
def test_what_is_not_modelled_lowers_no_count_and_is_noted(live, note):
    estimate = live().estimate(claiming("any"))
    assert estimate.count == 32
    assert [note in each for each in estimate.notes] == [True]


def test_a_pod_that_is_replaced_gives_its_devices_to_its_successor():
    live, asked = member(devices=[gpu()]), [claims.own_devices("any")]
    live.report(pod("job-0", "a", "job", resourceClaims=asked))
    larger = replica(cpu=2, resourceClaims=asked)
    assert live.count(larger) == 0
    assert live.place("job", larger, 1, current=1, replacing=True)
