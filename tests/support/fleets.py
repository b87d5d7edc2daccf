"""Small fleets and bindings for tests that go through the queue."""

from moorage.api.member import MEMBER_KINDS
from moorage.estimate.report.fact_writer import FactWriter
from moorage.store.operating.waiting import seconds_to_retry
from tests.support.manifests import binding, cluster, metadata, node
from tests.support.servers import eventually


def facts_of(objects):
    writer = FactWriter()
    for obj in objects:
        writer.put(MEMBER_KINDS[obj["kind"]].parse(obj))
    return writer.facts()


def add_member(stack, name="a", cpu=4, nodes=1, extra=()):
    stack.load_member(name, [*(node(f"n{i}", cpu) for i in range(nodes)), *extra])


def summarised(name="a", cpu=4, used=0, **spec):
    """A cluster that is known only by its summary."""
    apis = [{"groupVersion": "apps/v1", "resources": [{"kind": "Deployment"}]}]
    summary = {"allocatable": {"cpu": cpu, "pods": 1000}, "allocated": {"cpu": used}}
    return cluster(name, **spec) | {"status": {"apiEnablements": apis, "resourceSummary": summary}}


def urgent(name, priority, **spec):
    return binding(name, schedulePriority={"priority": priority}, **spec)


def reason(subject):
    """The outcome of a result or a binding, if there is one yet."""
    found = getattr(subject, "binding", subject)
    return found and found.scheduled and found.scheduled.reason


def becomes(stack, key, wanted):
    """Wait for the binding to have this outcome, and return it."""
    eventually(lambda: reason(stack.client.get(key)) == wanted)
    return stack.client.get(key)


def will_retry(stack, key):
    return seconds_to_retry(stack.store, stack.record(key)) is not None


def results(stack, key):
    """Every result so far for one binding."""
    found = stack.client.follow(after="0-0", timeout=0)
    return [result for result in found if result.binding.key == key]


def budget(name="all", namespace="shop", annotations=None, **overall):
    return {
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "FederatedResourceQuota",
        "metadata": metadata(name, namespace, annotations=annotations),
        "spec": {"overall": overall},
    }
