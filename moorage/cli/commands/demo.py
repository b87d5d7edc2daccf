"""`moorage demo`."""

import os
import tempfile
from pathlib import Path

import typer

from moorage.cli.render.terminal import progress
from moorage.cli.stopping import stop_on_signals

_WORKERS = 2
_LONGEST_TEMP_FOLDER = 60  # A socket's path has little more than 100 bytes.
_INTERRUPTED = 130


def demo() -> None:
    """Send a sample fleet through a real Redis and workers.

    It needs redis-server, uses no MOORAGE_ setting, and leaves nothing behind.

    \b
    Example:
      moorage demo
    """
    from moorage.cli.tour import Tour
    from moorage.config.settings import load_settings
    from moorage.workers.supervisor.run import Stopped, moorage_role, supervising

    for name in [name for name in os.environ if name.upper().startswith("MOORAGE_")]:
        del os.environ[name]
    os.environ["MOORAGE_LOG_LEVEL"] = "error"
    short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMP_FOLDER
    stop = stop_on_signals()
    with tempfile.TemporaryDirectory(prefix="moorage-", dir=None if short else "/tmp") as folder:
        settings = load_settings(state_dir=Path(folder))
        worker = moorage_role("worker", ["worker", "--concurrency=2"], settings)
        try:
            with supervising(settings, stop) as supervisor:
                with progress("Starting Redis and two workers"):
                    supervisor.start([worker] * _WORKERS)
                    supervisor.wait_for_start(supervisor.has_workers, "a worker did not start")
                Tour(supervisor.store).run()
        except Stopped:
            raise typer.Exit(_INTERRUPTED) from None
