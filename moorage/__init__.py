"""Moorage: a multi-cluster Kubernetes scheduler that speaks Karmada's API.

The names in `__all__` are the public API. Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from moorage.api.binding import Binding, Reason
    from moorage.api.cluster import Cluster
    from moorage.api.errors import (
        BacklogFull,
        InvalidInput,
        MoorageError,
        ResultsMissed,
        Unavailable,
    )
    from moorage.api.events import Receipt, Result, ResultType
    from moorage.client import Client

__all__ = [
    "BacklogFull",
    "Binding",
    "Client",
    "Cluster",
    "InvalidInput",
    "MoorageError",
    "Reason",
    "Receipt",
    "Result",
    "ResultType",
    "ResultsMissed",
    "Unavailable",
]

_HOMES = ("api.errors", "api.binding", "api.cluster", "api.events", "client")


def __getattr__(name: str) -> object:
    # Imported on first use, so that `moorage --help` pays for none of it.
    if name not in __all__:
        raise AttributeError(f"module 'moorage' has no attribute {name!r}")
    modules = (import_module(f"moorage.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
