"""Compare the bridge with a karmada-scheduler binary, on one API server with Karmada's schemas.

For each recorded fleet, both write every binding, one at a time. Then each takes over from the
other, with a shadow watching Karmada. The exit status is 1 if anything differs.
"""

import argparse
import re
import signal
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from moorage.place.standing import SHORT_OF_ROOM
from tests.support.cases import CASES
from tests.support.karmada import (
    Karmada,
    barrier,
    condition,
    is_observed,
    output,
    reason_of,
    recorded_fleet,
    start_scheduler,
    targets,
)
from tests.support.redis_server import RedisServer
from tests.support.servers import eventually
from tests.support.stack import Stack, kill

GATES = "--feature-gates=MultiplePodTemplatesScheduling=true"
QUIET_SECONDS = 2
STRICT_MOORAGE = (sys.executable, "-m", "trials.strict_moorage")


@contextmanager
def running(process):
    try:
        yield process
    finally:
        kill(process, signal.SIGTERM)
        process.wait()


def comparable(found):
    """The object without its times, versions and writers, and with its targets in order."""
    metadata = {field: found["metadata"].get(field) for field in ("labels", "annotations")}
    clusters = sorted(found["spec"].get("clusters", ()), key=lambda target: target["name"])
    status = found["status"] | {
        "lastScheduledTime": "lastScheduledTime" in found["status"],
        # Karmada takes another generation when it only changes the order of the targets.
        "schedulerObservedGeneration": is_observed(found),
        "conditions": [
            c | {"lastTransitionTime": None, "message": gist(c["message"])}
            for c in found["status"]["conditions"]
        ],
    }
    spec = found["spec"] | ({"clusters": clusters} if "clusters" in found["spec"] else {})
    return metadata | spec | status


def gist(message):
    """Without what only Moorage says of room, and without the count for each filter.

    A cluster that fails several filters is counted under any of them, by Karmada too.
    """
    message = re.sub(rf" {SHORT_OF_ROOM}[^.]*\.", "", message)
    return message.partition(" clusters are available: ")[0]


class Comparison:
    def __init__(self, plane, stack, scheduler):
        self.plane, self.stack, self.scheduler = plane, stack, scheduler
        self.counts = dict.fromkeys(("written", "taken over", "given back", "shadowed"), 0)
        self.problems = []

    def karmada(self):
        flags = (GATES, "--leader-elect=false")
        return running(start_scheduler(self.plane, self.stack, self.scheduler, *flags))

    def bridge(self, *flags):
        return running(self.plane.start_bridge(self.stack, *flags, command=STRICT_MOORAGE))

    def run(self, fleet, prefixes):
        clusters, bindings, _ = recorded_fleet(fleet, prefixes)
        self.plane.add(*clusters)
        with self.karmada():
            theirs = [self.write_alone(each) for each in bindings]
        with self.bridge():
            ours = [self.write_alone(each) for each in bindings]
        for each, (their, our) in zip(bindings, zip(theirs, ours, strict=True), strict=True):
            self.compare(f"{fleet} {each['metadata']['name']}", "written", their, our)
        self.hand_over(fleet, bindings, self.shadowed_karmada, self.bridge, "taken over")
        self.hand_over(fleet, bindings, self.bridge, self.karmada, "given back")
        self.plane.clear()
        self.stack.reset()

    def compare(self, name, step, one, other):
        self.counts[step] += 1
        for field in sorted(one.keys() | other.keys()):
            if one.get(field) != other.get(field):
                self.problems.append(
                    f"{name}, {step}, {field}: {one.get(field)} | {other.get(field)}"
                )
                print(self.problems[-1], flush=True)

    def add(self, binding):
        """A binding with a status is suspended until it has that status."""
        name = binding["metadata"]["name"]
        self.plane.add(binding | {"spec": binding["spec"] | {"suspension": {"scheduling": True}}})
        self.plane.edit(name, suspension=None)
        return name

    def answered(self, name):
        found = self.plane.binding(name)
        done = condition(found) and (reason_of(found) != "Success" or is_observed(found))
        return done and found

    def write_alone(self, binding):
        name = self.add(binding)
        written = eventually(lambda: self.answered(name), interval=0.01)
        said = "Succeed" if reason_of(written) == "Success" else "Failed"
        events = eventually(lambda: self.last_events(name, said), interval=0.01)
        if said == "Failed" and "clusterAffinities" in binding["spec"]["placement"]:
            # Karmada words one for each term that it tried, and the bridge one for the outcome.
            events = {kind: event[:2] for kind, event in events.items()}
        self.plane.delete("ResourceBinding", name, "shop")
        self.plane.delete("Event", namespace="shop")
        return comparable(written) | {"events": events}

    def last_events(self, name, said):
        """What was said of the outcome, on the binding and on the workload."""
        events = {}
        for event in self.plane.events(name):
            if event["reason"] == f"ScheduleBinding{said}":
                words = sorted(re.split(r"[{}]|, ", gist(event["message"])))
                events[event["involvedObject"]["kind"]] = event["type"], event["source"], words
        return len(events) == 2 and events

    @contextmanager
    def shadowed_karmada(self):
        with self.bridge("--shadow") as shadow, self.karmada():
            yield
        printed = output(self.stack, shadow)
        self.counts["shadowed"] += sum(
            map(int, re.findall(r"same=(\d+) different=(\d+)", printed)[-1])
        )
        for line in re.findall(r"^shop/.*", printed, re.MULTILINE):
            self.problems.append(f"shadow: {line}")
            print(self.problems[-1], flush=True)

    def hand_over(self, fleet, bindings, first, second, step):
        """What `second` changes must be what a restart of Karmada changes, which is nothing."""
        self.stack.reset()
        with first():
            barrier(self.plane)
            names = [self.add(each) for each in bindings]
            for name in names:
                eventually(lambda name=name: self.answered(name))
            before = self.quiet_targets()
        self.stack.reset()
        with second():
            barrier(self.plane)
            after = self.quiet_targets()
        for name, (reason, placed) in before.items():
            # Holds end with their scheduler, so one that waited for room may now be placed.
            if reason == "Success":
                self.compare(f"{fleet} {name}", step, placed, after[name][1])
        self.plane.delete("ResourceBinding", namespace="shop")

    def quiet_targets(self):
        def read():
            found = self.plane.list("ResourceBinding")
            return {b["metadata"]["name"]: (reason_of(b), targets(b)) for b in found}

        last = None
        while last != (last := read()):
            time.sleep(QUIET_SECONDS)
        return last


def main():
    parser = argparse.ArgumentParser(prog="python -m trials.side_by_side", description=__doc__)
    parser.add_argument("--scheduler", required=True, help="the karmada-scheduler binary")
    parser.add_argument("--crds", required=True, help="a folder of Karmada's CRDs")
    parser.add_argument("--fleet", action="append", help="default: every recorded fleet")
    parser.add_argument("--prefix", action="append", help="only bindings with such names")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder, "redis")) as redis,
        Stack(redis.url, Path(folder)) as stack,
        Karmada(options.crds) as plane,
    ):
        stack.start_workers(concurrency=1)
        comparison = Comparison(plane, stack, options.scheduler)
        for fleet in options.fleet or sorted(p.name for p in (CASES / "placement").iterdir()):
            comparison.run(fleet, tuple(options.prefix or [""]))
            print(f"{fleet}: {comparison.counts}, {len(comparison.problems)} differ", flush=True)
    sys.exit(bool(comparison.problems))


if __name__ == "__main__":
    main()
