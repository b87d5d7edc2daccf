"""The loop runs only while a test asks it for an event, so a test decides what it misses."""

import threading
from contextlib import closing

import pytest

from moorage.kube import watching
from moorage.kube.connection import Connection, KubeError
from moorage.kube.watching import Signal, follow
from tests.support.cluster_proxy import ClusterProxy
from tests.support.control_plane import ControlPlane
from tests.support.proxy import Proxy


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(users=["nobody"], flags=["--watch-cache=false"]) as plane:
        yield plane


@pytest.fixture
def nodes(plane):
    plane.delete("Node")
    for name in "abc":
        plane.add_node(name)


def events_of(kubeconfig, path="/api/v1/nodes"):
    with closing(Connection(str(kubeconfig))) as connection:
        yield from follow(connection, path, threading.Event(), period=1)


def until(signal, events):
    """What comes up to the signal, as in `CHANGED a` or `LOST 410`."""
    seen = []
    for event in events:
        if event.object:
            seen.append(f"{event.signal.name} {event.object['metadata']['name']}")
        elif event.error:
            seen.append(f"LOST {event.error.status}")
        if event.signal is signal:
            break
    return seen


def change_nodes(plane):
    plane.delete("Node", "a")
    plane.patch("Node", "b", {"spec": {"unschedulable": True}})
    plane.add_node("d")


@pytest.mark.usefixtures("nodes")
def test_pages_are_listed_and_then_changes_are_watched(plane, monkeypatch):
    monkeypatch.setattr(watching, "PAGE_SIZE", 2)
    with closing(events_of(plane.admin_kubeconfig)) as events:
        assert next(events).object["kind"] == "Node"
        assert until(Signal.SYNCED, events) == ["CHANGED b", "CHANGED c"]
        change_nodes(plane)
        assert until(Signal.ALIVE, events) == ["DELETED a", "CHANGED b", "CHANGED d"]
        assert until(Signal.ALIVE, events) == []


@pytest.mark.usefixtures("nodes")
def test_after_410_gone_only_the_difference_is_passed_on(plane):
    with closing(events_of(plane.admin_kubeconfig)) as events:
        until(Signal.SYNCED, events)
        change_nodes(plane)
        plane.compact()
        assert until(Signal.SYNCED, events) == ["LOST 410", "CHANGED b", "CHANGED d", "DELETED a"]


@pytest.mark.usefixtures("nodes")
def test_410_gone_between_pages_starts_the_list_again(plane, monkeypatch):
    monkeypatch.setattr(watching, "PAGE_SIZE", 1)
    with closing(events_of(plane.admin_kubeconfig)) as events:
        assert until(Signal.CHANGED, events) == ["CHANGED a"]
        change_nodes(plane)
        plane.compact()
        rest = ["LOST 410", "CHANGED b", "CHANGED c", "CHANGED d", "DELETED a"]
        assert until(Signal.SYNCED, events) == rest


@pytest.mark.usefixtures("nodes")
def test_a_silent_watch_is_given_up(plane):
    with Proxy(plane.port) as proxy:
        config = plane.kubeconfig(server=proxy.url)
        with closing(events_of(config)) as events:
            until(Signal.SYNCED, events)
            plane.delete("Node", "c")
            assert until(Signal.DELETED, events) == ["DELETED c"]
            proxy.silence()
            proxy.resume()
            plane.add_node("d")
            assert until(Signal.SYNCED, events) == ["LOST None", "CHANGED d"]


def test_a_custom_resource_is_followed_once_it_exists(plane):
    with closing(events_of(plane.admin_kubeconfig, "/apis/example.com/v1/boats")) as events:
        assert until(Signal.LOST, events) == ["LOST 404"]
        schema = {"openAPIV3Schema": {"type": "object"}}
        plane.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": "boats.example.com"},
                "spec": {
                    "group": "example.com",
                    "scope": "Cluster",
                    "names": {"kind": "Boat", "plural": "boats"},
                    "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
                },
            }
        )
        until(Signal.SYNCED, events)
        plane.create({"apiVersion": "example.com/v1", "kind": "Boat", "metadata": {"name": "ark"}})
        assert until(Signal.CHANGED, events) == ["CHANGED ark"]


def test_missing_rights_are_logged_once_and_never_look_like_an_empty_list(plane, caplog):
    with closing(events_of(plane.kubeconfig(plane.tokens["nobody"]))) as events:
        assert [next(events).error.status for _ in range(3)] == [403] * 3
    assert caplog.text.count('cannot list resource "nodes"') == 1


@pytest.mark.usefixtures("nodes")
def test_closing_the_connection_ends_a_stopped_loop_in_mid_watch(plane):
    stop = threading.Event()
    connection = Connection(str(plane.admin_kubeconfig))
    events = follow(connection, "/api/v1/nodes", stop, period=3600)
    until(Signal.SYNCED, events)
    plane.delete("Node", "a")
    until(Signal.DELETED, events)
    threading.Timer(0.2, lambda: (stop.set(), connection.close())).start()
    assert list(events) == []


@pytest.mark.usefixtures("nodes")
def test_a_watch_that_is_turned_away_with_429_resumes_without_a_list(plane):
    asked = []

    def is_overloaded_for(path):
        asked.append("watch" if "watch=" in path else "list")
        return asked == ["list", "watch"]

    with ClusterProxy(plane, []) as proxy:
        proxy.is_overloaded_for = is_overloaded_for
        with closing(events_of(plane.kubeconfig(server=proxy.url))) as events:
            until(Signal.SYNCED, events)
            change_nodes(plane)
            assert until(Signal.ALIVE, events) == ["DELETED a", "CHANGED b", "CHANGED d"]
    assert asked == ["list", "watch", "watch"]


def test_a_long_watch_of_a_quiet_kind_may_be_silent_until_the_server_ends_it():
    class Quiet:
        source = "quiet"

        def request(self, *_, **__):
            metadata = {"resourceVersion": "1"}
            return {"apiVersion": "v1", "kind": "NodeList", "metadata": metadata, "items": []}

        def stream(self, path, query, timeout):
            if timeout <= query["timeoutSeconds"]:
                raise KubeError(path, "no answer")
            yield {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "2"}}}

    events = follow(Quiet(), "/api/v1/nodes", threading.Event(), period=300)
    assert [next(events).signal for _ in range(2)] == [Signal.SYNCED, Signal.ALIVE]
