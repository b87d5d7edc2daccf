"""Runs each Job of a folder in the cluster that Moorage chooses for it.

    python examples/dispatcher.py jobs east=east.kubeconfig west=west.kubeconfig

Drop a manifest into jobs/new. It moves to jobs/submitted, and at its end to jobs/ended.

The dispatcher remembers nothing. Each round compares the folder, Moorage and the clusters, and
every step can be repeated, so it may be killed at any point. Run only one. It needs kubectl.
"""

import json
import logging
import subprocess
import sys
import time
from pathlib import Path

import yaml

from moorage import Client, InvalidInput

LABEL = "dispatcher.example.com/managed"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

log = logging.getLogger("dispatcher")


def kubectl(kubeconfig, *arguments, manifest=None):
    command = ["kubectl", f"--kubeconfig={kubeconfig}", "--request-timeout=30s", *arguments]
    text = manifest and json.dumps(manifest, default=str)
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def read(file):
    job = yaml.safe_load(file.read_bytes())
    if not isinstance(job, dict) or job.get("kind") != "Job" or "name" not in job["metadata"]:
        raise InvalidInput("should be one Job with a name")
    job["metadata"].setdefault("namespace", "default")
    job["metadata"].setdefault("labels", {})[LABEL] = "true"
    # The Job in its cluster is the proof that it has run, so it must outlast the dispatcher.
    job["spec"].pop("ttlSecondsAfterFinished", None)
    return job


def submit(moorage, file):
    """The folder that the file goes to."""
    try:
        moorage.wait(moorage.submit(read(file)))
    except (InvalidInput, yaml.YAMLError, LookupError, TypeError, AttributeError) as error:
        log.error("%s: %s", file, error)
        return "refused"
    return "submitted"


def prefer(job, nodes):
    """Left alone, kube-scheduler sends a small pod to the emptiest node, which may be kept."""
    pod = job["spec"]["template"]["spec"]
    terms = pod.setdefault("affinity", {}).setdefault("nodeAffinity", {}).setdefault(PREFERRED, [])
    for node in nodes:
        named = {"key": "metadata.name", "operator": "In", "values": [node]}
        terms.append({"weight": 100, "preference": {"matchFields": [named]}})


def has_ended(job):
    true = {c["type"] for c in job["status"].get("conditions", ()) if c["status"] == "True"}
    return bool(true & {"Complete", "Failed"})


def follow(moorage, clusters, found, file):
    """Take the next step for one job, and say which folder its file goes to."""
    job = read(file)
    namespace, name = job["metadata"]["namespace"], job["metadata"]["name"]
    key, it = f"{namespace}/{name}-job", (f"--namespace={namespace}", f"job/{name}")
    binding, copies = moorage.get(key), found.get((namespace, name), {})

    if any(map(has_ended, copies.values())) or (binding and binding.is_finished):
        moorage.wait(moorage.finish(key))
        # If someone finished it early, its room is free, so its pods must stop.
        for cluster in (cluster for cluster, copy in copies.items() if not has_ended(copy)):
            kubectl(clusters[cluster], "patch", *it, '--patch={"spec": {"suspend": true}}')
        log.info("%s has ended", key)
        return "ended"

    wanted = binding.targets if binding else {}
    for cluster in copies.keys() - wanted:
        if "deletionTimestamp" not in copies[cluster]["metadata"]:
            log.info("removing %s from %s", key, cluster)
            # It stays listed until its pods are gone, and only then starts elsewhere.
            kubectl(clusters[cluster], "delete", *it, "--cascade=foreground", "--wait=false")
    for cluster in () if copies else wanted:
        log.info("starting %s in %s", key, cluster)
        prefer(job, moorage.held_nodes(key).get(cluster, ()))
        kubectl(clusters[cluster], "create", "--filename=-", manifest=job)
    return "submitted" if binding or copies else "ended"


def one_round(moorage, clusters, folder):
    for file in sorted(folder.glob("new/*.yaml"), key=lambda file: file.stat().st_mtime):
        file.rename(folder / submit(moorage, file) / file.name)
    # If a cluster cannot be listed the round ends here, since a job might be running in it.
    found = {}
    for cluster, kubeconfig in clusters.items():
        listed = kubectl(kubeconfig, "get", "jobs", "-A", f"--selector={LABEL}", "--output=json")
        for job in json.loads(listed)["items"]:
            key = job["metadata"]["namespace"], job["metadata"]["name"]
            found.setdefault(key, {})[cluster] = job
    for file in sorted(folder.glob("submitted/*.yaml")):
        try:
            file.rename(folder / follow(moorage, clusters, found, file) / file.name)
        except subprocess.CalledProcessError:
            log.error("%s: will try again", file)


def main(folder, *members):
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    for stage in ("new", "submitted", "ended", "refused"):
        Path(folder, stage).mkdir(parents=True, exist_ok=True)
    clusters = dict(member.split("=", 1) for member in members)
    with Client() as moorage:
        while True:
            try:
                one_round(moorage, clusters, Path(folder))
            except Exception as error:
                log.error("will try again: %r", error)
            time.sleep(1)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not all("=" in member for member in sys.argv[2:]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
