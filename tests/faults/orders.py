"""Orders to a faulty worker. They travel as files, so they arrive whatever Redis is doing."""

import contextlib
import sys
from pathlib import Path

from tests.support.servers import eventually

FAULTY_MOORAGE = (sys.executable, "-m", "tests.faults.faulty")

SCHEDULER_STEPS = ("after-read_events", "after-ask", "aggregate", "before-write", "after-write")
"""Points that the scheduler passes."""
TASK_STEPS = ("before-answer", "after-answer")
"""Points that pool processes pass."""

POISON_CPU = "777m"
"""The request of a binding that poisons its estimates, which know shapes and not names."""


class Orders:
    """An order names a point in the worker's code, and what to do there."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def once(self, point, action):
        """The next process to pass the point acts."""
        self._write(point, action)

    def wait_until_taken(self, point, timeout=90):
        eventually(lambda: not (self.folder / point).exists(), timeout, interval=0.01)

    @contextlib.contextmanager
    def standing(self, point, action):
        """Every process that passes the point acts."""
        path = self._write(f"{point}.standing", action)
        try:
            yield
        finally:
            path.unlink()

    def take(self, point):
        """The worker's side: the action that is due at this point, if any."""
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / f"{point}.standing").read_text()
        with contextlib.suppress(FileNotFoundError):
            action = (self.folder / point).read_text()
            (self.folder / point).unlink()
            return action
        return None

    def note(self, action):
        with (self.folder / "done").open("a") as done:
            done.write(f"{action}\n")

    def done(self, action):
        """How often the action has been carried out."""
        path = self.folder / "done"
        return path.read_text().splitlines().count(action) if path.exists() else 0

    def _write(self, name, action):
        draft = self.folder / f"{name}.draft"
        draft.write_text(action)
        return draft.rename(self.folder / name)
