"""The short fault run beside bridges and watchers, and proof that its checks can fail."""

import signal

import pytest

from tests.faults.bridged import ROLE_KINDS, BridgedRun
from tests.faults.harness import Plan, run
from tests.faults.test_harness import SHORT, headings
from tests.support.karmada import binding
from tests.support.servers import eventually
from tests.support.stack import kill

pytestmark = pytest.mark.long

SIZE = {"events": 50, "rate": 10, "workers": 1, "redis": "managed", "settings": SHORT}


def test_faults_of_bridges_watchers_and_the_api_server_break_no_promise(tmp_path):
    kinds = (*ROLE_KINDS, "move-primary")
    report = run(Plan(faults=len(kinds), kinds=kinds, **SIZE), tmp_path, BridgedRun)
    assert report.violations == []
    assert report.faults.keys() == set(kinds)


def test_each_check_fails_when_its_role_does(tmp_path):
    class Broken(BridgedRun):
        def freeze(self, role):
            for process in self.roles[role]:
                kill(process, signal.SIGSTOP)

        def inject_all(self):
            self.freeze("watch")
            eventually(lambda: "overcommitted" in headings(self.violations), 120)
            self.freeze("bridge")
            self.plane.add(binding("unheard"))
            self.patience = 1

    plan = Plan(without="holds", **SIZE | {"events": 0, "rate": 20})
    found = headings(run(plan, tmp_path, Broken).violations)
    assert found == {"overcommitted", "unwritten", "unlike", "stale"}
