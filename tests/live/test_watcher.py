"""Whatever goes wrong, the stored member ends up equal to a fresh list."""

import itertools
import json
import signal
import threading
import time

import pytest

from moorage.workers.watcher import member as watcher_module
from moorage.workers.watcher.mirror import Mirror
from moorage.workers.watcher.run import run_watchers
from tests.support.control_plane import ControlPlane, pod
from tests.support.live import (
    catches_up,
    clear,
    grant_watcher,
    start_watcher,
    stored,
    watcher_kubeconfig,
)
from tests.support.proxy import Proxy
from tests.support.servers import eventually, free_port
from tests.support.stack import Stack, kill

STALE_SECONDS = 2
# A static token under the account's name has its rights, and is revoked by a restart.
ACCOUNT_USER = "system:serviceaccount:moorage-member:moorage-watcher"
numbers = itertools.count()


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(users=[ACCOUNT_USER], flags=["--watch-cache=false"]) as plane:
        grant_watcher(plane)
        yield plane


@pytest.fixture
def kubeconfig(plane):
    clear(plane)
    plane.add_node("n")
    plane.create(pod("first", nodeName="n"))
    return watcher_kubeconfig(plane)


@pytest.fixture
def stack(redis_server, tmp_path):
    with Stack(redis_server.url, tmp_path, stale_seconds=STALE_SECONDS, log_level="debug") as stack:
        yield stack
        assert "action=crash" not in stack.logs()


@pytest.fixture
def watcher(stack, plane, kubeconfig):
    process = start_watcher(stack, east=kubeconfig)
    catches_up(stack, "east", plane)
    return process


def churn(plane):
    """Delete every pod, and add a node with a pod on it."""
    name = f"n{next(numbers)}"
    plane.delete("Pod", namespace="default")
    plane.add_node(name)
    plane.create(pod(name, cpu="2", nodeName=name))


def test_every_kind_is_followed_and_no_secret_is_stored(stack, plane, watcher):
    secret = pod("secret", nodeName="n")
    secret["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "s3cret"}]
    others = {
        "ResourceQuota": {"spec": {"hard": {"pods": "9"}}},
        "LimitRange": {"spec": {"limits": [{"type": "Container", "max": {"cpu": "3"}}]}},
        "PriorityClass": {"value": 5},
        "RuntimeClass": {"handler": "runc"},
        "Namespace": {},
    }
    plane.create(secret)
    for kind, fields in others.items():
        plane.create({"kind": kind, "metadata": {"name": "extra"}, **fields})
    catches_up(stack, "east", plane)
    facts = stored(stack, "east").facts
    assert len([key for key in facts if key.endswith("/extra")]) == len(others)
    assert {"v1", "apps/v1"} <= set(json.loads(facts["apis"]))
    assert b"s3cret" not in b"".join(facts.values())

    for kind in others:
        plane.delete(kind, "extra", "default")
    catches_up(stack, "east", plane)

    watcher.terminate()
    assert watcher.wait(30) == 0
    assert not stack.store.redis.exists(stack.store.key("leader", "watcher:east"))


def test_it_lists_again_after_410_gone(stack, plane, watcher):
    kill(watcher, signal.SIGSTOP)
    time.sleep(1.5)  # the API server ends the open watches, so they carry none of the changes
    churn(plane)
    plane.compact()
    kill(watcher, signal.SIGCONT)
    catches_up(stack, "east", plane)
    assert "410 Expired" in stack.logs()


def test_a_silent_member_goes_stale_and_then_recovers(stack, plane, kubeconfig):
    with Proxy(plane.port) as proxy:
        start_watcher(stack, east=watcher_kubeconfig(plane, proxy.url))
        catches_up(stack, "east", plane)
        time.sleep(STALE_SECONDS + 1)  # a member where nothing happens is still heard from
        eventually(lambda: not stored(stack, "east").stale, timeout=15)

        proxy.silence()
        churn(plane)
        eventually(lambda: stored(stack, "east").stale)
        proxy.resume()
        catches_up(stack, "east", plane)


def test_a_member_whose_etcd_is_down_goes_stale_though_its_watches_go_on(stack):
    with ControlPlane() as plane:
        start_watcher(stack, east=plane.admin_kubeconfig)
        catches_up(stack, "east", plane)
        plane._kill("etcd")
        eventually(lambda: stored(stack, "east").stale, timeout=30)


def test_it_outlives_an_api_server_that_restarts_with_new_credentials(
    stack, plane, kubeconfig, tmp_path
):
    token = tmp_path / "token"
    revoked = plane.tokens[ACCOUNT_USER]
    token.write_text(revoked)
    start_watcher(stack, east=kubeconfig, west=plane.kubeconfig(user={"tokenFile": str(token)}))
    catches_up(stack, "east", plane)
    catches_up(stack, "west", plane)

    plane.tokens[ACCOUNT_USER] = "rotated"
    plane.restart_api_server()
    churn(plane)
    eventually(lambda: "401 Unauthorized" in stack.logs())
    token.write_text("rotated")
    catches_up(stack, "east", plane)
    catches_up(stack, "west", plane)
    assert revoked not in stack.logs()


def test_a_standby_carries_on_for_a_killed_watcher(stack, plane, watcher, kubeconfig):
    start_watcher(stack, east=kubeconfig)
    eventually(lambda: "standing by" in stack.logs())
    kill(watcher)
    churn(plane)
    catches_up(stack, "east", plane)


def test_a_watcher_that_is_cut_off_hands_over(stack, plane, kubeconfig):
    with Proxy(plane.port) as proxy:
        start_watcher(stack, east=watcher_kubeconfig(plane, proxy.url))
        catches_up(stack, "east", plane)
        start_watcher(stack, east=kubeconfig)
        eventually(lambda: "standing by" in stack.logs())
        proxy.silence()
        churn(plane)
        catches_up(stack, "east", plane)


def test_it_waits_for_redis_and_fills_an_emptied_one(stack, plane, watcher, redis_server):
    redis_server.kill()
    churn(plane)
    eventually(lambda: "waiting for Redis" in stack.logs())
    redis_server.start()
    catches_up(stack, "east", plane)

    stack.store.redis.flushall()
    catches_up(stack, "east", plane)


def test_a_member_that_is_down_or_half_listed_is_not_reported_and_stops_no_other(
    stack, plane, kubeconfig
):
    named = {"metadata": {"name": "no-pods"}}
    rules = plane.get("ClusterRole", "moorage-watcher")["rules"]
    rules[0]["resources"].remove("pods")
    account = {"kind": "ServiceAccount", "name": "no-pods", "namespace": "default"}
    role = {"kind": "ClusterRole", "name": "no-pods"}
    plane.create({"kind": "ServiceAccount", **named})
    plane.create({"kind": "ClusterRole", **named, "rules": rules})
    plane.create({"kind": "ClusterRoleBinding", **named, "roleRef": role, "subjects": [account]})
    half = plane.kubeconfig(plane.service_account_token("no-pods"))
    down = plane.kubeconfig(server=f"https://127.0.0.1:{free_port()}")

    start_watcher(stack, down=down, half=half, east=kubeconfig)
    catches_up(stack, "east", plane)
    eventually(lambda: 'cannot list resource "pods"' in stack.logs())
    churn(plane)
    catches_up(stack, "east", plane)
    assert stored(stack, "half").facts == stored(stack, "down").facts == {}


def test_a_role_without_the_optional_kinds_keeps_working_and_is_told_once(stack, plane, kubeconfig):
    named = {"metadata": {"name": "older"}}
    required = {"", "scheduling.k8s.io", "node.k8s.io"}
    rules = plane.get("ClusterRole", "moorage-watcher")["rules"]
    rules = [rule for rule in rules if required.issuperset(rule["apiGroups"])]
    account = {"kind": "ServiceAccount", "name": "older", "namespace": "default"}
    role = {"kind": "ClusterRole", "name": "older"}
    plane.create({"kind": "ServiceAccount", **named})
    plane.create({"kind": "ClusterRole", **named, "rules": rules})
    plane.create({"kind": "ClusterRoleBinding", **named, "roleRef": role, "subjects": [account]})
    start_watcher(stack, east=plane.kubeconfig(plane.service_account_token("older")))
    eventually(lambda: stack.member("east").node_count == 1)
    assert stack.logs().count("going on without StorageClass") == 1


def test_an_unreadable_pod_takes_its_whole_node_until_it_goes(stack, plane, watcher):
    def free_cpu():
        return stack.member("east").facts.free("load/n")["cpu"]

    assert free_cpu() == 3000
    plane.create(pod("huge", cpu="1e30", nodeName="n"))
    eventually(lambda: free_cpu() <= 0)
    assert "cannot read Pod default/huge: spec.containers[0].resources" in stack.logs()
    plane.delete("Pod", "huge", "default")
    catches_up(stack, "east", plane)


def test_an_unforeseen_error_starts_the_member_over(stack, plane, kubeconfig, monkeypatch, caplog):
    def fail_once(*_):
        monkeypatch.setattr(Mirror, "take", take)
        raise RuntimeError("unforeseen")

    take = Mirror.take
    monkeypatch.setattr(Mirror, "take", fail_once)
    monkeypatch.setattr(watcher_module, "_RESTART_SECONDS", 0)
    stop = threading.Event()
    arguments = stack.settings, {"east": str(kubeconfig)}, stop
    thread = threading.Thread(target=run_watchers, args=arguments)
    thread.start()
    try:
        catches_up(stack, "east", plane)
    finally:
        stop.set()
        thread.join()
    assert "RuntimeError: unforeseen" in caplog.text
