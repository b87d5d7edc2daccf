"""`moorage worker`."""

import os
from typing import Annotated

import typer

from moorage.cli.options import RedisUrl


def worker(
    concurrency: Annotated[
        int | None,
        typer.Option("-c", "--concurrency", min=1, help="Pool processes. Default: one per CPU."),
    ] = None,
    redis: RedisUrl = None,
) -> None:
    """Run one worker. It needs only Redis. One worker decides, and all estimate and stand by.

    \b
    Example:
      MOORAGE_REDIS_URL=redis://127.0.0.1:6379 moorage worker --concurrency 2
    """
    if redis:
        # The Celery app takes its settings from the environment, as it must under `celery -A`.
        os.environ["MOORAGE_REDIS_URL"] = redis
    from moorage.workers.worker.run import run_worker

    raise typer.Exit(run_worker(concurrency))
