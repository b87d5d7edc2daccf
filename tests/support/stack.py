"""A running Moorage: real worker processes on a real Redis."""

import contextlib
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

from moorage import Client
from moorage.config.settings import load_settings
from moorage.store import counters
from moorage.store.bindings.records import read_records
from moorage.store.connection import Store
from moorage.store.members.cache import MemberCache
from moorage.store.members.reports import Reporter
from moorage.store.operating.controls import pause, resume
from moorage.store.workers import live_workers, sign_off
from tests.support.cases import ROOT
from tests.support.fleets import facts_of
from tests.support.servers import eventually

MOORAGE = (sys.executable, "-m", "moorage")
# In one step, or a worker that is still busy could write between the listing and the deleting.
_EMPTY = """
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
  local name = key:sub(#ARGV[1] + 1)
  local is_workers = name == 'workers' or name == 'pools' or name == 'candidates'
    or name == 'installation'
  if not (name:find('^celery:') or is_workers) then
    redis.call('DEL', key)
  end
end
"""


class Stack:
    """One installation, under a prefix of its own. Keyword arguments are settings."""

    def __init__(self, redis_url, folder, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        settings = {"redis_url": redis_url, "prefix": f"t{uuid.uuid4().hex[:8]}", **settings}
        self.folder = folder
        self.settings = load_settings(**settings)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("MOORAGE_")}
        self.env |= {f"MOORAGE_{name.upper()}": str(value) for name, value in settings.items()}
        self.store = Store(self.settings)
        self.client = Client(redis_url, prefix=self.settings.prefix)
        self.processes = []

    def spawn(self, *command, env=None):
        """Start a process that is ended with the stack. Its output goes to `logs()`."""
        with (self.folder / f"process-{len(self.processes)}.log").open("wb") as log:
            process = subprocess.Popen(
                command,
                env=self.env | (env or {}),
                cwd=ROOT,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def start_workers(self, count=1, concurrency=2, command=MOORAGE, env=None):
        arguments = (*command, "worker", "--concurrency", str(concurrency))
        started = [self.spawn(*arguments, env=env) for _ in range(count)]
        eventually(lambda: all(self._is_listed(process) for process in started))
        return started

    def _is_listed(self, process):
        assert process.poll() is None, self.logs()
        return any(name.startswith(f"worker-{process.pid}@") for name in live_workers(self.store))

    def load_member(self, name, objects):
        """Store a snapshot of a member from its nodes, pods and so on, as dicts."""
        Reporter(self.store, name).replace(facts_of(objects))

    def decide(self, *objects, timeout=90):
        """Publish clusters and bindings together, and return the bindings' results."""
        receipts = self.client.publish_all(objects)
        return self.client.wait_all([r for r in receipts if r.answered], timeout)

    def member(self, name):
        return MemberCache(self.store).read(name).member

    def record(self, key):
        return next(iter(read_records(self.store, [key])), None)

    def keys(self):
        """Its keys in Redis, without the prefix."""
        found = self.store.redis.scan_iter(self.store.key("*"), count=1000)
        return {key.decode().partition(":")[2] for key in found}

    def logs(self):
        return "".join(p.read_text(errors="replace") for p in sorted(self.folder.glob("*.log")))

    def reset(self):
        """Empty the installation and keep its workers, which is quicker than starting new ones."""
        self.store.redis.eval(_EMPTY, 0, self.store.key(""))

    def reload(self):
        """Have the scheduler read Redis afresh, after a test has changed what is stored."""
        self.store.redis.hset(state := self.store.key("state"), "written", "by a test")
        eventually(lambda: self.store.redis.hget(state, "written") != b"by a test")

    def decisions(self):
        """How often a binding has been looked at so far, retries too."""
        return int(sum(counters.read(self.store)[counters.Total.ENDS].values()))

    def store_events(self):
        """Have the events taken in, and nothing decided. No worker is left running."""
        pause(self.store)
        (worker,) = self.start_workers(concurrency=1)
        eventually(lambda: not self.store.redis.xlen(self.store.key("events")))
        kill(worker)
        sign_off(self.store, next(iter(live_workers(self.store))))
        self.store.redis.delete(self.store.key("leader", "scheduler"))
        resume(self.store)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            kill(process)
        self.client.close()
        self.store.close()


def kill(process, sig=signal.SIGKILL):
    """Signal a process of a stack together with its children."""
    if process.returncode is not None and Path(f"/proc/{process.pid}").exists():
        return  # It was reaped, and in a long run its ID has since gone to a stranger.
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, sig)
    if sig == signal.SIGKILL:
        process.wait()
