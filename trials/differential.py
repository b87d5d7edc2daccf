"""Compare estimates with what a real kube-apiserver and kube-scheduler accept."""

import argparse
import sys
from collections import Counter

from tests.differential.compare import compare, draw


def main():
    parser = argparse.ArgumentParser(prog="python -m trials.differential", description=__doc__)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first case")
    arguments = parser.parse_args()

    outcomes = []
    for outcome in compare([draw(arguments.seed + n) for n in range(arguments.cases)]):
        outcomes.append(outcome)
        if outcome.verdict != "exact":
            print(outcome, flush=True)

    verdicts = Counter(outcome.verdict for outcome in outcomes)
    print(", ".join(f"{verdicts[v]} {v}" for v in ("exact", "cautious", "too low", "too high")))
    print(
        f"{sum(o.accepted > 0 for o in outcomes)} of {len(outcomes)} cases had room for a pod, and "
        f"in {sum(o.draft.choices_matter for o in outcomes)} kube-scheduler's choices could matter"
    )
    return int(any(outcome.is_wrong for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
