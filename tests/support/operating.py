"""Looking at running roles from outside: their processes, ports and pages."""

import os
import subprocess
import sys
from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import eventually

_TROUBLED = """
import time
from moorage.cli import main
from moorage.estimate.estimator import Estimator

def troubled(count):
    def counted(self, member, asked):
        if member.name == "broken":
            raise RuntimeError("this estimate is broken")
        if member.name == "slow":
            time.sleep(600)
        return count(self, member, asked)
    return counted

Estimator.count, Estimator.count_batch = troubled(Estimator.count), troubled(Estimator.count_batch)
main()
"""
TROUBLED_MOORAGE = (sys.executable, "-c", _TROUBLED)
"""`moorage`, except that estimates raise for the member `broken` and hang for `slow`."""


def fetch(port, path, login=None, method="GET"):
    """The response from loopback, or None while nothing listens."""
    headers = urllib3.make_headers(basic_auth=login)
    with urllib3.PoolManager(retries=False, timeout=30) as http:
        try:
            return http.request(method, f"http://127.0.0.1:{port}{path}", headers=headers)
        except urllib3.exceptions.NewConnectionError:
            return None


def status_of(port, path, **options):
    return getattr(fetch(port, path, **options), "status", None)


def serves(port, path, status=200):
    eventually(lambda: status_of(port, path) == status)


def metrics(port):
    """Each sample's value, under its name and label values, as in `moorage_backlog/events`."""
    families = text_string_to_metric_families(fetch(port, "/metrics").data.decode())
    samples = (sample for family in families for sample in family.samples)
    return {"/".join([s.name, *s.labels.values()]): s.value for s in samples}


def descendants(pid):
    """The command line of every process under this one, by ID."""
    lines = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], text=True)
    table = [line.split(None, 2) for line in lines.splitlines()]
    found, parents = {}, {pid}
    while children := {int(p): args for p, parent, args in table if int(parent) in parents}:
        found |= children
        parents = set(children)
    return found


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def listening(pid):
    """The TCP addresses on which a process listens, as (host in Linux's hex, port)."""
    own = {os.path.realpath(link).rpartition("/")[2] for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    places = (row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own)
    return {("loopback" if host == "0100007F" else host, int(port, 16)) for host, port in places}
