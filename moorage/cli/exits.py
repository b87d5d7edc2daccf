"""The one place where errors become messages and exit statuses."""

import os
import sys
from enum import IntEnum
from typing import Any

import typer
from typer.core import TyperGroup

from moorage.api.errors import InvalidInput, MoorageError
from moorage.cli.render.terminal import complain


class Status(IntEnum):
    NOT_PLACED = 1
    BAD_INPUT = 2
    UNAVAILABLE = 3
    INTERNAL_ERROR = 70
    BROKEN_PIPE = 141


class Commands(TyperGroup):
    """Runs a command and reports what it raises in a line, without a traceback."""

    def invoke(self, ctx: Any) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except (typer.Exit, typer.Abort, typer.TyperException):
            raise
        except BrokenPipeError:
            # Python flushes stdout again on its way out, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(Status.BROKEN_PIPE) from None
        except Exception as error:
            status, message = _diagnose(error)
            complain(message)
            raise typer.Exit(status) from None


def status_of(error: MoorageError) -> Status:
    return Status.BAD_INPUT if isinstance(error, InvalidInput) else Status.UNAVAILABLE


def _diagnose(error: Exception) -> tuple[Status, str]:
    if isinstance(error, MoorageError):
        return status_of(error), str(error)
    if isinstance(error, MemoryError):
        return Status.BAD_INPUT, "the input does not fit in memory"
    # Redis is slow to import, and cannot have raised unless it is imported already.
    if (redis := sys.modules.get("redis")) and isinstance(error, redis.RedisError):
        advice = "Start one with `moorage up`, or name yours with --redis or MOORAGE_REDIS_URL."
        unreachable = isinstance(error, redis.ConnectionError | redis.TimeoutError)
        message = f"Redis: {str(error).rstrip('.')}."
        return Status.UNAVAILABLE, f"{message} {advice}" if unreachable else message
    return Status.INTERNAL_ERROR, f"unexpected {type(error).__name__} at {_origin(error)}: {error}"


def _origin(error: Exception) -> str:
    """Where the error was raised: enough for a bug report, with no values in it."""
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{frame.filename}:{frame.lineno}"
