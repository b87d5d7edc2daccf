"""`moorage flower`."""

import os
from typing import Annotated

import typer

from moorage.cli.options import RedisUrl


def flower(
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Where to listen. Default: 127.0.0.1.")
    ] = None,
    port: Annotated[int | None, typer.Option(metavar="N", help="Default: 5555.")] = None,
    redis: RedisUrl = None,
) -> None:
    """Show the workers and their tasks in a browser.

    Flower is read-only. Beyond loopback it needs MOORAGE_FLOWER_LOGIN=USER:PASSWORD.

    \b
    Example:
      moorage flower --port 5555
    """
    if redis:
        os.environ["MOORAGE_REDIS_URL"] = redis  # The Celery app reads only the environment.
    from moorage.config.logs import configure
    from moorage.config.settings import load_settings
    from moorage.workers.flower import run_flower

    settings = load_settings(flower_host=host, flower_port=port)
    configure(settings)
    run_flower(settings)
