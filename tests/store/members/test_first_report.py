"""A member's first report is stored at once, and joins the fleet when a worker takes its event."""

from moorage.store.bindings.submission import submission
from moorage.store.members.fleet import FleetCache
from moorage.store.members.reports import Reporter
from moorage.store.status import read_status
from tests.support.fleets import add_member
from tests.support.manifests import deployment


def test_submit_and_status_know_a_member_that_no_worker_has_seen(new_stack):
    stack = new_stack()
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 500}
    add_member(stack, extra=[high | {"metadata": {"name": "high"}}])
    assert submission(stack.store, deployment(priorityClassName="high")).object.priority == 500
    assert [(m.name, m.source) for m in read_status(stack.store).members] == [("a", "snapshot")]


def test_a_member_that_is_forgotten_before_a_worker_has_seen_it_does_not_join(new_stack):
    stack = new_stack()
    add_member(stack)
    Reporter(stack.store, "a").forget()
    stack.store_events()
    assert not FleetCache(stack.store).read().clusters
    assert not read_status(stack.store).members
