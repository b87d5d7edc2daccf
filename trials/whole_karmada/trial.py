"""A team's Karmada, with Moorage beside it, as the walk and the burst act on it."""

import time

import yaml

from tests.support import manifests
from tests.support.cli import moorage_process
from tests.support.host import Host
from tests.support.karmada import deployment, is_observed, output, reason_of, targets
from tests.support.manual import blocks, checkout, commands, shell
from tests.support.servers import eventually

NAMESPACE = "shop"
DYNAMIC = {
    "replicaScheduling": {
        "replicaSchedulingType": "Divided",
        "replicaDivisionPreference": "Weighted",
        "weightPreference": {"dynamicWeight": "AvailableReplicas"},
    }
}


class Trial:
    def __init__(self, karmada, stack, watch_members):
        self.karmada, self.stack, self.watch_members = karmada, stack, watch_members
        self.members = karmada.members
        self._started = time.monotonic()
        karmada.add_namespace(NAMESPACE)
        self.host = karmada.exits.enter_context(
            Host(stack, ["moorage-watcher"] * (not watch_members))
        )
        self.host.add_karmada_scheduler(*karmada.scheduler_command())
        checkout(stack.folder, karmada=karmada, host=self.host)

    def say(self, text):
        print(f"{time.monotonic() - self._started:4.0f} s  {text}", flush=True)

    # Processes

    @staticmethod
    def commands(heading):
        """The first example under that heading of docs/karmada.md."""
        return commands(blocks("docs/karmada.md", "sh", heading)[0])

    def run(self, *commands):
        for command in commands:
            print(shell(command, self.stack.folder), end="", flush=True)
            self.host.roll_out()

    def wait_for_line(self, deployment, text):
        eventually(lambda: text in output(self.stack, self.host.running[deployment]), 120, 0.2)

    def wait_for_watchers(self):
        def are_watched():
            return all(self.nodes_known(name) for name in self.members)

        eventually(lambda: not self.watch_members or are_watched(), 120, 0.5)

    def nodes_known(self, name):
        return self.stack.store.redis.hexists(self.stack.store.key("facts", name), "node/n0")

    # Objects

    def add_policy(self, name, placement=DYNAMIC, kind="Deployment", selects=None, **fields):
        select = {"name": selects or name, "kind": kind}
        select |= {"apiVersion": "batch/v1"} if kind == "Job" else {}
        self.karmada.create(manifests.policy(name, NAMESPACE, select, placement, **fields))

    def add_deployment(self, name, replicas, cpu=1, **fields):
        self.karmada.create(deployment(name, cpu, replicas=replicas, **fields))

    def add_job(self, name, pods, cpu=1, **fields):
        made = deployment(name, cpu, restartPolicy="Never", **fields)
        spec = {"parallelism": pods, "completions": pods, "template": made["spec"]["template"]}
        self.karmada.create(made | {"apiVersion": "batch/v1", "kind": "Job", "spec": spec})

    def add_manifests(self, folder):
        """Apply a folder's files to a namespace of its name, divided by room."""
        self.karmada.add_namespace(folder.name)
        found = [o for f in folder.glob("*.yaml") for o in yaml.safe_load_all(f.read_text()) if o]
        policy = manifests.policy("all", folder.name, placement=DYNAMIC, propagateDeps=True)
        kinds = {(o["apiVersion"], o["kind"]) for o in found if o["apiVersion"] == "apps/v1"}
        policy["spec"]["resourceSelectors"] = [{"apiVersion": v, "kind": k} for v, k in kinds]
        self.karmada.create(policy)
        for obj in found:
            self.karmada.create(obj | {"metadata": obj["metadata"] | {"namespace": folder.name}})
        return [obj for obj in found if obj["apiVersion"] == "apps/v1"]

    def scale(self, name, replicas):
        self.karmada.patch("Deployment", name, {"spec": {"replicas": replicas}}, NAMESPACE)

    def remove(self, *names, kind="Deployment"):
        for name in names:
            self.karmada.request(
                "DELETE",
                self.karmada.path(kind, name, NAMESPACE),
                {"propagationPolicy": "Background"},
            )
        eventually(lambda: not any(self.pods(name) for name in names), 120, 0.5)

    def binding(self, name, kind="Deployment", namespace=NAMESPACE):
        found = self.karmada.find("ResourceBinding", f"{name}-{kind.lower()}", namespace)
        return found or {"metadata": {"generation": 0}, "spec": {}}

    def pods(self, app=None, members=None):
        """Members' pods that have not ended, each with the name of its member."""
        return [
            (name, pod)
            for name in members or self.members
            for pod in self.members[name].list("Pod")
            if pod["status"]["phase"] != "Succeeded"
            and app in (None, pod["metadata"]["labels"].get("app"))
        ]

    def running(self, app, members=None):
        found = [name for name, pod in self.pods(app, members) if _runs(pod)]
        return {name: found.count(name) for name in sorted(set(found))}

    # Outcomes

    def outcome(self, name, reason, kind="Deployment", timeout=120):
        def has_it():
            return reason_of(found := self.binding(name, kind)) == reason and found

        return self.wait(has_it, f"{name} is {reason}", timeout)

    def runs(self, name, replicas, kind="Deployment", members=None):
        """Wait until so many replicas run, in these clusters if it is a dict, as was decided."""

        def does():
            found = self.binding(name, kind)
            placed = targets(found)
            is_placed = reason_of(found) == "Success" and is_observed(found)
            is_placed = is_placed and replicas in (placed, sum(placed.values()))
            return is_placed and self.running(name, members) == placed and placed

        return self.wait(does, f"{name} runs {replicas}")

    def keeps(self, app, replicas, until, what, members=None):
        """Wait for something, and fail if fewer replicas run at any time meanwhile."""

        def check():
            # Counted twice, so that a pod that ends is not missed along with its successor.
            found = (sum(self.running(app, members).values()) for _ in range(2))
            assert any(count >= replicas for count in found), f"{app} lost replicas: {what}"
            return until()

        return self.wait(check, what, 150)

    def at_rest(self):
        """Wait until Karmada has delivered everything and no pod is Pending. Returns the pods."""
        last, since, deadline = None, 0, time.monotonic() + 120
        while True:
            pods = self.pods()
            now = {(member, p["metadata"]["name"], p["metadata"]["uid"]) for member, p in pods}
            late = [(member, p["metadata"], p["status"]) for member, p in pods if not _runs(p)]
            late += self._undelivered()
            assert time.monotonic() < deadline, f"not at rest: {late}"
            if late or now != last:
                last, since = now, time.monotonic()
            elif time.monotonic() > since + 3:
                return now
            time.sleep(1)

    def _undelivered(self):
        for found in self.karmada.list("ResourceBinding"):
            reports = found.get("status", {}).get("aggregatedStatus", ())
            healthy = {report["clusterName"] for report in reports if report["health"] == "Healthy"}
            is_workload = found["spec"]["resource"]["apiVersion"] == "apps/v1"
            if is_workload and healthy != targets(found).keys():
                yield found["metadata"]["name"], found["spec"], found["status"]

    def wait(self, check, what, timeout=120):
        try:
            return eventually(check, timeout, 0.5)
        except AssertionError as error:
            found = self.karmada.list("ResourceBinding", NAMESPACE)
            states = {b["metadata"]["name"]: (reason_of(b), targets(b)) for b in found}
            for name in (name for name, (reason, _) in states.items() if reason != "Success"):
                print(moorage_process("explain", f"{NAMESPACE}/{name}", env=self.stack.env).stdout)
            raise AssertionError(
                f"not so after {timeout} s: {what} ({error}). Bindings: {states}"
            ) from None


def _runs(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
