"""Carrying out a job's steps. Each runs in a thread of the server that it waits for.

A step is given only what it needs, since the job goes on changing. It returns what the thread that
owns the job is then to do.
"""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus

from moorage.api.base import Json, to_seconds
from moorage.kube.connection import KubeError
from moorage.store.bindings.held_nodes import has_hold, held_nodes
from moorage.store.connection import Store
from moorage.workers.dispatcher.carried import Refused, carry, is_final, to_carry
from moorage.workers.dispatcher.copies import copy_for
from moorage.workers.dispatcher.job import Do, Job, Step
from moorage.workers.dispatcher.marks import Name, Run, is_copy_of, patch_for
from moorage.workers.dispatcher.servers import Server

log = logging.getLogger(__name__)

Then = Callable[[Job], None]
Work = Callable[[], Then]

_JSON_PATCH = "application/json-patch+json"
_FRESH_SECONDS = 60


class Steps:
    def __init__(self, store: Store, hub: Server, members: Mapping[str, Server]) -> None:
        self._store, self._hub, self._members = store, hub, members

    def work_for(self, job: Job, step: Step) -> tuple[Server, Work]:
        name, hub = job.name, job.hub
        if step.do is Do.NOTE:
            return self._hub, partial(self._note, name, hub, step.run)
        if step.do is Do.CLAIM:
            assert step.run is not None
            placed = job.record.binding.status.last_scheduled_time if job.record else None
            return self._hub, partial(self._claim, name, hub, step.run, placed)
        member = self._members[step.member]
        if step.do is Do.CREATE:
            domains = job.record.domains.get(step.member, {}) if job.record else {}
            return member, partial(self._create, name, hub, step.member, job.copy, domains)
        if step.do is Do.DELETE:
            return member, partial(self._delete, name, step.member, job.copies[step.member])
        return member, partial(self._confirm, name, hub, member)

    def write_status(self, name: Name, hub: Json, status: Json) -> Then:
        """It replaces the status whole, and only that of this very job."""
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": hub["metadata"]["uid"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        written = None
        try:
            written = self._hub.request("PATCH", f"{name.path}/status", patch, _JSON_PATCH)
        except KubeError as error:
            if not is_final(error) or error.status == HTTPStatus.FORBIDDEN:
                raise
            log.warning("its status was refused: %s", error, extra=_about("status", name))

        def then(job: Job) -> None:
            job.status = status
            if written:
                self._hub.note(name, written)

        return then

    def _claim(self, name: Name, hub: Json, run: Run, placed: str | None) -> Then:
        """A hold expires if the dispatcher was away for long, and the room may be another's."""
        is_fresh = placed and self._store.now() - to_seconds(placed) < _FRESH_SECONDS
        if is_fresh or has_hold(self._store, name.key, run.member):
            return self._note(name, hub, run)
        return lambda job: setattr(job, "has_lost_its_room", True)

    def _note(self, name: Name, hub: Json, run: Run | None) -> Then:
        written = self._hub.request("PATCH", name.path, patch_for(hub, run))
        said = f"{run.phase} in {run.member}" if run else "It runs nowhere"
        log.info("%s", said, extra=_about("dispatch", name))

        def then(job: Job) -> None:
            job.is_gone = job.has_carried = False
            self._hub.note(name, written)

        return then

    def _create(
        self, name: Name, hub: Json, where: str, copy: Json | None, domains: Mapping[str, str]
    ) -> Then:
        member = self._members[where]
        carried = to_carry(hub, self._hub, member)
        try:
            if copy is None:
                nodes = held_nodes(self._store, name.key).get(where, {})
                copy = _created(member, name, hub, copy_for(hub, nodes, domains))
            for each in carried:
                carry(each, copy, member)
        except KubeError as error:
            raise Refused(error.message or error.reason) if is_final(error) else error from None

        def then(job: Job) -> None:
            job.has_carried, job.is_gone = True, False
            member.note(name, copy)

        return then

    def _delete(self, name: Name, where: str, copy: Json) -> Then:
        member, only_that = self._members[where], {"uid": copy["metadata"]["uid"]}
        options = {"propagationPolicy": "Foreground", "preconditions": only_that}
        left = member.request("DELETE", name.path, options)
        is_there = left["kind"] != "Status"
        return lambda _: member.note(name, left) if is_there else member.forget(name)

    def _confirm(self, name: Name, hub: Json, member: Server) -> Then:
        if (found := member.find(name)) and is_copy_of(hub, found):
            return lambda _: member.note(name, found)
        return lambda job: setattr(job, "is_gone", True)


def _created(member: Server, name: Name, hub: Json, copy: Json) -> Json:
    try:
        return member.request("POST", name.parent, copy)
    except KubeError as error:
        if error.status != HTTPStatus.CONFLICT or not (there := member.find(name)):
            raise
    if not is_copy_of(hub, there):
        raise Refused(f"it has another {name.kind} of that name")
    return there


def _about(action: str, name: Name) -> dict[str, str]:
    return {"action": action, "binding": name.key}
