"""A warning that repeats is logged once, and again now and then with a count."""

import logging
import threading

QUIET_SECONDS = 600
_MOST_REMEMBERED = 10_000
_SUBJECTS = ("member", "binding", "cluster", "source")


class Repeats(logging.Filter):
    """Errors always pass. A line of information about the same subject makes a warning new."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._seen: dict[tuple[str, ...], dict[str, tuple[float, int]]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        subject = (record.name, *(str(getattr(record, name, "")) for name in _SUBJECTS))
        with self._lock:
            if record.levelno == logging.INFO:
                self._seen.pop(subject, None)
            if record.levelno != logging.WARNING:
                return True
            if max(len(self._seen), len(self._seen.get(subject, ()))) > _MOST_REMEMBERED:
                self._seen.clear()
            said, message = self._seen.setdefault(subject, {}), record.getMessage()
            since, left_out = said.get(message, (0, 0))
            if record.created < since + QUIET_SECONDS:
                said[message] = since, left_out + 1
                return False
            said[message] = record.created, 0
        if left_out:
            record.repeated = left_out
        return True
