"""Has a job decided again when its pods stay unschedulable in the member that it was given."""

import logging
import time

from moorage.estimate.facts import POOL
from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.settling import stuck_replicas
from moorage.place.inputs.demand import is_job
from moorage.place.inputs.placement import is_one_cluster
from moorage.store.bindings.records import read_records, report_stuck
from moorage.store.connection import Store

log = logging.getLogger(__name__)

_JOBS_SECONDS, _LOOK_SECONDS = 600, 60


class StrandedJobs:
    """A job with a Pending pod still has its hold, which names its binding."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._next = 0.0

    def report(self, member: Member) -> None:
        """A job that fits nowhere else stays, so it is reported again and again.

        One that awaits a pool's node is left to that pool's own timer.
        """
        given = self._store.settings.stranded_seconds
        seconds = given or _JOBS_SECONDS
        if time.monotonic() < self._next:
            return
        self._next, since = (
            time.monotonic() + min(seconds / 2, _LOOK_SECONDS),
            time.time() - seconds,
        )
        stuck = {
            key: pods
            for key, hold in member.holds.items()
            if (pods := stuck_replicas(member, hold.owner, since))
            and not any(account.startswith(POOL) for account in hold.debits)
        }
        for binding in (record.binding for record in read_records(self._store, list(stuck))):
            is_whole = is_one_cluster(binding.spec.placement) and member.name in binding.targets
            if is_whole and (given or is_job(binding)):
                extra = {"action": "stranded", "binding": binding.key, "member": member.name}
                log.info("its pods cannot start", extra=extra)
                report_stuck(self._store, binding.key, {member.name: stuck[binding.key]})
