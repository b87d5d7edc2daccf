"""The manual's example of a rule, run as it is printed."""

import re
from pathlib import Path

import pytest

from moorage.estimate.room.batch import Batch
from moorage.estimate.rules import table
from tests.support.rooms import ESTIMATOR, Live, claim, ledger, node, replica, rooms_in, set_of

MANUAL = Path(__file__).parents[3] / "docs" / "contributing.md"
CRITICAL = replica({"tier": "critical"})


@pytest.fixture
def member(monkeypatch):
    example = {}
    exec(re.search(r"## Add a rule.*?```python(.*?)```", MANUAL.read_text(), re.S)[1], example)
    monkeypatch.setattr(table, "RULES", (example["NoSpotNodes"](), *table.RULES))
    return Live(node("cheap", 16, labels={"spot": "true"}), node("steady", 4))


def test_it_lowers_the_counts_of_the_pods_that_it_concerns_and_words_the_limit(member):
    assert (member.count(CRITICAL), member.count(replica())) == (4, 20)
    assert member.count(set_of((CRITICAL, 2), (replica(), 1))) == 2
    assert member.estimate(replica({"tier": "critical"}, cpu=8)).limited_by.message == (
        "on 1 of 2 nodes that could run it, the node is a spot node"
    )


def test_waves_obey_it_and_other_pods_keep_their_shortcut(member):
    assert ESTIMATOR.count_batch(member, Batch([CRITICAL, replica()])) == [None, 20]
    wave = ledger([member], CRITICAL)
    assert list(wave.take(claim("db", CRITICAL), {"a": 3}, True)["a"].debits) == ["load/steady"]
    assert rooms_in(wave, claim("next", CRITICAL)) == {"a": 1}


def test_a_hold_leaves_a_node_that_it_comes_to_close(member):
    member.place("db", CRITICAL, 2)
    member.report(node("steady", 4, labels={"spot": "true"}), node("new", 4))
    assert member.held("db") == {"new": 2}
