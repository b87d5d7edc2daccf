"""The short fault run beside dispatchers, and proof that its check can fail."""

import pytest

from tests.faults.dispatched import DISPATCHER_KINDS, DispatchedRun
from tests.faults.harness import Plan, run
from tests.faults.test_harness import SHORT
from tests.support import jobs
from tests.support.servers import eventually

SIZE = {"events": 30, "rate": 5, "workers": 1, "redis": "managed", "settings": SHORT}


@pytest.mark.long
def test_no_fault_has_a_job_run_twice_or_go_unfinished(tmp_path):
    class WithATwin(DispatchedRun):
        def inject_all(self):
            super().inject_all()
            twin = jobs.job("twin", 0)
            for plane in self.clusters.members.values():
                plane.create(twin)
            eventually(lambda: self.violations)
            for plane in self.clusters.members.values():
                plane.request(
                    "DELETE", plane.path("Job", "twin", "ml"), {"propagationPolicy": "Background"}
                )

    kinds = tuple(DISPATCHER_KINDS)
    report = run(Plan(faults=len(kinds), kinds=kinds, **SIZE), tmp_path, WithATwin)
    assert report.violations == ["twice: twin"]
    assert report.faults.keys() == set(kinds)
