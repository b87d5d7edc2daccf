"""`watch --karmada`. One API server is both Karmada and its members."""

import time

import pytest

from tests.support.cases import ROOT
from tests.support.cluster_proxy import ClusterProxy
from tests.support.karmada import cluster
from tests.support.live import catches_up, stored
from tests.support.servers import eventually
from tests.support.stack import MOORAGE

RIGHTS = ROOT / "deploy" / "karmada-watcher-rbac.yaml"


@pytest.fixture
def proxy(karmada):
    karmada.create_from(RIGHTS)
    karmada.add_node("n")
    with ClusterProxy(karmada, {"east", "west"}) as proxy:
        yield proxy
    karmada.delete("Node")


def test_members_are_followed_as_they_join_reported_and_forgotten(karmada, stack, proxy):
    token = karmada.service_account_token("moorage-watcher", "moorage-watcher")
    karmada.add(cluster("east"), cluster("pull"))
    spawned = time.monotonic()
    stack.spawn(*MOORAGE, "watch", f"--karmada={karmada.kubeconfig(token, server=proxy.url)}")
    catches_up(stack, "east", karmada)
    started = time.monotonic()
    karmada.add(cluster("west"))
    catches_up(stack, "west", karmada)
    eventually(lambda: "clusters/pull/proxy/api/v1/namespaces: 500" in stack.logs())
    assert not any("watch=true" in path for name, path in proxy.proxied if name == "pull")

    karmada.delete("Cluster", "west")
    eventually(lambda: not stored(stack, "west").facts)
    time.sleep(max(0, started + 5 - time.monotonic()))
    assert stored(stack, "east").facts
    watches = [p for name, p in proxy.proxied if name == "east" and "/pods?watch=true" in p]
    # A watch lasts a third of the time after which a member is stale.
    assert len(watches) <= 1 + (time.monotonic() - spawned) // (stack.settings.stale_seconds / 3)
