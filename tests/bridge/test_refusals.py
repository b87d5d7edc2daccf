"""Writes that race with others, or that the API server turns down."""

import threading
import time

import pytest

from tests.support.karmada import CLAIMED, barrier, binding, cluster, condition, join, targets
from tests.support.live import held_pods
from tests.support.servers import eventually
from tests.support.webhook import INTERCEPTED

pytestmark = pytest.mark.usefixtures("bridged")

OVER_QUOTA = {"code": 403, "reason": "QuotaExceeded", "message": "over the quota of shop"}
QUOTA = {
    "apiVersion": "policy.karmada.io/v1alpha1",
    "kind": "FederatedResourceQuota",
    "metadata": {"name": "quota", "namespace": "shop"},
}


@pytest.fixture(autouse=True)
def _one_cluster(karmada, bridged):
    join(karmada, bridged, cluster())


def intercepted(**fields):
    return binding(labels=CLAIMED | INTERCEPTED, **fields)


def spec_writes(webhook):
    return [request for request in webhook.requests if not request.get("subResource")]


def refuse_specs(webhook, status):
    webhook.judge = lambda request: None if request.get("subResource") else status


def once(webhook, subresource, act):
    """Have `act` run while the first such write is on its way."""
    first = threading.Lock()

    def judge(request):
        if request.get("subResource", "") == subresource and first.acquire(blocking=False):
            return act()
        return None

    webhook.judge = judge


def test_a_decision_for_a_spec_that_has_changed_is_never_written(karmada, webhook):
    once(webhook, "", lambda: karmada.edit(replicas=5) and None)
    karmada.add(intercepted(replicas=2))
    written = karmada.settled(clusters={"a": 5})
    assert [targets(r["object"]) for r in spec_writes(webhook)] == [{"a": 2}, {"a": 5}]
    assert written["metadata"]["generation"] == 3  # created, edited, decided


def test_an_edit_between_the_spec_and_the_status_is_not_marked_as_observed(karmada, webhook):
    once(webhook, "status", lambda: karmada.edit(replicas=50) and None)
    karmada.add(intercepted(replicas=2))
    written = karmada.settled(reason="Unschedulable", clusters={"a": 2})
    assert "schedulerObservedGeneration" not in written["status"]


def test_a_condition_that_a_controller_adds_meanwhile_is_kept(karmada, webhook):
    theirs = {"type": "FullyApplied", "status": "True"}
    once(webhook, "status", lambda: karmada.report(conditions=[theirs]) and None)
    karmada.add(intercepted())
    assert karmada.settled()["status"]["conditions"][0] == theirs
    assert len(spec_writes(webhook)) == 1


def test_retry_after_is_obeyed(karmada, webhook):
    times = []

    def judge(request):
        times.append(time.monotonic())
        busy = {"code": 429, "reason": "TooManyRequests", "details": {"retryAfterSeconds": 3}}
        return busy if len(times) == 1 else None

    webhook.judge = judge
    karmada.add(intercepted())
    karmada.settled()
    assert times[1] - times[0] >= 3


def test_another_refusal_is_shown_and_retried(karmada, webhook):
    refuse_specs(webhook, {"code": 403, "message": "not on a Friday"})
    karmada.add(intercepted())
    assert "not on a Friday" in condition(karmada.settled(reason="SchedulerError"))["message"]
    refuse_specs(webhook, None)
    karmada.settled(clusters={"a": 1})


def test_over_quota_frees_the_hold_and_waits_for_the_quota_to_change(karmada, bridged, webhook):
    karmada.add(QUOTA)
    refuse_specs(webhook, OVER_QUOTA)
    karmada.add(intercepted(replicas=8))
    refused = karmada.settled(reason="QuotaExceeded", clusters={})
    assert OVER_QUOTA["message"] in condition(refused)["message"]
    eventually(lambda: held_pods(bridged, "a") == 0)
    eventually(lambda: [e["reason"] for e in karmada.events()] == ["ScheduleBindingFailed"] * 2)

    refuse_specs(webhook, None)
    time.sleep(2.5)  # longer than the first timed retry of any other refusal
    barrier(karmada)
    assert karmada.binding() == refused

    used = {"status": {"overallUsed": {"cpu": "0"}}}
    karmada.patch("FederatedResourceQuota", "quota", used, "shop", "status")
    karmada.settled(clusters={"a": 8})


def test_an_edit_wakes_a_binding_that_is_over_quota(karmada, webhook):
    refuse_specs(webhook, OVER_QUOTA)
    karmada.add(intercepted(replicas=8))
    karmada.settled(reason="QuotaExceeded")
    refuse_specs(webhook, None)
    karmada.edit(replicas=2)
    karmada.settled(clusters={"a": 2})


def test_a_quota_that_changes_during_the_refusal_wakes_it(karmada, webhook):
    def raise_quota_and_refuse():
        karmada.add(QUOTA)
        barrier(karmada)
        return OVER_QUOTA

    once(webhook, "", raise_quota_and_refuse)
    karmada.add(intercepted())
    karmada.settled(clusters={"a": 1})
