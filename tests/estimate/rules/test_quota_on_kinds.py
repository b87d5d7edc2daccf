from tests.support.rooms import Live, node, pod, quota, replica

KEY = "count/statefulsets.apps"
WEB, DB = replica(owner="web"), replica(owner="db")


def test_a_full_quota_on_a_kind_turns_away_only_workloads_that_are_not_there_yet():
    member = Live(node("a", 8), quota({KEY: 1}, {KEY: 1}), pod("web-0", "a", "web"))
    assert (member.count(WEB), member.count(DB)) == (7, 0)
    assert member.estimate(DB).limited_by.message == (
        f"quota budget has 0 of 1 {KEY} free, and each takes 1"
    )


def test_a_workload_holds_its_place_in_the_quota_once_and_until_its_pods_are_seen():
    member = Live(node("a", 8), quota({KEY: 1}))
    assert member.place("web", WEB, 3)
    assert member.holds["web"].debits["quota/shop/budget"] == {KEY: 1}
    assert not member.place("db", DB, 1)
    member.report(pod("web-0", "a", "web"), quota({KEY: 2}, {KEY: 1}))
    assert member.count(DB) == 5
