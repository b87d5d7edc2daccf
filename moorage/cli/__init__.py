"""The `moorage` command.

Every command's module is imported on each run, so heavy libraries (pydantic, NumPy, Redis,
Celery, Kubernetes) are imported inside the command's function, never at the top of its module.
"""

from moorage.cli.app import main

__all__ = ["main"]
