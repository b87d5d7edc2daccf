"""Real control planes as watched members."""

from moorage.api.member import MEMBER_KINDS
from moorage.estimate.member.cluster_facts import CLUSTER_FACTS
from moorage.estimate.report.fact_writer import FactWriter
from moorage.store.members.cache import MemberCache
from tests.support.cases import ROOT
from tests.support.control_plane import pod
from tests.support.servers import eventually
from tests.support.stack import MOORAGE


def grant_watcher(plane):
    plane.create_from(ROOT / "deploy" / "member-rbac.yaml")


def watcher_kubeconfig(plane, server=None):
    """It has the rights that `grant_watcher` gave, and no others."""
    token = plane.service_account_token("moorage-watcher", "moorage-member")
    return plane.kubeconfig(token, server=server)


def start_watcher(stack, **kubeconfigs):
    members = (f"--member={name}={path}" for name, path in kubeconfigs.items())
    return stack.spawn(*MOORAGE, "watch", *members)


def stored(stack, name):
    return MemberCache(stack.store, keep_facts=True).read(name)


def fresh_facts(plane):
    """A kind that an older Kubernetes does not serve is left out."""
    writer = FactWriter(complete=True)
    for kind, model in MEMBER_KINDS.items():
        if plane.serves(kind):
            writer.replace(model, map(model.parse, plane.list(kind)))
        else:
            writer.set_listed(kind, False)
    return writer.facts()


def is_current(stack, name, plane):
    """Whether the stored member is not stale, and equal to a fresh list."""
    copy = stored(stack, name)
    listed = {key: fact for key, fact in copy.facts.items() if key not in {"apis", *CLUSTER_FACTS}}
    return listed == fresh_facts(plane) and not copy.stale


def catches_up(stack, name, plane):
    eventually(lambda: is_current(stack, name, plane), interval=0.2)


def held_pods(stack, name):
    return sum(hold.pods for hold in stack.member(name).holds.values())


def deliver(plane, binding, replicas):
    """Create a binding's pods in a member, owned as a Deployment's are."""
    name, namespace = binding.spec.resource.name, binding.spec.resource.namespace
    cpu = binding.spec.replica_requirements.resource_request["cpu"]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-v1", "uid": name}
    for index in range(replicas):
        replica = pod(f"{name}-v1-{index}", cpu, namespace, {"pod-template-hash": "v1"})
        replica["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        plane.create(replica)


def pending(plane):
    return [p for p in plane.list("Pod") if "nodeName" not in p["spec"]]


def clear(plane):
    """Remove every workload, quota and node. A controller may put some back at first."""
    kinds = "Deployment", "ReplicaSet", "Pod", "ResourceQuota", "LimitRange", "Node"

    def is_empty():
        for kind in kinds:
            plane.delete(kind, namespace="default")
        return not any(map(plane.list, kinds))

    eventually(is_empty)
