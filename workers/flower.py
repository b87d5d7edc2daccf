"""Flower, read-only, and behind a login wherever other machines can reach it."""

import logging
import re
import signal
import sys
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

from moorage.api.errors import InvalidInput
from moorage.config.address import EVERY_ADDRESS, host_and_port
from moorage.config.settings import Settings

log = logging.getLogger(__name__)

_CLUTTER = re.compile(r"[{}']|, 'version': \d+")


def _tidied(task: Any) -> Any:
    """Flower's columns are narrow, and a failure's cause would be a click away."""
    task.kwargs = _CLUTTER.sub("", task.kwargs or "")
    task.result = (task.result or "").strip("'") or task.exception
    return task


_OPTIONS = {
    "format_task": _tidied,
    "read_only": True,
    # MOORAGE_TASK_EVENTS decides this, and Flower would overrule it.
    "enable_events": False,
    "tasks_columns": "name,kwargs,state,result,received,runtime,worker",
    "max_tasks": 20_000,
    "purge_offline_workers": 600,
}


def flower_url(settings: Settings) -> str:
    return f"http://{host_and_port(settings.flower_host, settings.flower_port)}"


def logins(settings: Settings) -> list[str]:
    if settings.flower_login is None:
        if not _is_loopback(settings.flower_host):
            raise InvalidInput(
                f"other machines can reach Flower on {settings.flower_host}, so it needs a login: "
                "set MOORAGE_FLOWER_LOGIN to USER:PASSWORD"
            )
        return []
    login = settings.flower_login.get_secret_value()
    user, _, password = login.partition(":")
    if not (user and password and login.isascii()):
        raise InvalidInput("MOORAGE_FLOWER_LOGIN: should be USER:PASSWORD, in ASCII")
    return [login]


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def run_flower(settings: Settings) -> None:
    """Serve until told to stop."""
    from flower.app import Flower
    from flower.options import options
    from flower.urls import settings as pages

    from moorage.tasks import app

    own = {"address": settings.flower_host.replace(EVERY_ADDRESS, ""), "port": settings.flower_port}
    for name, value in {**_OPTIONS, **own, "basic_auth": logins(settings)}.items():
        setattr(options, name, value)
    flower = Flower(capp=app, options=options, **pages)
    try:
        flower.start_http_server()
    except OSError as error:
        raise InvalidInput(
            f"cannot serve Flower at {flower_url(settings)}: {error.strerror}. "
            "Choose another MOORAGE_FLOWER_PORT or MOORAGE_FLOWER_HOST."
        ) from None
    log.info("Flower is at %s", flower_url(settings), extra={"action": "ready"})
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(KeyboardInterrupt, SystemExit):
        flower.start()
    flower.stop()
