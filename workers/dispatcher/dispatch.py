"""One spell as the leading dispatcher: look at each job that has changed, and take its next step.

The hub is the record. Nothing here needs to be remembered, so starting afresh repairs any loss.
"""

import heapq
import logging
import time
from collections.abc import Mapping
from functools import partial

from moorage.api.base import Json, to_timestamp
from moorage.api.errors import MoorageError
from moorage.api.events import Reference, stream_order
from moorage.api.kinds.table import end_of
from moorage.kube.connection import Connection, KubeError
from moorage.store import backoff
from moorage.store.connection import Store
from moorage.workers.dispatcher import bindings, status
from moorage.workers.dispatcher.carried import Refused
from moorage.workers.dispatcher.job import Job, Refusal, next_step
from moorage.workers.dispatcher.marks import HUB_UID, MANAGER, Name, Phase, Run, is_copy_of
from moorage.workers.dispatcher.positions import tell_positions
from moorage.workers.dispatcher.servers import Server
from moorage.workers.dispatcher.steps import Steps, Then, Work
from moorage.workers.dispatcher.view import View
from moorage.workers.leading.election import Term
from moorage.workers.leading.outbox import Outbox
from moorage.workers.leading.recorder import Recorder

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_PATIENCE_SECONDS = 30
"""For a member that is out of reach, or that Redis has not heard of yet."""
_REFUSED_SECONDS = 120


class Dispatch:
    def __init__(
        self, store: Store, term: Term, hub: Connection, members: Mapping[str, Connection]
    ) -> None:
        self._store, self._inbox = store, term.inbox
        self._outbox = Outbox(store, term.leadership)
        self.view = view = View(store, term, hub, members, self._outbox)
        self._steps, self._recorder = (
            Steps(store, view.hub, view.members),
            Recorder(view.hub.api, MANAGER),
        )
        self._jobs: dict[str, Job] = {}
        """By the key of each one's binding."""
        self._due: set[Name] = set()
        self._later: list[tuple[float, Name]] = []
        self._busy, self._began, self._may_publish = 0, time.monotonic(), False

    def run(self) -> None:
        inbox, view = self._inbox, self.view
        try:
            view.start()
            inbox.spawn(partial(self._recorder.run, lambda: self._busy > 0, inbox.closed))
            inbox.spawn(partial(tell_positions, self._store, view.hub, self._waiting, inbox.closed))
            while view.hub.unlisted and not inbox.closed.is_set():
                inbox.handle(_TICK_SECONDS)
            while not inbox.closed.is_set():
                self._look_at_what_changed()
                inbox.handle(_TICK_SECONDS)
        finally:
            inbox.closed.set()
            view.close()

    def trouble(self) -> str:
        return self.view.hindrance(self.view.hub)

    def _look_at_what_changed(self) -> None:
        view = self.view
        if not self._may_publish and self._can_adopt():
            self._may_publish = view.has_all_changed = True
        self._due |= view.changed
        view.changed.clear()
        for key, event in view.answered.items():
            self._note_answer(key, event)
        view.answered.clear()
        while self._later and self._later[0][0] <= time.monotonic():
            self._due.add(heapq.heappop(self._later)[1])
        has_all_changed, view.has_all_changed = view.has_all_changed, False
        if has_all_changed:
            self._due |= {name for name, obj in view.hub.objects.items() if _is_a_job(obj)}
            self._due |= {name for member in view.members.values() for name in member.objects}
        due, self._due = self._due, set()
        for name in sorted(due, key=self._turn_of):
            self._look_at(name)
        if has_all_changed:
            self._forget_the_unknown()
        for receipt in self._outbox.flush():
            if job := self._jobs.get(receipt.key):
                job.sent = receipt.event_id

    def _can_adopt(self) -> bool:
        """After Redis was emptied, running jobs must count in their budgets before others start."""
        view = self.view
        for name, obj in view.hub.objects.items():
            if (run := Run.of(obj)) and not (name.key in view.records or _has_ended(obj)):
                member = view.members.get(run.member)
                if not (member and member.knows(name) and run.member in view.in_the_fleet):
                    return time.monotonic() > self._began + _PATIENCE_SECONDS
        return True

    def _turn_of(self, name: Name) -> tuple[bool, str, Name]:
        obj = self.view.hub.objects.get(name)
        return not (obj and Run.of(obj)), obj["metadata"]["creationTimestamp"] if obj else "", name

    def _note_answer(self, key: str, event: str) -> None:
        if job := self._jobs.get(key):
            if job.sent not in ("", "*") and stream_order(event) >= stream_order(job.sent):
                job.sent = ""
            self._due.add(job.name)
        elif key in self.view.records:
            self.view.has_all_changed = True

    def _look_at(self, name: Name) -> None:
        hub, job = self.view.hub.objects.get(name), self._jobs.get(name.key)
        if job and job.name != name:
            if hub:
                log.warning("another kind's job has this name", extra=_about(name))
                self._look_in(_PATIENCE_SECONDS, name)
            return
        if job and job.is_busy:
            return  # It is looked at again when its step ends.
        if hub is None:
            self._jobs.pop(name.key, None)
            self._let_go(name.key, name)
            return
        if job is None or job.hub["metadata"]["uid"] != hub["metadata"]["uid"]:
            job = self._jobs[name.key] = Job(name)
        try:
            self._serve(self._filled(job, hub))
        except MoorageError:
            raise
        except Exception as error:  # One job's fault must hold up no other.
            log.error("internal fault: %s", type(error).__name__, extra=_about(name))
            self._look_in(_PATIENCE_SECONDS, name)

    def _filled(self, job: Job, hub: Json) -> Job:
        view, name = self.view, job.name
        found = ((member, each.objects.get(name)) for member, each in view.members.items())
        job.copies = {member: obj for member, obj in found if obj and is_copy_of(hub, obj)}
        record = view.records.get(name.key)
        job.record = record if record and record.uid == hub["metadata"]["uid"] else None
        job.hub, job.run = hub, Run.of(hub)
        job.refusals = {
            m: each for m, each in job.refusals.items() if each.until > time.monotonic()
        }
        job.has_lost_its_room &= bool(job.targets)
        for member in () if job.run else job.targets - job.refusals.keys():
            if why := view.out_of_reach(member, name, _PATIENCE_SECONDS):
                self._refuse(job, member, why)
            elif member in view.members and not view.members[member].knows(name):
                self._look_in(1, name)
        bindings.refresh(job, view.members, view.classes, self._store)
        return job

    def _serve(self, job: Job) -> None:
        view, name = self.view, job.name
        known = {member for member, each in view.members.items() if each.knows(name)}
        if self._may_publish and self._is_clear(job, known) and (due := bindings.due_event(job)):
            self._outbox.put_binding(name.key, due)
            job.sent, job.is_current, job.has_lost_its_room = "*", False, False
        if not view.hub.knows(name):
            return
        if step := next_step(job, known, view.removed):
            self._begin(job, *self._steps.work_for(job, step), step.member)
        elif cause := status.cause_of(job):
            self._report(job, cause)

    def _is_clear(self, job: Job, known: set[str]) -> bool:
        """A run's size is its copy's, and it can be adopted only in a member that Redis knows."""
        if job.run is None or job.end or job.run.phase is Phase.STOPPING:
            return True
        return job.run.member in self.view.in_the_fleet and (
            job.run.member in known or not job.targets
        )

    def _report(self, job: Job, cause: status.Cause) -> None:
        name, hub, has = job.name, job.hub, job.hub.get("status") or {}
        before = has if job.status is None or status.last_said(has) else job.status
        wanted = status.status_for(job, cause, before, to_timestamp(time.time()))
        if wanted in (has, job.status):
            return
        is_news = status.is_news(cause, status.last_said(before))

        def write() -> Then:
            then = self._steps.write_status(name, hub, wanted)
            if is_news:
                subject = {"apiVersion": hub["apiVersion"], "uid": hub["metadata"]["uid"]}
                subject |= {"kind": name.kind, "namespace": name.namespace, "name": name.name}
                is_well = cause.is_placed or job.is_suspended
                said = status.last_said(wanted)
                verdict = {"reason": said["reason"], "message": said["message"]}
                self._recorder.record(
                    subject, verdict | {"type": "Normal" if is_well else "Warning"}
                )
            return then

        self._begin(job, self.view.hub, write, "")

    def _begin(self, job: Job, server: Server, work: Work, member: str) -> None:
        job.is_busy, self._busy = True, self._busy + 1

        def attempt() -> None:
            then: Then | Exception
            try:
                then = work()
            except Exception as error:
                then = error
            self._inbox.post(partial(self._end, job, member, then))

        # In a burst, jobs that have begun to start go first, and those that only wait go last.
        server.submit(attempt, rank=0 if job.run else 1 if job.targets else 2)

    def _end(self, job: Job, member: str, then: Then | Exception) -> None:
        job.is_busy, self._busy = False, self._busy - 1
        if isinstance(then, Refused):
            log.warning("%s has rejected it; its status says why", member, extra=_about(job.name))
            self._refuse(job, member, str(then))
        elif isinstance(then, MoorageError) and not isinstance(then, KubeError):
            raise then
        elif isinstance(then, Exception):
            job.failures += 1
            is_a_race = isinstance(then, KubeError) and then.status in (404, 409)
            said = then if isinstance(then, KubeError) else type(then).__name__
            log.log(
                logging.DEBUG if is_a_race else logging.WARNING, "%s", said, extra=_about(job.name)
            )
            self._look_in(
                backoff.delay(backoff.QUICK, job.failures) / (10 if is_a_race else 1), job.name
            )
            return
        else:
            job.failures = 0
            then(job)
        self._due.add(job.name)

    def _refuse(self, job: Job, member: str, why: str) -> None:
        job.refusals[member] = Refusal(time.monotonic() + _REFUSED_SECONDS, why)
        self._look_in(_REFUSED_SECONDS + 1, job.name)

    def _look_in(self, seconds: float, name: Name) -> None:
        heapq.heappush(self._later, (time.monotonic() + seconds, name))

    def _forget_the_unknown(self) -> None:
        """Bindings whose jobs left the hub while no dispatcher ran."""
        names = {name.key: name for member in self.view.members.values() for name in member.objects}
        for key in self.view.records.keys() - self._jobs.keys():
            self._let_go(key, names.get(key))

    def _let_go(self, key: str, name: Name | None) -> None:
        """A job that is absent from the hub was not cancelled, so its copy runs to its end."""
        view = self.view
        if (record := view.records.get(key)) is None or view.hub.unlisted:
            return
        for member in filter(None, map(view.members.get, set(record.targets) - view.removed)):
            copy = member.objects.get(name) if name else None
            is_its_own = copy and copy["metadata"]["labels"][HUB_UID] == record.uid
            if view.hindrance(member) or (copy and is_its_own and not _has_ended(copy)):
                return
        named = Reference.to(key)
        self._outbox.delete_binding(key, named.metadata.to_dict() | {"uid": record.uid})
        del view.records[key]

    def _waiting(self) -> dict[str, tuple[Name, Json]]:
        """For another thread."""
        jobs = list(self._jobs.items())
        return {
            key: (job.name, job.hub)
            for key, job in jobs
            if job.hub and not (job.run or job.targets)
        }


def _is_a_job(obj: Json) -> bool:
    return obj["kind"] not in ("PriorityClass", "FederatedResourceQuota")


def _has_ended(obj: Json) -> bool:
    return end_of(obj["apiVersion"], obj["kind"], obj.get("status")) is not None


def _about(name: Name) -> dict[str, str]:
    return {"action": "dispatch", "binding": name.key}
