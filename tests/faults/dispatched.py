"""Faults beside two dispatchers, a hub and two members. The checks read only the API servers."""

import random
import signal
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress

from moorage.workers.dispatcher.marks import Phase, Run
from tests.faults.bridged import killing, stopping
from tests.faults.crew import Crew, orders_of
from tests.faults.harness import Report, background
from tests.faults.injections import KINDS, Kind
from tests.support.control_plane import Refused
from tests.support.hub import NAMESPACE, Clusters, condition, job
from tests.support.servers import eventually
from tests.support.stack import MOORAGE

_MOST_UNFINISHED = 12
_MOVABLE = {"moorage/preemptible": "true"}


def _restart_a_server(run, random):
    with run.locks["planes"]:
        random.choice([run.clusters.hub, *run.clusters.members.values()]).restart_api_server()


DISPATCHER_KINDS = {
    "kill-dispatcher": Kind(killing("dispatch"), 4),
    "stop-dispatcher": Kind(stopping("dispatch"), 2),
    "restart-a-server": Kind(_restart_a_server, 1),
    "empty-redis": Kind(lambda run, random: run.stack.reset(), 2),
}
DISPATCHED_KINDS = DISPATCHER_KINDS | {
    name: kind for name, kind in KINDS.items() if kind.excludes == "redis" or "kill" in name
}


class DispatchedRun:
    """Users add, suspend, resume, promote and delete jobs. A pod runs for a few seconds."""

    def __init__(self, plan, redis, stack):
        self.plan, self.redis, self.stack, self.patience = plan, redis, stack, plan.patience
        self.orders, self.crew = orders_of(stack), Crew(stack, plan.workers, 2, plan.without)
        self.locks = defaultdict(threading.Lock)
        self.violations, self.injected = [], Counter()
        self._dice, self._edits, self._first_seen = random.Random(plan.seed), 0, {}

    def go(self):
        with Clusters(east=2, west=2) as self.clusters:
            self.clusters.hub.create(
                {"kind": "PriorityClass", "metadata": {"name": "up"}, "value": 9}
            )
            self.clusters.watch(self.stack)
            self._command = (*MOORAGE, "dispatch", *self.clusters.flags())
            self.roles = {"dispatch": [self.stack.spawn(*self._command) for _ in range(2)]}
            with background(self.crew.supervise, self._supervise, self._run_pods):
                with background(self._edit):
                    self.inject_all()
                    eventually(lambda: self._edits >= self.plan.events, self.patience)
                self._settles()
        violations = list(dict.fromkeys(self.violations + self.crew.surprises))
        return Report(self._edits, self.injected, violations)

    def inject_all(self):
        for name in self.plan.schedule(DISPATCHED_KINDS):
            time.sleep(2)
            DISPATCHED_KINDS[name].inject(self, self._dice)
            self.injected[name] += 1

    def _supervise(self, stop):
        while not stop.wait(0.2):
            for place, process in enumerate(pair := self.roles["dispatch"]):
                if process.poll() is not None:
                    if process.returncode != -signal.SIGKILL:
                        self.violations.append(f"exit: a dispatcher ended: {process.returncode}")
                    pair[place] = self.stack.spawn(*self._command)

    def _edit(self, stop):
        dice, hub = self._dice, self.clusters.hub
        while not stop.wait(1 / self.plan.rate):
            with self.locks["planes"], suppress(Refused):
                live = [each for each in hub.list("Job") if not condition(each, "Complete")]
                if len(live) < _MOST_UNFINISHED:
                    size = dice.choice([(2, 1), (4, 1), (8, 1), (8, 2)])
                    hub.create(job(f"j{self._edits}", *size, marks=_MOVABLE))
                elif (name := (one := dice.choice(live))["metadata"]["name"]) and one["spec"][
                    "suspend"
                ]:
                    self.clusters.edit(name, spec={"suspend": False})
                elif (odds := dice.random()) < 0.2:
                    self.clusters.edit(name, spec={"suspend": True})
                elif odds < 0.4:
                    self.clusters.edit(name, metadata={"labels": {"moorage/priority-class": "up"}})
                elif odds < 0.5:
                    path = hub.path("Job", name, NAMESPACE)
                    hub.request("DELETE", path, {"propagationPolicy": "Background"})
                self._edits += 1

    def _run_pods(self, stop):
        """As kubelets do. A pod takes a second to stop, in which it could run beside another."""
        while not stop.wait(0.2):
            with self.locks["planes"]:
                pods = self.clusters.pods()
                if twice := _run_twice(pods):  # The members were listed in turn, so look again.
                    self.violations += sorted(twice & _run_twice(self.clusters.pods()))
                for member, pod in ((m, pod) for m, some in pods.items() for pod in some):
                    is_leaving = "deletionTimestamp" in pod["metadata"]
                    stage = pod["metadata"]["uid"], is_leaving
                    age = time.monotonic() - self._first_seen.setdefault(stage, time.monotonic())
                    if age > (1 if is_leaving else 3):
                        self.clusters.set_phase(
                            member, pod, "Failed" if is_leaving else "Succeeded"
                        )
                for plane in self.clusters.members.values():
                    for pod in plane.list("Pod"):
                        if (
                            "deletionTimestamp" in pod["metadata"]
                            and pod["status"]["phase"] == "Failed"
                        ):
                            with suppress(Refused):
                                plane.delete("Pod", pod["metadata"]["name"], NAMESPACE)

    def _settles(self):
        deadline = time.monotonic() + self.patience
        while (found := self._wrong_at_rest()) and time.monotonic() < deadline:
            time.sleep(1)
        self.violations += found

    def _wrong_at_rest(self):
        jobs = {each["metadata"]["name"]: each for each in self.clusters.hub.list("Job")}
        wrong = [
            f"unfinished: {name}: {each['metadata'].get('annotations')} {each['status']}"
            for name, each in jobs.items()
            if "deletionTimestamp" in each["metadata"]
            or not (condition(each, "Complete") or condition(each).get("reason") == "Suspended")
        ]
        copies = Counter(
            each["metadata"]["name"]
            for plane in self.clusters.members.values()
            for each in plane.list("Job")
        )
        complete = Counter(name for name, each in jobs.items() if condition(each, "Complete"))
        # A job that completes while its copy is being deleted ends with none.
        kept = Counter(name for name in complete if Run.of(jobs[name]).phase is not Phase.STOPPING)
        amiss = (copies - complete) + (kept - copies)
        return wrong + [f"copies: {amiss}"] * bool(amiss)


def _run_twice(pods):
    runs = defaultdict(set)
    for pod in (pod for some in pods.values() for pod in some):
        labels = pod["metadata"]["labels"]
        runs[labels["job-name"]].add(labels["controller-uid"])
    return {f"twice: {name}" for name, copies in runs.items() if len(copies) > 1}
