"""Draining a cluster or trying that out, and saying what became of each binding."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from moorage.api.binding import Binding
from moorage.api.errors import Unavailable
from moorage.cli.reading.stored import stored_state
from moorage.cli.render.live import Page
from moorage.cli.render.output import describe_targets, targets_data
from moorage.cli.render.terminal import Cell, Styled, progress
from moorage.cli.waiting import PAUSED, Patience
from moorage.place.standing import outcome_of
from moorage.place.steps.due import is_left_alone
from moorage.schedule.plan import plan
from moorage.store.bindings.records import read_records
from moorage.store.connection import Store
from moorage.store.operating.controls import Cordon, is_paused, read_cordons, set_cordon
from moorage.store.operating.drains import Departures, has_workload
from moorage.store.operating.listing import keys_on
from moorage.store.rules import rules_of

_POLL_SECONDS = 0.1


class Move(NamedTuple):
    binding: Binding
    """As it then stands."""
    before: Mapping[str, int]
    stays: str
    """Why it is still on the cluster, if it is."""


def preview(store: Store, cluster: str, drain: Cordon) -> list[Move]:
    with progress("Deciding"):
        records, snapshot = stored_state(store, read_records(store, keys_on(store, cluster)))
        for cordon in drain, Cordon.EMPTIED:
            fleet = snapshot.fleet.with_cordons({**snapshot.fleet.cordons, cluster: cordon})
            outcomes = plan(records, replace(snapshot, fleet=fleet))
            left = [o.attempt for o in outcomes if cluster in o.binding.targets]
            if not left or any(attempt.demand for attempt in left):
                break
    return [
        _move(cluster, o.binding, o.attempt.binding.targets, o.waiting, o.skipped)
        for o in sorted(outcomes, key=lambda outcome: outcome.binding.key)
        if cluster in o.attempt.binding.targets
    ]


def run(store: Store, cluster: str, drain: Cordon, timeout: float) -> list[Move]:
    # Under a cordon first, so that nothing arrives after the bindings are listed.
    if cluster not in read_cordons(store):
        set_cordon(store, cluster, Cordon.CORDONED)
    departures, patience = Departures(store, cluster), Patience(store, timeout)
    before = departures.before

    def await_moves(cordon: Cordon) -> None:
        switch = set_cordon(store, cluster, cordon).number
        while True:
            there, awaited = departures.count(switch)
            if not awaited:
                return
            report(f"Draining {cluster}: {there:,} of {len(before):,} bindings are still there")
            if is_paused(store):
                raise Unavailable(f"{PAUSED} The drain goes on then.")
            if read_cordons(store).get(cluster, Cordon.CORDONED) is Cordon.CORDONED:
                raise Unavailable(f"someone has stopped the drain of {cluster}")
            patience.check(f"{awaited:,} of the bindings on {cluster}")
            time.sleep(_POLL_SECONDS + there / 10_000)

    with progress(f"Draining {cluster}") as report:
        await_moves(drain)
        if not has_workload(store, cluster):
            await_moves(Cordon.EMPTIED)
    rules, left = rules_of(store.settings), set(keys_on(store, cluster))
    return [
        _move(cluster, r.binding, before[key], r.stays, is_left_alone(r.binding, rules))
        for r in read_records(store, list(before))
        # A job that has finished there meanwhile keeps its targets, and has left all the same.
        if (key := r.binding.key) in left or cluster not in r.binding.targets
    ]


def _move(
    cluster: str, binding: Binding, before: Mapping[str, int], why: str, skipped: bool
) -> Move:
    stays = cluster in binding.targets and (why or outcome_of(binding, skipped)[1])
    return Move(binding, before, stays or "")


def page(cluster: str, moves: Sequence[Move], dry_run: bool) -> Page:
    """Those that stay come last, where they are seen."""
    moves = sorted(moves, key=lambda move: bool(move.stays))
    items = [
        {
            "namespace": binding.namespace,
            "name": binding.metadata.name,
            "stays": bool(stays),
            "before": targets_data(before),
            "after": targets_data(binding.targets),
            "message": stays,
        }
        for binding, before, stays in moves
    ]
    rows: list[list[Cell]] = [
        [
            binding.key,
            describe_targets(before),
            Styled("stays", "yellow") if stays else describe_targets(binding.targets),
            stays,
        ]
        for binding, before, stays in moves
    ]
    staying = sum(bool(move.stays) for move in moves)
    moved, stay = ("would move", "would stay") if dry_run else ("moved", "stayed")
    summary = f"From {cluster}: {len(moves) - staying:,} {moved}, {staying:,} {stay}."
    return Page({"items": items}, ["BINDING", "BEFORE", "AFTER", "MESSAGE"], rows, below=summary)
