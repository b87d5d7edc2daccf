"""One case led by each rule. `python -m tests.differential` runs more."""

from tests.differential.bench import open_bench
from tests.differential.compare import RULES, compare, draw


def test_estimates_match_what_a_real_control_plane_accepts():
    with open_bench() as bench:
        outcomes = [compare(bench, draw(seed)) for seed in range(len(RULES))]
    wrong = [str(outcome) for outcome in outcomes if outcome.is_wrong]
    assert not wrong, "\n".join(wrong)
    assert sum(outcome.accepted > 0 for outcome in outcomes) > len(outcomes) / 2
