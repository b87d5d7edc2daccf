"""Logs on stderr, one line a record, as text or JSON.

Records carry a stable `action` and any other fields through `extra`.
"""

import logging
import sys
from datetime import UTC, datetime

from pythonjsonlogger.orjson import OrjsonFormatter

from moorage.api.base import Json
from moorage.config.repeats import Repeats
from moorage.config.settings import Settings

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "data"}


def printable(text: str) -> str:
    """A name with a line break or an escape code must not forge a line or drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD}


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in _fields(record).items())
        line = f"{_time(record)} {record.levelname:7} {record.getMessage()}{fields}"
        if record.exc_info:
            line += f"\n{self.formatException(record.exc_info)}"
        return printable(line)


class _Json(OrjsonFormatter):
    def add_fields(self, entry: Json, record: logging.LogRecord, message: Json) -> None:
        entry |= {"time": _time(record), "level": record.levelname.lower(), "logger": record.name}
        super().add_fields(entry, record, message)


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    as_json = _Json(reserved_attrs=list(_STANDARD), rename_fields={"exc_info": "exception"})
    handler.setFormatter(as_json if settings.log_format == "json" else _Text())
    handler.addFilter(Repeats())
    # Libraries log every task, and may log whole requests, below this level.
    level = logging.ERROR if settings.log_level == "error" else logging.WARNING
    logging.basicConfig(handlers=[handler], level=level, force=True)
    logging.getLogger("moorage").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
