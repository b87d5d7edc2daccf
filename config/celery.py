"""Celery's configuration.

The broker may lose or repeat a message, and Moorage's deadlines make up for both.
So messages are not acknowledged, redelivered or given a result backend.
"""

import os
from typing import Any
from urllib.parse import quote

from kombu.transport import TRANSPORT_ALIASES

from moorage.config.address import RedisAddress, host_and_port
from moorage.config.settings import Settings

QUEUE = "waves"

# Not `broker_transport`: a socket's URL overrules that setting, and Flower cannot read it.
TRANSPORT_ALIASES["redis"] = "moorage.config.broker:Transport"
TRANSPORT_ALIASES["sentinel"] = "moorage.config.broker:SentinelTransport"

# Celery lets these overrule an app's own settings, and where they are set they are another app's.
for _name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND", "LOADER"):
    os.environ.pop(f"CELERY_{_name}", None)


def celery_config(settings: Settings) -> dict[str, Any]:
    address = settings.redis
    return {
        "broker_url": _broker_url(address),
        "broker_use_ssl": address.tls,
        "broker_transport_options": {
            "global_keyprefix": f"{settings.prefix}:celery:",
            "ack_emulation": False,
            "priority_steps": [0],
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            # How soon a connection to a master that went silent is given up.
            "health_check_interval": 2,
            "interval_start": 0.2,
            "interval_step": 0.2,
            "interval_max": 1,
            **_sentinel_options(address),
        },
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "accept_content": ["json"],
        "task_default_queue": QUEUE,
        "task_ignore_result": True,
        "worker_consumer": "moorage.config.broker:Consumer",
        "worker_pool": "moorage.config.prefork:Pool",
        "worker_prefetch_multiplier": 4,
        "worker_send_task_events": settings.task_events,
        "worker_lost_wait": 0.2,
        # It bears only on tasks that are acknowledged late, but Celery warns unless it is set.
        "worker_cancel_long_running_tasks_on_connection_loss": True,
        "worker_hijack_root_logger": False,
    }


def _broker_url(address: RedisAddress) -> str:
    login = ""
    if address.username or address.password:
        user, password = (quote(s or "", safe="") for s in (address.username, address.password))
        login = f"{user}:{password}@"
    if address.socket:
        return f"redis+socket://{login}{quote(address.socket)}?virtual_host={address.db}"
    scheme = "sentinel" if address.master else "redis"
    return ";".join(f"{scheme}://{login}{host_and_port(*h)}/{address.db}" for h in address.hosts)


def _sentinel_options(address: RedisAddress) -> dict[str, Any]:
    if not address.master:
        return {}
    link = {
        "username": address.sentinel_username,
        "password": address.sentinel_password,
        "socket_timeout": 2,
        **({} if address.tls is None else {"ssl": True, **address.tls}),
    }
    return {"master_name": address.master, "sentinel_kwargs": link}
