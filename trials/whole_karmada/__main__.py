"""Try Moorage in a whole Karmada, on loopback.

It needs karmadactl, karmada-scheduler, karmada-controller-manager, karmada-webhook,
karmada-aggregated-apiserver and karmada-agent, in one folder.
"""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.support.redis_server import RedisServer
from tests.support.stack import Stack
from trials.whole_karmada.burst import burst
from trials.whole_karmada.harms import HARMS
from trials.whole_karmada.planes import whole_karmada
from trials.whole_karmada.steps import STEPS
from trials.whole_karmada.trial import Trial
from trials.whole_karmada.walk import walk


def main():
    steps = {step.__name__: step for step in (*STEPS, *HARMS)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=("walk", "burst"))
    parser.add_argument("--binaries", type=Path, required=True, help="Karmada's programs")
    parser.add_argument("--source", type=Path, required=True, help="a checkout, for its CRDs")
    parser.add_argument("--manifests", type=Path, help="a folder of manifests for each namespace")
    parser.add_argument("--watch-members", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--steps", nargs="*", choices=steps, default=steps, help="of the walk")
    parser.add_argument("--runs", type=int, default=5, help="of the burst")
    options = parser.parse_args()
    chosen = [steps[name] for name in options.steps]
    chosen = [step for step in chosen if options.watch_members or step not in HARMS]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    folder = Path(tempfile.mkdtemp(prefix="moorage-whole-"))
    with (
        whole_karmada(options.binaries, options.source) as karmada,
        RedisServer(folder) as redis,
        Stack(redis.url, folder / "logs") as stack,
    ):
        try:
            trial = Trial(karmada, stack, options.watch_members)
            if options.trial == "walk":
                walk(trial, options.manifests, chosen)
            else:
                burst(trial, options.runs)
            assert "Traceback" not in stack.logs()
        except BaseException:
            for log in karmada.folder.glob("*.log"):
                shutil.copy(log, folder)
            print(f"The logs are in {folder}", flush=True)
            raise
    shutil.rmtree(folder)
    print("Passed.")


main()
