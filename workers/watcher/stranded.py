"""Has a job decided again when its pods stay unschedulable in the member that it was given."""

import logging
import time

from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.settling import stuck_replicas
from moorage.place.inputs.placement import is_one_cluster
from moorage.store.bindings.records import read_records, report_stuck
from moorage.store.connection import Store

log = logging.getLogger(__name__)


class StrandedJobs:
    """A job with a Pending pod still has its hold, which names its binding."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._next = 0.0

    def report(self, member: Member) -> None:
        """A job that fits nowhere else stays, so it is reported again and again."""
        seconds = self._store.settings.stranded_seconds
        if seconds is None or time.monotonic() < self._next:
            return
        self._next, since = time.monotonic() + seconds / 2, time.time() - seconds
        stuck = {
            key: pods
            for key, hold in member.holds.items()
            if (pods := stuck_replicas(member, hold.owner, since))
        }
        for binding in (record.binding for record in read_records(self._store, list(stuck))):
            if is_one_cluster(binding.spec.placement) and member.name in binding.targets:
                extra = {"action": "stranded", "binding": binding.key, "member": member.name}
                log.info("its pods cannot start", extra=extra)
                report_stuck(self._store, binding.key, {member.name: stuck[binding.key]})
