"""The order in which bindings are served: by priority, then by age.

An *age* is a short text that sorts oldest first. Redis keeps its queues in the order of these
texts, so it and a wave always agree.
"""

from moorage.api.base import to_seconds
from moorage.api.binding import Binding
from moorage.api.events import stream_order

AGE_LENGTH = 12

# Six bits to a character, from characters that sort after the digits of earlier releases.
_DIGITS = [chr(ord(":") + digit) for digit in range(64)]
_SHIFTS = range(6 * (AGE_LENGTH - 1), -1, -6)
_SEQUENCE_BITS = 24
_LAST = "~"


def age_of(binding: Binding, arrival: str = "") -> str:
    """By `creationTimestamp`, else by `arrival`. Files have neither, and so come last."""
    if created := binding.metadata.creation_timestamp:
        return _age(max(0, int(to_seconds(created))) * 1000, 0)
    return arrival or _LAST


def arrival_of(event_id: str) -> str:
    """The age of a binding whose first event has this stream ID."""
    return _age(*stream_order(event_id))


def serving_order(binding: Binding, arrival: str = "") -> tuple[int, str, str, str]:
    return -binding.priority, age_of(binding, arrival), binding.namespace, binding.metadata.name


def _age(milliseconds: int, sequence: int) -> str:
    number = min(milliseconds, 2**48 - 1) << _SEQUENCE_BITS | min(sequence, 2**_SEQUENCE_BITS - 1)
    return "".join([_DIGITS[number >> shift & 63] for shift in _SHIFTS])
