"""The task that validates a stretch of the stream of events for the scheduler. It can run twice."""

from collections.abc import Sequence

from moorage.api.base import Json
from moorage.api.errors import Unavailable
from moorage.schedule.arrival import Arrival
from moorage.store.cycle import events
from moorage.store.rules import use_kinds
from moorage.tasks.celery_app import VALIDATE, app
from moorage.tasks.process import this_process
from moorage.tasks.time_limit import interrupted_after


@app.task(name=VALIDATE, throws=(Unavailable,))
def validate(reply: str, after: str, up_to: str, kinds: Sequence[Json], seconds: float) -> str:
    """`kinds` are the scheduler's. It answers for the valid bindings, and leaves it the rest."""
    store, arrivals = this_process().store, {}
    use_kinds(kinds)
    with interrupted_after(seconds):
        entries = events.read_entries(store, after, up_to=up_to)
        for entry in entries:
            if isinstance(message := events.validate(entry), Arrival):
                arrivals[entry.id] = message
    events.send_arrivals(store, reply, arrivals)
    return f"events: {len(entries)}, bindings: {len(arrivals)}"
