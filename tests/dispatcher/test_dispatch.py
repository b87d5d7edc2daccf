"""Jobs from a real hub, in two real members."""

import base64
import signal
import subprocess

import yaml

from moorage.store.bindings.budgets import stored_budgets
from moorage.store.roles import read_roles
from moorage.workers.dispatcher.marks import POSITION
from tests.faults.crew import orders_of
from tests.faults.orders import FAULTY_MOORAGE
from tests.support import claims
from tests.support.cases import ROOT
from tests.support.cli import moorage
from tests.support.control_plane import Refused
from tests.support.hub import NAMESPACE, condition, job, jobset, soon
from tests.support.jobs import RACK
from tests.support.manual import blocks, shell
from tests.support.servers import program
from tests.support.stack import MOORAGE, kill

PREEMPTIBLE = {"moorage/preemptible": "true"}


def runs(world, name):
    """The one member that has its pods."""
    [member] = soon(lambda: world.reason(name) == "Dispatched" and world.pods(name))
    return member


def fill(world, **fields):
    world.hub.create(job("small", **fields))
    assert runs(world, "small") == "east"
    world.hub.create(job("wide", pods=3))
    assert runs(world, "wide") == "west"


def events(world, name):
    about = (e for e in world.hub.list("Event") if e["involvedObject"]["name"] == name)
    return [each["reason"] for each in about if each["source"]["component"].startswith("moorage")]


def priority_class(world, name, value):
    if not world.hub.find("PriorityClass", name):
        world.hub.create({"kind": "PriorityClass", "metadata": {"name": name}, "value": value})


def kubectl(world, *arguments):
    command = [program("kubectl"), f"--kubeconfig={world.hub.admin_kubeconfig}", "-n", NAMESPACE]
    env = {"KUBECACHEDIR": str(world.hub.folder / "cache")}
    return subprocess.check_output([*command, *arguments], text=True, env=env)


def test_a_job_waits_runs_and_ends_as_kubectl_shows_it(world):
    fill(world, limit=1000)
    waiting = job("next")
    waiting["spec"]["ttlSecondsAfterFinished"] = 0
    waiting["spec"]["template"]["spec"]["affinity"] = None
    world.hub.create(waiting)
    soon(lambda: world.reason("next") == "Unschedulable")
    assert "Suspended" in kubectl(world, "get", "job/next")
    told = soon(lambda: world.get("next")["metadata"].get("annotations"))
    assert told["moorage-dispatcher/position"] == "1"
    assert (
        told["moorage-dispatcher/expected-start"]
        > world.get("next")["metadata"]["creationTimestamp"]
    )

    world.end("small")
    assert runs(world, "next") == "east"
    assert condition(world.get("next"))["message"] == "It was sent to east."
    assert "moorage-dispatcher/position" not in world.get("next")["metadata"]["annotations"]
    world.end("next")
    kubectl(world, "wait", "--for=condition=Complete", "--timeout=30s", "job/next")
    assert soon(lambda: len(found := events(world, "next")) > 1 and found) == [
        "Unschedulable",
        "Dispatched",
    ]
    soon(lambda: world.stack.client.get("ml/next-job").is_finished)
    assert "ttlSecondsAfterFinished" not in world.copies("next")["east"]["spec"]
    assert len(world.members["east"].list("Pod")) == 2

    kubectl(world, "delete", "job/next", "--timeout=30s")
    assert not world.copies("next")
    soon(lambda: world.stack.client.get("ml/next-job") is None)


def test_a_suspended_job_gives_its_room_up_and_keeps_its_start_time(world):
    fill(world)
    world.hub.create(job("next"))
    began = soon(lambda: world.get("small")["status"].get("startTime"))
    world.edit("small", spec={"suspend": True})
    soon(lambda: world.reap() and world.pods("next") and world.reason("small") == "Suspended")
    world.edit("small", spec={"suspend": False})
    soon(lambda: world.reason("small") == "Unschedulable")
    world.end("wide")
    assert runs(world, "small") == "west"
    assert world.get("small")["status"]["startTime"] == began


def test_a_raised_priority_preempts_and_the_victim_starts_again_only_once_its_pods_are_gone(world):
    priority_class(world, "urgent", 1000)
    fill(world, marks=PREEMPTIBLE)
    world.hub.create(job("next"))
    soon(lambda: world.reason("next") == "Unschedulable")
    world.edit("next", metadata={"labels": {"moorage/priority-class": "urgent"}})
    soon(lambda: "deletionTimestamp" in world.pods("small")["east"][0]["metadata"])
    world.end("wide")
    soon(lambda: world.stack.client.get("ml/small-job").targets == {"west": 1})
    world.hub.create(job("later"))
    runs(world, "later")
    assert list(world.copies("small")) == ["east"]
    soon(lambda: world.reap() and list(world.pods("small")) == ["west"])
    assert runs(world, "next") == "east"


def test_configmaps_and_secrets_go_with_the_job_and_never_over_the_members_own(world):
    def named(kind, name, text):
        data = {"key": base64.b64encode(text.encode()).decode() if kind == "Secret" else text}
        return {"kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}, "data": data}

    east, needy = (
        world.members["east"],
        job("needy", volumes=[{"name": "v", "configMap": {"name": "settings"}}]),
    )
    sources = [{"secretRef": {"name": "token"}}, {"configMapRef": {"name": "local"}}]
    sources += [{"secretRef": {"name": "absent", "optional": True}}]
    container = needy["spec"]["template"]["spec"]["containers"][0]
    container |= {"envFrom": sources, "env": [{"name": "PLAIN", "value": "hunter2"}]}
    east.create(named("ConfigMap", "local", "the member's"))
    for each in (
        ("Secret", "token", "hunter2"),
        ("ConfigMap", "settings", "x"),
        ("ConfigMap", "local", "y"),
    ):
        world.hub.create(named(*each))
    world.hub.create(needy)
    assert runs(world, "needy") == "east"
    assert east.get("Secret", "token", NAMESPACE)["data"] == named("Secret", "", "hunter2")["data"]
    assert east.get("ConfigMap", "settings", NAMESPACE)["data"] == {"key": "x"}
    assert east.get("ConfigMap", "local", NAMESPACE)["data"] == {"key": "the member's"}
    redis, key = world.stack.store.redis, world.stack.store.key
    stored = str([redis.hgetall(key("objects")), redis.xrange(key("results")), world.stack.logs()])
    assert "hunter2" not in stored
    assert named("Secret", "", "hunter2")["data"]["key"] not in stored
    world.clear()
    soon(lambda: not east.find("Secret", "token", NAMESPACE))
    assert east.find("ConfigMap", "local", NAMESPACE)


def test_a_member_without_the_namespace_or_a_claim_has_no_room(world):
    for plane in world.hub, world.members["west"]:
        plane.add_namespace("lab")
    world.hub.create(job("theirs", namespace="lab"))
    world.hub.create(job("data", volumes=[claims.mount("dataset")]))
    soon(lambda: world.members["west"].find("Job", "theirs", "lab"))
    soon(lambda: world.reason("data") == "Unschedulable")
    said = moorage("explain", "ml/data-job", env=world.stack.env).stdout
    assert "the member has no claim named dataset" in said


def test_small_jobs_fill_one_node_and_a_gang_gets_its_rack(world):
    world.hub.create(job("small"))
    runs(world, "small")
    for number in range(4):
        world.hub.create(job(f"one{number}", 1))
        runs(world, f"one{number}")
    assert {pod["spec"]["nodeName"] for pod in world.pods()["west"]} == {"n0"}
    world.hub.create(job("gang", pods=2, on_pods={"kueue.x-k8s.io/podset-required-topology": RACK}))
    runs(world, "gang")
    assert world.pods("gang")["west"][0]["spec"]["nodeSelector"] == {RACK: "r1"}


def test_bad_and_rejected_jobs_say_why_give_their_room_back_and_hold_up_no_other(world):
    namesake = job("taken", 0, suspend=True)
    del namesake["spec"]["managedBy"]
    world.members["east"].create(namesake)
    lacking = job("lacking", volumes=[{"name": "v", "secret": {"secretName": "nowhere"}}])
    world.hub.create(job("typo", marks={"moorage/keep-rom": "true"}))
    world.hub.create(job("taken"))
    world.hub.create(lacking)
    assert runs(world, "taken") == "west"
    soon(lambda: (world.reason("typo"), world.reason("lacking")) == ("Invalid", "Rejected"))
    assert "the Secret nowhere" in condition(world.get("lacking"))["message"]
    assert not world.stack.client.get("ml/lacking-job").targets
    world.hub.create(job("next"))
    assert runs(world, "next") == "east"
    assert world.copies("taken")["east"]["spec"]["suspend"]
    world.members["east"].delete("Job", "taken", NAMESPACE)


def test_a_copy_that_someone_deletes_fails_the_job(world):
    world.hub.create(job("small"))
    runs(world, "small")
    east = world.members["east"]
    east.request(
        "DELETE", east.path("Job", "small", NAMESPACE), {"propagationPolicy": "Background"}
    )
    failed = soon(lambda: condition(world.get("small"), "Failed"))
    assert failed["message"] == "Its copy in east was deleted."
    soon(lambda: world.reap() and not world.pods("small"))
    assert not world.copies("small")


def test_after_redis_is_emptied_running_jobs_are_adopted_and_waiting_ones_keep_their_order(world):
    fill(world)
    for name in "ab":
        world.hub.create(job(name))
        soon(lambda name=name: world.reason(name) == "Unschedulable")
    before = [world.copies(name) for name in ("small", "wide")]
    world.stack.reset()
    soon(lambda: len(list(world.stack.client.bindings())) == 4)
    soon(lambda: world.stack.client.get("ml/wide-job").targets == {"west": 3})
    after = [world.copies(name) for name in ("small", "wide")]
    for was, now in zip(before, after, strict=True):
        assert {m: c["metadata"]["uid"] for m, c in was.items()} == {
            m: c["metadata"]["uid"] for m, c in now.items()
        }
    world.end("small")
    assert (runs(world, "a"), world.reason("b")) == ("east", "Unschedulable")


def test_a_budget_limits_what_runs_and_redis_cannot_cancel_a_job(world):
    world.hub.create(yaml.safe_load(blocks("docs/jobs.md", "yaml", "Share the fleet")[0]))
    soon(lambda: stored_budgets(world.stack.store))
    world.hub.create(job("first"))
    runs(world, "first")
    world.hub.create(job("second"))
    soon(lambda: world.reason("second") == "QuotaExceeded")

    def position():
        return world.get("second")["metadata"].get("annotations", {}).get(POSITION)

    soon(position)
    world.edit("second", spec={"suspend": True})
    soon(lambda: position() is None)

    uid = world.copies("first")["east"]["metadata"]["uid"]
    world.stack.client.wait(world.stack.client.delete("ml/first-job"))
    soon(lambda: getattr(world.stack.client.get("ml/first-job"), "targets", None))
    assert world.copies("first")["east"]["metadata"]["uid"] == uid
    world.edit("second", spec={"suspend": False})
    soon(lambda: world.reason("second") == "QuotaExceeded")
    world.hub.delete("FederatedResourceQuota", "gpus", NAMESPACE)
    runs(world, "second")


def test_the_dispatcher_may_die_after_every_write(world):
    stack = world.stack
    kill(world.dispatcher)
    dying, deaths = None, -1

    def goes_on(check):
        nonlocal dying, deaths
        if dying is None or dying.poll() is not None:
            stack.store.redis.delete(stack.store.key("leader", "dispatcher"))
            env = {"FAULTS_ORDERS": str(orders_of(stack).folder), "FAULTS_EVERY_WRITE": "1"}
            dying, deaths = stack.spawn(*FAULTY_MOORAGE, *world.command, env=env), deaths + 1
        assert len(world.copies("frail")) <= 1
        return world.reap() and check()

    world.hub.create(job("frail"))
    soon(lambda: goes_on(lambda: world.reason("frail") == "Dispatched"), 60)
    world.edit("frail", spec={"suspend": True})
    soon(lambda: goes_on(lambda: world.reason("frail") == "Suspended"), 60)
    world.edit("frail", spec={"suspend": False})
    soon(lambda: goes_on(lambda: world.pods("frail")), 60)
    world.end("frail")
    soon(lambda: goes_on(lambda: condition(world.get("frail"), "Complete")), 60)
    assert len(world.members["east"].list("Pod")) == 1
    kubectl(world, "delete", "job/frail", "--wait=false")
    soon(lambda: goes_on(lambda: not world.get("frail")), 60)
    assert deaths >= 10
    kill(dying)
    stack.store.redis.delete(stack.store.key("leader", "dispatcher"))
    world.dispatcher = stack.spawn(*MOORAGE, *world.command)


def test_a_standby_takes_over_and_a_job_that_is_absent_from_the_hub_runs_on(world):
    world.hub.create(job("small"))
    runs(world, "small")
    kill(frozen := world.dispatcher, signal.SIGSTOP)
    world.edit("small", metadata={"finalizers": None})
    kubectl(world, "delete", "job/small")
    world.dispatcher = world.stack.spawn(*MOORAGE, *world.command)
    world.hub.create(job("next"))
    assert runs(world, "next") == "west"
    kill(frozen)
    assert world.stack.client.get("ml/small-job").targets == {"east": 1}
    world.end("small")
    soon(lambda: world.stack.client.get("ml/small-job") is None)
    east = world.members["east"]
    east.request(
        "DELETE", east.path("Job", "small", NAMESPACE), {"propagationPolicy": "Background"}
    )


def test_a_kind_with_components_is_sent_mirrored_suspended_and_failed(world):
    def copy():
        return world.copies("set", "JobSet").get("west")

    world.hub.create(jobset("set", 8, 4))
    soon(lambda: world.reason("set", "JobSet") == "Dispatched")
    assert "managedBy" not in copy()["spec"]
    assert "'values': ['n0']" in str(copy()["spec"]["replicatedJobs"][1])
    world.members["west"].patch("JobSet", "set", {"status": {"restarts": 2}}, NAMESPACE, "status")
    soon(lambda: world.get("set", "JobSet")["status"].get("restarts") == 2)

    world.edit("set", "JobSet", spec={"suspend": True})
    soon(lambda: world.reason("set", "JobSet") == "Suspended" and not copy(), 70)
    world.edit("set", "JobSet", spec={"suspend": False})
    soon(lambda: world.reason("set", "JobSet") == "Dispatched")
    world.members["west"].delete("JobSet", "set", NAMESPACE)
    soon(lambda: condition(world.get("set", "JobSet"), "Failed"))
    soon(lambda: world.stack.client.get("ml/set-jobset").is_finished)
    assert not copy()


def test_an_admin_limits_a_namespaces_priority_classes(world):
    world.hub.create_from(ROOT / "deploy" / "hub-priority-policy.yaml")
    listed = {"annotations": {"moorage/priority-classes": "low, normal"}}
    world.hub.create({"kind": "Namespace", "metadata": {"name": "limited", **listed}})

    def is_allowed(manifest, namespace="limited"):
        manifest["metadata"]["namespace"] = namespace
        try:
            return bool(world.hub.create(manifest, "?dryRun=All"))
        except Refused as refusal:
            assert "may use only these PriorityClasses: low, normal" in refusal.message  # noqa: PT017
            return False

    labelled, parts = job("j"), jobset("j", 1, 1)
    labelled["metadata"]["labels"] = {"moorage/priority-class": "urgent"}
    parts["spec"]["replicatedJobs"][1]["template"]["spec"] = job("j", priorityClassName="urgent")[
        "spec"
    ]
    soon(lambda: not is_allowed(job("j", priorityClassName="urgent")))
    assert not any(map(is_allowed, [labelled, parts]))
    assert all(map(is_allowed, [job("j"), job("j", priorityClassName="normal"), jobset("j", 1)]))
    assert is_allowed(labelled, NAMESPACE)


def test_jobs_stay_on_a_member_that_is_out_of_reach_until_it_is_declared_lost(world):
    def is_writing(role):
        return {each.name: each.writing for each in read_roles(world.stack.store)}.get(role)

    world.hub.create(job("small"))
    assert runs(world, "small") == "east"
    soon(lambda: is_writing("dispatcher") and is_writing("dispatcher/east"))
    world.members["east"].stop_api_server()
    both, world.members = world.members, {"west": world.members["west"]}
    world.hub.create(job("wide", pods=2))
    assert runs(world, "wide") == "west"
    soon(lambda: not is_writing("dispatcher/east"))
    assert (world.run_of("small")["member"], world.copies("small")) == ("east", {})

    moorage("delete", "cluster", "east", env=world.stack.env)
    soon(lambda: world.pods("small"))
    both["east"].start_api_server()
    world.members = both
    soon(lambda: world.reap() and list(world.copies("small")) == ["west"], 90)

    shell(
        blocks("docs/jobs.md", "sh", "When something fails")[0], world.stack.folder, world.stack.env
    )
    world.hub.create(job("back"))
    assert runs(world, "back") == "east"
