"""The real schedule on a clock of its own, over members whose pods a test moves by hand."""

from dataclasses import replace
from itertools import count

from moorage.api.events import Reference
from moorage.api.member import MEMBER_KINDS
from moorage.api.policies.budget import Budget
from moorage.estimate.report.fact_writer import FactWriter
from moorage.schedule.arrival import Arrival
from moorage.schedule.explain.ahead import expected_starts
from moorage.schedule.explain.explanation import explanation_of
from moorage.schedule.holds.timers import tend
from moorage.schedule.intake import finish_binding, put_binding
from moorage.schedule.plan import serve
from moorage.schedule.snapshot import classes_in
from moorage.schedule.state import Schedule
from moorage.store.bindings.submission import submitted
from tests.support.fleets import budget, reason
from tests.support.manifests import node
from tests.support.waves import snapshot

GPU, RACK = "nvidia.com/gpu", "example.com/rack"


def gpu_nodes(*racks, gpus=8):
    """One for each rack that is named."""
    return [node(f"n{n}", 64, labels={RACK: rack}, **{GPU: gpus}) for n, rack in enumerate(racks)]


def pod_spec(gpus, cpu=1, **fields):
    resources = {"requests": {"cpu": cpu}, "limits": {GPU: gpus}}
    return {"containers": [{"name": "main", "image": "work", "resources": resources}], **fields}


def job(name, gpus=8, pods=1, limit=None, namespace="ml", marks=None, on_pods=None, **fields):
    """`marks` are its annotations and `on_pods` its template's. Other fields go in the pod."""
    own = {field: fields.pop(field) for field in ("suspend", "completions") if field in fields}
    pod = pod_spec(gpus, terminationGracePeriodSeconds=0, restartPolicy="Never", **fields)
    spec = {"parallelism": pods, "completions": pods, "activeDeadlineSeconds": limit, **own}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": namespace, "annotations": marks or {}},
        "spec": spec | {"template": {"metadata": {"annotations": on_pods or {}}, "spec": pod}},
    }


def pod_of(name, index, on, gpus=8, phase="Running", kind="Job"):
    owner = {"kind": kind, "name": name, "controller": True}
    metadata = {"name": f"{name}-{index}", "namespace": "ml", "ownerReferences": [owner]}
    spec = pod_spec(gpus, nodeName=on)
    return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": phase}}


class Fleet:
    """Each step runs the scheduler until it is at rest."""

    def __init__(self, **objects):
        self.schedule = Schedule(snapshot(**dict.fromkeys(objects, ())))
        self._events, self._writers = count(1), {name: FactWriter() for name in objects}
        self.start = self.schedule.now
        for name, own in objects.items():
            self.report(*own, member=name)

    def report(self, *objects, gone=(), member="a"):
        writer, holds = self._writers[member], self.schedule.holds_in(member)
        for change, some in (writer.remove, gone), (writer.put, objects):
            for obj in some:
                change(MEMBER_KINDS[obj["kind"]].parse(obj))
        holds.has_grown |= holds.member.apply(writer.changes())
        holds.heard.source = "watch"
        holds.settle()
        self.schedule.set_classes(classes_in(h.member for h in self.schedule.members.values()))
        self.cycle()

    def submit(self, *manifests, priority=0):
        for manifest in manifests:
            arrival = Arrival.of(*submitted(manifest, priority=priority))
            put_binding(self.schedule, self._event(), arrival, {})
            self.cycle()

    def finish(self, *names):
        for name in names:
            finish_binding(self.schedule, self._event(), Reference.to(self[name].key))
        self.cycle()

    def set_budget(self, namespace="ml", annotations=None, **overall):
        given = Budget.parse(budget("all", namespace, annotations, **overall))
        self.schedule.put_budget(given.key, given)
        self.cycle()

    def wait(self, seconds):
        schedule = self.schedule
        schedule.advance(schedule.now + seconds)
        for name, holds in schedule.members.items():
            holds.heard.reported, age = schedule.now, schedule.snapshot.rules.hold_seconds
            if holds.member.facts.owners() or any(r.runs for r in schedule.records.values()):
                tend(holds, schedule.now, age, lambda key, name=name: schedule.outlasts(name, key))
        self.cycle()

    def cycle(self):
        schedule = self.schedule
        schedule.advance(schedule.now + 1e-3)
        schedule.follow_jobs(schedule.members)
        grown = [name for name, holds in schedule.members.items() if holds.has_grown]
        for name in grown:
            schedule.members[name].has_grown = False
        schedule.room_grew(grown)
        for key in sorted(schedule.unsized):
            schedule.size(schedule.prepare(schedule.records[key]))
        list(serve(schedule))

    def __getitem__(self, name):
        return next(r for r in self.schedule.records.values() if r.key.endswith(f"/{name}-job"))

    def reasons(self, *names):
        return [reason(self[name].binding) for name in names]

    def use(self, resource=GPU, namespace="ml"):
        return self.schedule.budgets.use.get(namespace, {}).get(resource, 0)

    def held(self, name, member="a"):
        hold = self.schedule.holds_in(member).member.holds.get(self[name].key)
        spots = (spot for part in (hold.parts if hold else ()) for spot in part.spots.items())
        return {account.removeprefix("load/"): pods for account, pods in spots}

    def starts_after(self, name):
        """Its expected start, in whole seconds from the beginning."""
        at = expected_starts(self.stored(), {self[name].key}).get(self[name].key)
        return at and round(at - self.start)

    def explain(self, name):
        return explanation_of(self[name], self.stored())

    def stored(self):
        """What a command would read."""
        schedule = self.schedule
        others = list(schedule.records.values())
        return replace(schedule.snapshot, others=others, use=schedule.budgets.use)

    def _event(self):
        return f"{next(self._events)}-0"
