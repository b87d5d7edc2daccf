"""What `moorage queue` shows."""

from collections.abc import Iterator
from itertools import islice

import orjson

from moorage.api.base import Json, to_timestamp
from moorage.api.selectors import LabelSelector
from moorage.cli.options import Format
from moorage.cli.render.bars import span
from moorage.cli.render.live import Page
from moorage.cli.render.output import describe_size, outcome_cell
from moorage.cli.render.terminal import Cell
from moorage.place.standing import outcome_of
from moorage.store.bindings.records import PAGE, read_records
from moorage.store.connection import Store
from moorage.store.operating.listing import in_namespace, seconds_waited
from moorage.store.operating.waiting import Waiter, starts_of, waiters

_HEADERS = ["POSITION", "BINDING", "PRIORITY", "ASKS FOR", "STATE", "OUTCOME", "WAITED"]
_HEADERS += ["STARTS IN", "MESSAGE"]


def queue_page(
    store: Store, namespace: str | None, labels: LabelSelector | None, limit: int, output: Format
) -> Page:
    now, found = store.now(), (w for w in waiters(store) if in_namespace(w.record.key, namespace))
    selected = _labelled(store, found, labels) if labels else found
    shown = {waiter.record.key: waiter for waiter in islice(selected, limit or None)}
    more = next(selected, None) is not None
    starts = starts_of(store, shown.keys())
    items: list[Json] = []
    rows: list[list[Cell]] = []
    for record in read_records(store, list(shown)):
        binding, waited = record.binding, seconds_waited(record, now)
        key, position, state = (
            record.key,
            shown[record.key].position,
            shown[record.key].record.state,
        )
        reason, message = outcome_of(binding, skipped=False)
        items.append(
            {
                "namespace": binding.namespace,
                "name": binding.metadata.name,
                "position": position,
                "priority": binding.priority,
                "state": str(state),
                "reason": reason,
                "message": message,
                "waitedSeconds": round(waited),
                "expectedStart": (start := starts.get(key)) and to_timestamp(start),
            }
        )
        asks: list[Cell] = [position, key, binding.priority, describe_size(binding)]
        why = message if output == Format.WIDE else ""
        starts_in = span(max(start - now, 0)) if start else ""
        rows.append([*asks, state, outcome_cell(reason), span(waited), starts_in, why])
    remark = "More wait behind these; see --limit." if more else "" if rows else "Nothing waits."
    return Page({"items": items, "more": more}, _HEADERS, rows, below=remark)


def _labelled(store: Store, found: Iterator[Waiter], labels: LabelSelector) -> Iterator[Waiter]:
    while page := {waiter.record.key: waiter for waiter in islice(found, PAGE)}:
        for record in read_records(store, list(page)):
            metadata = orjson.loads(record.binding_document.text)["metadata"]
            if labels.matches(metadata.get("labels", {})):
                yield page[record.key]
