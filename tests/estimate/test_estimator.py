import pytest

from moorage.api.binding import ReplicaRequirements
from moorage.api.errors import InvalidInput
from moorage.estimate.estimator import Estimator, Request
from moorage.estimate.pods.admission import LIMITS_ASSUMED
from moorage.estimate.pods.shape import Demand, Shape
from tests.support.rooms import (
    ESTIMATOR,
    REQUIRED,
    Live,
    avoiding,
    claim,
    ledger,
    node,
    overdrafts,
    pod,
    quota,
    replica,
    set_of,
    spread,
    summary,
    term,
)

SMALL, LARGE = {"cpu": 2, "memory": "4Gi"}, {"cpu": 8, "memory": "32Gi"}
GPU = "nvidia.com/gpu"


def limit(member, demand):
    found = member.estimate(demand).limited_by
    return found.kind, found.name


def test_the_limit_says_what_to_change():
    ssd = {"disk": "ssd"}
    member = Live(node("a", "2500m", labels=ssd), node("b", 1, labels=ssd), node("c", 64))
    assert member.estimate(replica(cpu=4, nodeSelector=ssd)).limited_by.message == (
        "needs 4 cpu; the most free on a node is 2500m; it runs out first on 2 of 2 nodes; "
        "2 of 3 nodes match the selector"
    )
    assert member.estimate(replica(cpu=2)).limited_by.message == (
        "needs 2 cpu, which runs out first on 3 of 3 nodes, with 67500m free there"
    )


def test_with_no_eligible_node_the_limit_names_what_excludes_them():
    taint = {"key": "gpu", "effect": "NoSchedule"}
    assert limit(Live(node("a", taints=[taint])), replica()) == ("Taint", "gpu")
    assert limit(Live(node("a", unschedulable=True)), replica()) == ("Cordon", "a")
    assert limit(Live(node("a")), replica(nodeSelector={"x": "y"})) == ("NodeSelector", "x=y")
    assert limit(Live(), replica()) == ("NoCapacity", "")


def test_a_pod_may_tolerate_a_cordon():
    toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    assert Live(node("a", unschedulable=True)).count(replica(tolerations=[toleration])) == 4


def test_nodes_can_be_chosen_by_name():
    member = Live(node("a", 1), node("b", 2), node("c", 4))
    field = {"key": "metadata.name", "operator": "NotIn", "values": ["b"]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": [field]}]}}}
    assert member.count(replica(affinity=affinity)) == 5
    assert member.count(replica(nodeName="b")) == 2
    assert member.count(replica(nodeSelector={"kubernetes.io/hostname": "c"})) == 4


def test_an_empty_label_value_is_not_an_absent_label():
    member = Live(node("a", 1, labels={"edge": ""}), node("b", 2))
    assert member.count(replica(nodeSelector={"edge": ""})) == 1


def test_the_largest_amounts_do_not_overflow():
    member = Live(*[node(name, memory="8Ei", pods="8Ei") for name in "abc"])
    huge = replica(cpu=None, memory="1Ei")
    assert member.count(huge) == 21
    assert member.count(replica(cpu=None, memory=1)) == 3 * (2**31 - 1)
    assert member.place("web", huge, 20)
    assert member.count(huge) == 1


def test_work_that_is_set_aside_is_placed_first_and_leaves_no_trace():
    member = Live(node("a"), node("b"), quota({"pods": 6}))
    request = Request(replica(), set_aside=((replica(cpu=3), 5),))
    assert ESTIMATOR.estimate(member, request).count == 2
    assert member.count(replica()) == 6


def test_a_disabled_plugin_neither_counts_nor_holds():
    member, estimator = Live(node("a"), quota({"pods": 1})), Estimator(["ResourceQuota"])
    assert (member.count(replica()), estimator.count(member, replica())) == (1, 4)
    changes = ledger([member], replica(), estimator=estimator).take(
        claim("web", replica()), {"a": 3}, True
    )
    assert list(changes["a"].debits) == ["load/a"]


def test_an_unknown_plugin_is_refused():
    with pytest.raises(InvalidInput, match=r"'Quota'.*ResourceQuota"):
        Estimator(["Quota"])


@pytest.mark.parametrize(
    ("spec", "word"),
    [
        ({"volumes": [{"persistentVolumeClaim": {}}]}, "volumes"),
        ({"resourceClaims": [{"resourceClaimName": "gpu"}]}, "device claims"),
        ({"schedulingGates": [{}]}, "gates"),
        ({"schedulerName": "volcano"}, "volcano"),
        ({"topologySpreadConstraints": [spread("zone"), spread("rack")]}, "more may fit"),
    ],
)
def test_what_is_not_modelled_is_noted(spec, word):
    member = Live(node("a"))
    assert member.estimate(replica()).notes == ()
    assert word in member.estimate(replica(**spec)).notes[0]


def test_a_bare_shape_is_told_when_its_unknown_limits_matter():
    requirements = ReplicaRequirements.parse({"resourceRequest": {"cpu": 1}})
    bare = Demand.replica(Shape.from_requirements("shop", requirements))
    assert Live(node("a"), quota({"cpu": 2})).estimate(bare).notes == ()
    answer = Live(node("a"), quota({"limits.cpu": 2})).estimate(bare)
    assert (answer.count, answer.notes) == (2, (LIMITS_ASSUMED,))


def test_a_set_obeys_each_parts_claim_and_is_charged_as_a_whole():
    member = Live(node("a", 8, labels={"role": "head"}), node("b", 8, extra={GPU: 4}))
    job = set_of((replica(nodeSelector={"role": "head"}), 1), (replica(extra={GPU: 1}), 2))
    assert (member.count(job), limit(member, job)) == (2, ("Resource", GPU))
    member.report(quota({"cpu": 5}))
    assert (member.count(job), limit(member, job)) == (1, ("ResourceQuota", "budget"))


def test_parts_that_compete_are_limited_by_what_they_share():
    job = set_of((replica(cpu=3), 1), (replica(cpu=2), 1), (replica(cpu=9), 0))
    member = Live(node("a"), node("b"))
    assert (member.count(job), limit(member, job)) == (1, ("Resource", "cpu"))


def test_the_parts_of_a_set_obey_their_rules_about_each_other():
    apart = replica({"app": "db"}, affinity=avoiding(term()))
    job = set_of((replica({"app": "web"}, cpu=4), 1), (apart, 1))
    assert Live(node("a", 8)).count(job) == 0
    assert Live(node("a", 8), node("b", 4)).count(job) == 2


def test_the_limit_says_when_counting_sets_stopped_before_room_did():
    job = set_of((replica(ports=[80]), 1), (replica(), 1))
    member = Live(*(node(f"n{i}") for i in range(20)))
    assert (member.count(job), limit(member, job)) == (16, ("Sets", ""))


def test_a_summary_gives_the_least_over_the_requested_resources():
    member = Live(facts=summary({"cpu": 10, "memory": "1Gi", "pods": 9}, {"cpu": 3, "pods": 2}))
    assert (member.count(replica(cpu=2)), limit(member, replica(cpu=2))) == (3, ("Summary", "cpu"))
    assert member.count(replica(cpu=0, nodeSelector={"any": "label"})) == 7
    assert member.count(replica(extra={GPU: 1})) == 0
    assert member.count(set_of((replica(), 1), (replica(), 2))) == 2


def test_grades_replace_the_totals_for_replicas_and_join_them_for_sets():
    member = Live(facts=summary({"cpu": 7, "pods": 300}, grades=[(SMALL, 2), (LARGE, 1)]))
    assert member.count(replica(cpu=1)) == 12
    assert (member.count(replica(cpu=3)), limit(member, replica(cpu=3))) == (2, ("Grades", "cpu"))
    assert member.count(replica(cpu=None)) == 300
    assert member.count(set_of((replica(), 1), (replica(), 2))) == 2


@pytest.mark.parametrize(("grades", "count"), [([], 7), ([(SMALL, 2), (LARGE, 1)], 12)])
def test_without_nodes_a_selector_goes_unchecked_and_the_answer_says_so(grades, count):
    member = Live(facts=summary({"cpu": 7, "pods": 300}, grades=grades))
    answer = member.estimate(replica(nodeSelector={"kubernetes.io/os": "linux"}))
    assert answer.count == count
    assert "(kubernetes.io/os=linux) goes unchecked" in answer.notes[0]
    assert member.estimate(replica()).notes == ()


def test_a_resource_that_the_grades_leave_out_is_counted_from_the_summary():
    facts = summary({"cpu": 7, "pods": 300, GPU: 8}, {GPU: 3}, [(SMALL, 2), (LARGE, 1)])
    member, one_gpu = Live(facts=facts), replica(extra={GPU: 1})
    assert (member.count(one_gpu), limit(member, one_gpu)) == (5, ("Summary", GPU))
    large = replica(cpu=4, extra={GPU: 1})
    assert (member.count(large), limit(member, large)) == (2, ("Grades", "cpu"))
    assert member.count(replica(extra={"example.com/absent": 1})) == 0
    assert member.place("job", one_gpu, 4)
    assert overdrafts(member, facts) == []
    assert member.count(replica(cpu=None, extra={GPU: 1})) == 1
    assert member.count(set_of((one_gpu, 1), (replica(), 1))) == 1


@pytest.mark.parametrize("grades", [[], [({"cpu": 10}, 1)]])
def test_a_stale_member_falls_back_to_its_summary_and_its_holds_still_count(grades):
    member = Live(node("a", 6), facts=summary({"cpu": 10, "pods": 100}, grades=grades))
    member.place("web", replica(), 4)
    member.set_stale(True)
    answer = member.estimate(replica())
    assert (answer.count, "gone quiet" in answer.notes[0]) == (6, True)
    assert member.place("db", replica(), 1)
    assert member.held("db") == {"summary": 1}
    member.set_stale(False)
    assert member.count(replica()) == 1


def test_a_stale_member_with_nothing_to_fall_back_on_has_no_answer():
    bare, barred = Live(node("a")), Live(node("a"), facts=summary({"cpu": 10, "pods": 100}))
    bare.set_stale(True)
    barred.set_stale(True, fall_back=False)
    assert [ESTIMATOR.count(member, replica()) for member in (bare, barred)] == [None, None]


def test_holds_fill_grades_from_the_lowest():
    member = Live(facts=summary({"cpu": 7, "pods": 300}, grades=[(SMALL, 2), (LARGE, 1)]))
    member.place("web", replica(), 4)
    assert member.count(replica(cpu=8)) == 1
    member.place("db", replica(), 1)
    assert member.count(replica(cpu=8)) == 0


def test_nodes_overrule_a_summary_and_quotas_apply_to_both():
    member = Live(quota({"pods": 6}), pod("p"), facts=summary({"cpu": 100, "pods": 100}))
    assert member.count(replica()) == 5
    member.report(node("a", 2))
    assert member.count(replica()) == 2


def test_a_summarys_limit_is_worded_from_what_its_holds_leave():
    member = Live(facts=summary({"cpu": 10, "memory": "8Gi", "pods": 100}))
    member.place("web", replica(cpu=9), 1)
    answer = member.estimate(replica(cpu=1, memory="2Gi"))
    assert (answer.count, answer.limited_by.name) == (1, "cpu")
    assert answer.limited_by.message.endswith("the cluster's summary has 1 free")
