"""One case led by each rule. `python -m trials.differential` runs more."""

import pytest

from tests.differential import claim_rules
from tests.differential.compare import RULES, compare, draw


@pytest.mark.long
def test_estimates_match_what_a_real_control_plane_accepts():
    # Volumes take seconds to bind, so here they come only in the cases that they lead.
    quick = [rule for rule in RULES if rule not in claim_rules.RULES]
    outcomes = list(compare([draw(seed, quick) for seed in range(len(RULES))]))
    wrong = [str(outcome) for outcome in outcomes if outcome.is_wrong]
    assert not wrong, "\n".join(wrong)
    assert sum(outcome.accepted > 0 for outcome in outcomes) > len(outcomes) / 2
