"""Faults beside bridges and watchers. One API server is both Karmada and its only member.

The checks read that server, never Moorage's own sums. Every pod asks for one CPU.
"""

import random
import signal
import threading
import time
from collections import Counter, defaultdict

from tests.faults.crew import Crew, orders_of
from tests.faults.harness import Report, background
from tests.faults.injections import KINDS, Kind
from tests.faults.traffic import persistently
from tests.support import karmada, live
from tests.support.control_plane import pod
from tests.support.karmada import NAMESPACE, is_observed, reason_of, targets
from tests.support.proxy import Proxy
from tests.support.servers import eventually
from tests.support.stack import MOORAGE, kill

CPUS, _NAMES = 40, 24
_LEAD_AND_MORE_SECONDS = 8


def _leader(run, role):
    """The process that said last that it leads, or either."""
    return max(run.roles[role], key=lambda each: "leading" in karmada.output(run.stack, each))


def killing(role):
    return lambda run, random: kill(_leader(run, role))


def stopping(role):
    def stop(run, random):
        """Until the other leads, so that it wakes with plans that are out of date."""
        kill(process := _leader(run, role), signal.SIGSTOP)
        time.sleep(_LEAD_AND_MORE_SECONDS)
        kill(process, signal.SIGCONT)

    return stop


def _restart_api_server(run, random):
    with run.locks["plane"]:
        run.plane.restart_api_server()


def _silence_api_server(run, random):
    run.proxy.silence()
    time.sleep(random.uniform(1, 6))
    run.proxy.resume()


ROLE_KINDS = {
    "kill-bridge": Kind(killing("bridge"), 4),
    "kill-watcher": Kind(killing("watch"), 4),
    "stop-bridge": Kind(stopping("bridge"), 2),
    "stop-watcher": Kind(stopping("watch"), 2),
    "restart-api-server": Kind(_restart_api_server, 1),
    "silence-api-server": Kind(_silence_api_server, 2),
}
BRIDGED_KINDS = ROLE_KINDS | {
    name: kind for name, kind in KINDS.items() if kind.excludes == "redis" or "kill" in name
}


class BridgedRun:
    """Its faults come one after another, but with no wait for Moorage to recover."""

    def __init__(self, plan, redis, stack):
        self.plan, self.redis, self.stack, self.patience = plan, redis, stack, plan.patience
        self.orders, self.crew = orders_of(stack), Crew(stack, plan.workers, 2, plan.without)
        self.locks = defaultdict(threading.Lock)
        self.violations, self.injected = [], Counter()
        self._dice, self._edits = random.Random(plan.seed), 0

    def go(self):
        with karmada.Karmada() as self.plane, Proxy(self.plane.port) as self.proxy:
            self._start_roles()
            with background(self.crew.supervise, self._supervise, self._run_pods):
                with background(self._edit):
                    self.inject_all()
                    eventually(lambda: self._edits >= self.plan.events, self.patience)
                self._settles()
        violations = self.violations + self.crew.surprises
        return Report(self._edits, self.injected, violations)

    def inject_all(self):
        for name in self.plan.schedule(BRIDGED_KINDS):
            time.sleep(1)
            BRIDGED_KINDS[name].inject(self, self._dice)
            self.injected[name] += 1

    def _start_roles(self):
        live.grant_watcher(self.plane)
        self.plane.add_node("n", cpu=str(CPUS))
        token = self.plane.service_account_token("moorage-bridge", "moorage-bridge")
        self._flags = {
            "bridge": f"--karmada={self.plane.kubeconfig(token, server=self.proxy.url)}",
            "watch": f"--member=a={live.watcher_kubeconfig(self.plane, self.proxy.url)}",
        }
        self.roles = {role: [self._spawn(role), self._spawn(role)] for role in self._flags}
        # Its summary has no room, so whatever is placed went by the watcher.
        karmada.join(self.plane, self.stack, karmada.cluster("a", cpu=0))
        live.catches_up(self.stack, "a", self.plane)

    def _spawn(self, role):
        return self.stack.spawn(*MOORAGE, role, self._flags[role])

    def _supervise(self, stop):
        while not stop.wait(0.2):
            for role, pair in self.roles.items():
                for place, process in enumerate(pair):
                    if process.poll() is not None:
                        if process.returncode != -signal.SIGKILL:
                            self.violations.append(f"exit: a {role} ended: {process.returncode}")
                        pair[place] = self._spawn(role)

    def _edit(self, stop):
        while not stop.wait(1 / self.plan.rate):
            name, replicas = f"b{self._dice.randrange(_NAMES)}", self._dice.randint(1, 5)
            with self.locks["plane"]:
                found = self.plane.find("ResourceBinding", name, NAMESPACE)
                if not found:
                    self.plane.add(karmada.binding(name, replicas=replicas))
                elif self._dice.random() < 0.3:
                    self.plane.delete("ResourceBinding", name, NAMESPACE)
                # Growing back before a cut is written takes its room unasked, in Karmada too.
                elif _written(found) <= found["spec"]["replicas"]:
                    self.plane.edit(name, replicas=replicas)
                self._edits += 1

    def _run_pods(self, stop):
        """As Karmada's controllers and the member's do, for what the bridge has written."""
        running = set()
        while not stop.wait(0.2):
            with self.locks["plane"]:
                wanted = {
                    (found["metadata"]["name"], found["metadata"]["uid"], index)
                    for found in self.plane.list("ResourceBinding")
                    for index in range(min(_written(found), found["spec"]["replicas"]))
                }
                if len(wanted) > CPUS:
                    self.violations.append(f"overcommitted: {len(wanted)} pods on {CPUS} CPUs")
                for gone in running - wanted:
                    self.plane.delete("Pod", _pod(*gone)["metadata"]["name"], NAMESPACE)
                for new in wanted - running:
                    self.plane.create(_pod(*new))
                running = wanted

    def _settles(self):
        deadline = time.monotonic() + self.patience
        while (found := persistently(self._wrong_at_rest)) and time.monotonic() < deadline:
            time.sleep(0.5)
        self.violations += found

    def _wrong_at_rest(self):
        bindings = {b["metadata"]["name"]: b for b in self.plane.list("ResourceBinding")}
        free = CPUS - sum(map(_written, bindings.values()))
        wrong = [f"unwritten: {b}" for b in bindings.values() if not _is_right(b, free)]
        stored = {each.metadata.name: each.targets for each in self.stack.client.bindings()}
        if stored != {name: targets(each) for name, each in bindings.items()}:
            wrong.append(f"unlike: Redis has {stored}")
        if not live.is_current(self.stack, "a", self.plane):
            wrong.append("stale: the stored member is not as a fresh list")
        if held := live.held_pods(self.stack, "a"):
            wrong.append(f"held: {held} pods")
        return wrong


def _written(binding):
    return sum(targets(binding).values())


def _is_right(binding, free):
    missing = binding["spec"]["replicas"] - _written(binding)
    if reason_of(binding) == "Success":
        return is_observed(binding) and not missing
    return reason_of(binding) == "Unschedulable" and missing > free


def _pod(name, uid, index):
    made = pod(f"{name}-{uid[:8]}-{index}", "1", NAMESPACE, nodeName="n")
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": uid}
    made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return made
