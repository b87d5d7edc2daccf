import json
import signal

import pytest

from moorage.api.errors import InvalidInput
from moorage.cli.labels import parse_selector
from tests.support.cli import COMMAND, moorage
from tests.support.manifests import binding, cluster, deployment, policy, write
from tests.support.overrides import CPU, override, patch
from tests.support.servers import eventually


def listed(ran):
    assert ran.status == 0, ran.stderr
    return [line.split()[0] for line in ran.stdout.splitlines()[1:]]


def test_apply_waits_for_every_kind_of_answer(given, run):
    suspended = binding("later", suspension={"scheduling": True})
    arguments = given(deployment(replicas=2), policy(), suspended, cluster("a"), a=4)
    for _ in "first", "again":
        ran = run("apply", *arguments, "--wait")
        assert (ran.status, ran.stderr) == (0, "Published 1 cluster, 1 member, 2 bindings.\n")
        assert [line.split()[:3] for line in ran.stdout.splitlines()[1:]] == [
            ["shop/later", "Skipped", "-"],
            ["shop/web-deployment", "Success", "a=2"],
        ]


@pytest.mark.parametrize("namespace", ["shop", None])
@pytest.mark.parametrize("by_file", [True, False])
def test_an_applied_override_sizes_the_pods_until_it_is_deleted(given, run, namespace, by_file):
    larger = override(patch(CPU, "3"), namespace=namespace)
    ran = run("apply", *given(deployment(replicas=2), policy(), larger, a=4), "--wait")
    assert "1 policy" in ran.stderr
    assert "Unschedulable" in ran.stdout
    named = ["overridepolicy", "shop/o"] if namespace else ["clusteroverridepolicy", "o"]
    deleted = run("delete", *(given(larger) if by_file else named))
    assert deleted.stderr == "Published the deletion of 1 policy.\n"
    eventually(lambda: "a=2" in run("get").stdout)
    assert "is stored" in run("delete", *named).stderr


@pytest.mark.parametrize(
    "bad",
    [
        binding("bad", annotations={"moorage/partial": "maybe"}),
        binding("bad", annotations={"note": "x" * 3_000_000}),
    ],
    ids=["annotation", "size"],
)
def test_apply_publishes_nothing_if_anything_is_bad(given, new_stack, bad):
    stack = new_stack()
    assert moorage("apply", *given(cluster("a"), binding(), bad, a=4), env=stack.env).status == 2
    assert not stack.keys()


def test_apply_publishes_nothing_if_a_member_is_bad(given, new_stack, tmp_path):
    stack, arguments = new_stack(), given(cluster("a"), binding(), a=4, z="lots")
    ran = moorage("apply", *arguments, env=stack.env)
    assert ran.status == 2
    assert "z.yaml: line 1: Node n0: status.allocatable.cpu" in ran.stderr
    assert not stack.keys()


def test_apply_says_when_no_worker_is_running(given, new_stack):
    env, arguments = new_stack().env, given(binding(), a=4)
    sent = moorage("apply", *arguments, env=env)
    waited = moorage("apply", *arguments, "--wait", "--timeout", "0.2", env=env)
    assert (sent.status, waited.status) == (0, 3)
    assert "warning: no worker is running" in sent.stderr
    assert "error: no worker is running" in waited.stderr
    for command in (["get"], ["explain", "shop/web"]):
        assert "warning: no worker is running" in moorage(*command, env=env).stderr


def test_apply_gives_up_on_absent_workers_long_before_its_timeout(given, new_stack, monkeypatch):
    monkeypatch.setattr("moorage.cli.waiting._SECONDS_FOR_A_WORKER_TO_START", 0.2)
    arguments = [*given(binding()), "--wait", "--timeout", "100000"]
    assert moorage("apply", *arguments, env=new_stack().env).status == 3


@pytest.mark.parametrize("command", ["get", "explain a/b", "delete a/b", "dead"])
def test_a_redis_that_is_not_there_exits_with_3(command):
    ran = moorage(*command.split())
    assert (ran.status, ran.stdout) == (3, "")
    assert "moorage up" in ran.stderr


def test_get_selects_by_name_namespace_and_label(given, run):
    wide = binding("role", "") | {"kind": "ClusterResourceBinding"}
    documents = [binding(labels={"tier": "gold"}), binding("db"), binding("job", "default"), wide]
    run("apply", *given(*documents, a=9), "--wait")
    everything = ["default/job", "role", "shop/db", "shop/web"]
    assert listed(run("get")) == listed(run("get", "-A", "-n", "shop", "-owide")) == everything
    assert listed(run("get", "-n", "shop")) == ["shop/db", "shop/web"]
    assert listed(run("get", "-l", "tier in (gold, silver)")) == ["shop/web"]
    assert listed(run("get", "role")) + listed(run("get", "job")) == ["role", "default/job"]
    (web,) = run("get", "web", "-n", "shop", "-o", "json").json["items"]
    assert web["spec"]["clusters"] == [{"name": "a", "replicas": 1}]
    missing = run("get", "web")
    assert (missing.status, missing.stdout) == (2, "")
    assert "did you mean shop/web?" in missing.stderr


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("app=web,example.com/tier == gold", True),
        ("app!=web", False),
        ("app notin (db, job),!test", True),
        ("test", False),
        ("app=", False),
    ],
)
def test_a_label_selector_means_what_it_does_to_kubectl(text, matches):
    assert parse_selector(text).matches({"app": "web", "example.com/tier": "gold"}) == matches


@pytest.mark.parametrize("text", ["a,", "a in (b", "a in b", "=b", "a=b=c", "a b", "a>1"])
def test_a_bad_label_selector_is_refused(text):
    with pytest.raises(InvalidInput, match="not a label selector"):
        parse_selector(text)


def test_get_watch_shows_each_change_and_ends_quietly(given, run, stack):
    run("apply", *given(binding(), binding("other", "default"), a=4), "--wait")
    log = stack.folder / f"process-{len(stack.processes)}.log"
    watcher = stack.spawn(*COMMAND, "get", "--watch", "-n", "shop")
    eventually(lambda: "a=1" in log.read_text())
    run("apply", *given(binding(replicas=2), binding("other", "default", replicas=2)), "--wait")
    run("delete", "shop/web")
    eventually(lambda: "Deleted" in log.read_text())
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait() == 130
    assert [line.split() for line in log.read_text().splitlines()[1:]] == [
        ["shop/web", "Success", "a=1"],
        ["shop/web", "Success", "a=2"],
        ["shop/web", "Deleted"],
    ]


def test_delete_takes_names_files_and_clusters(given, run, stack, tmp_path):
    documents = [deployment(), policy(), binding("named"), binding("event"), binding("stays")]
    run("apply", *given(*documents, a=9, b=1), "--wait")
    assert run("delete", "-n", "shop", "named").stderr == "Published the deletion of 1 binding.\n"
    run("delete", *given(deployment(), policy()))
    event = write(tmp_path / "event.yaml", {"type": "DELETED", "object": binding("event")})
    run("apply", "-f", event, "--wait")
    assert listed(run("get")) == ["shop/stays"]

    assert run("delete", "cluster", "a").status == 0
    eventually(lambda: stack.client.get("shop/stays").targets == {"b": 1})
    assert "the fleet has no cluster a" in run("delete", "cluster", "a").stderr
    assert [run("delete", *words).status for words in ([], ["cluster"], ["a/b/c"])] == [2, 2, 2]


def test_dead_letters_are_listed_and_replayed(run, stack):
    def letters():
        return run("dead", "-o", "json").json["items"]

    redis, key = stack.store.redis, stack.store.key
    redis.xadd(key("events"), {"event": b"\x1b[2J\xff"})
    (garbage,) = eventually(letters)
    assert "not JSON" in garbage["error"]
    assert "[2J" not in run("dead", "-o", "wide").stdout

    # As if an older release had been unable to read it.
    event = json.dumps({"type": "ADDED", "object": binding()})
    readable = redis.xadd(key("dead"), {"event": event, "error": "?", "event_id": "1-0"}).decode()
    assert run("dead", "--replay", readable, "1-1").status == 2
    assert run("dead", "--replay", readable).stderr == "Replayed 1 event.\n"
    eventually(lambda: stack.client.get("shop/web"))
    assert letters() == [garbage]
    assert run("dead", "--discard").stderr == "Discarded 1 letter.\n"
    assert letters() == []
