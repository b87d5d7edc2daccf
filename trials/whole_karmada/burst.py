"""Twenty Deployments of 4 x 1 CPU arrive at random over a minute, into 41 free CPUs."""

import random
import time

from tests.support import manifests
from tests.support.karmada import reason_of
from trials.whole_karmada.trial import DYNAMIC, NAMESPACE

# Three of Karmada's summaries, so that room that is freed twice would show.
_SETTLE_SECONDS = 35


def burst(trial, runs):
    trial.run(*trial.commands("Shadow"), *trial.commands("Switch"))
    trial.wait_for_watchers()
    trial.karmada.create(manifests.policy("all", NAMESPACE, placement=DYNAMIC))
    outcomes = [_run(trial, seed) for seed in range(runs)]
    assert outcomes == [(10, 40, 0)] * runs, outcomes


def _run(trial, seed):
    def admitted():
        return sum(reason_of(b) == "Success" for b in trial.karmada.list("ResourceBinding"))

    def is_empty():
        summaries = (c["status"]["resourceSummary"] for c in trial.karmada.list("Cluster"))
        return not any(s.get(part) for s in summaries for part in ("allocated", "allocating"))

    trial.wait(is_empty, "the summaries show no pods")
    draw, started = random.Random(seed), time.monotonic()
    names = [f"run{seed}-{index}" for index in range(20)]
    for name, at in zip(names, sorted(draw.uniform(0, 60) for _ in names), strict=True):
        time.sleep(max(0, started + at - time.monotonic()))
        trial.add_deployment(name, 4)
    time.sleep(_SETTLE_SECONDS)
    phases = [pod["status"]["phase"] for _, pod in trial.pods()]
    outcome = admitted(), phases.count("Running"), phases.count("Pending")
    trial.say("seed {}: {} admitted, {} pods Running, {} Pending".format(seed, *outcome))
    trial.remove(*reversed(names))
    return outcome
