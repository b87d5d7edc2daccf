"""`moorage plan`."""

from collections.abc import Sequence, Set
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.options import Files, Format, Live, Members, Output, RedisUrl, live_store
from moorage.cli.render.terminal import Cell, note, progress, show, show_table, warn

if TYPE_CHECKING:
    from moorage.api.binding import Binding
    from moorage.schedule.explain.explanation import Explanation
    from moorage.schedule.outcome import Outcome
    from moorage.schedule.snapshot import Snapshot

Each = Annotated[bool, typer.Option("--each", help="Decide each binding as if it were alone.")]
Explain = Annotated[
    bool, typer.Option("--explain", help="Say why each binding stands as it does, by cluster.")
]
Without = Annotated[
    list[str] | None,
    typer.Option(
        "--without", metavar="CLUSTER", help="Then lose this cluster, and show what changes."
    ),
]


def plan(
    ctx: typer.Context,
    files: Files = None,
    members: Members = None,
    each: Each = False,
    explain: Explain = False,
    without: Without = None,
    live: Live = False,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Decide from files, or with --live against what is stored.

    It decides as the workers would, and changes nothing. It exits with 1 if a binding is not
    placed.

    \b
    Examples:
      moorage plan -f manifests/ --members members/
      helm template shop ./chart | moorage plan -f - -f policy.yaml --members members/ --explain
      moorage plan -f manifests/ --members members/ --without edge-1
      moorage plan --live --without edge-1
    """
    from moorage.cli.reading.fleet import snapshot_of
    from moorage.cli.reading.manifests import read_manifests
    from moorage.cli.reading.members import read_members
    from moorage.cli.reading.work import work_in
    from moorage.cli.render.output import exit_unless_placed, show_bindings
    from moorage.config.settings import load_settings
    from moorage.schedule.explain.budgets import budget_notes
    from moorage.schedule.explain.what_if import unchecked
    from moorage.schedule.plan import plan as decide_all
    from moorage.schedule.record import Record
    from moorage.store.rules import rules_of

    if not (files or live):
        raise InvalidInput("there is nothing to plan; give -f PATH or --live")
    store, lost = live_store(ctx, live, redis, members), set(without or ())
    settings, manifests = load_settings(), read_manifests(files or ())
    if store:
        from moorage.cli.reading.stored import live_work

        records, snapshot = live_work(store, manifests, lost)
    else:
        records = [Record.of(*work) for work in work_in(manifests, rules_of(settings))]
        snapshot = snapshot_of(manifests, read_members(members), settings)
    if unknown := sorted(lost - snapshot.fleet.clusters.keys()):
        known = ", ".join(snapshot.fleet.clusters) or "none"
        raise InvalidInput(f"--without: there is no cluster {unknown[0]}; there are {known}")

    for text in budget_notes(snapshot):
        warn(text)
    with progress("Deciding"):
        first = decide_all(records, snapshot, each)
        waves = [[outcome] for outcome in first] if each else [first]
        outcomes, explanations = _go_on(waves, snapshot, lost, explain)
    for outcome in outcomes:
        for text in (
            () if outcome.attempt.unsized else outcome.attempt.notes(outcome.binding.targets)
        ):
            warn(f"{outcome.binding.key}: {text}")
        for victim in outcome.victims:
            note(f"{outcome.binding.key} would preempt {victim.binding.key}.")
    bindings = [outcome.binding for outcome in outcomes]
    skipped = {outcome.binding.key for outcome in outcomes if outcome.skipped}
    if explain:
        _show_explanations(explanations, output)
    elif lost and not output.is_data:
        _show_changes([outcome.binding for outcome in first], bindings, skipped, lost)
    else:
        show_bindings(bindings, skipped, output)
        for text, keys in () if output.is_data else unchecked(outcomes, snapshot).items():
            note(keys[0], f" and {len(keys) - 1} more: " if keys[1:] else ": ", text, ".")
    exit_unless_placed(
        bindings, skipped, "" if explain else "--explain says why, and what to change."
    )


def _go_on(
    waves: list[list["Outcome"]], snapshot: "Snapshot", lost: Set[str], explain: bool
) -> tuple[list["Outcome"], list["Explanation"]]:
    """The outcomes once the clusters are lost, and their explanations if those are asked for."""
    from moorage.schedule.explain import what_if

    snapshot = what_if.without(snapshot, lost)
    outcomes: list[Outcome] = []
    explanations: list[Explanation] = []
    for wave in waves:
        last = what_if.decided_again(wave, snapshot) if lost else wave
        outcomes += last
        if explain:
            explanations += what_if.explained(last, snapshot)
        if lost or explain:
            what_if.release([*wave, *last], snapshot)
    return outcomes, explanations


def _show_explanations(explanations: Sequence["Explanation"], output: Format) -> None:
    from moorage.cli.render.explanation import explanation_data, show_explanation
    from moorage.cli.render.output import show_data

    if output.is_data:
        show_data({"items": [explanation_data(one) for one in explanations]}, output)
        return
    for index, explanation in enumerate(explanations):
        if index:
            show()
        show_explanation(explanation)


def _show_changes(
    before: Sequence["Binding"], after: Sequence["Binding"], skipped: Set[str], lost: Set[str]
) -> None:
    from moorage.cli.render.output import describe_targets, outcome_cell
    from moorage.place.standing import outcome_of
    from moorage.place.steps.due import has_failed

    rows: list[list[Cell]] = []
    unplaced = failing = 0
    was = {binding.key: binding for binding in before}
    for old, new in ((was[new.key], new) for new in after if new.key in was):
        left = {name: count for name, count in new.targets.items() if name not in lost}
        if old.targets != left or has_failed(old) != has_failed(new):
            reason, message = outcome_of(new, new.key in skipped)
            clusters = describe_targets(old.targets), describe_targets(left)
            stranded = has_failed(new) or new.key in skipped
            rows.append([new.key, outcome_cell(reason), *clusters, message if stranded else ""])
            unplaced += stranded
        elif has_failed(new) and new.key not in skipped:
            failing += 1
    if rows:
        show_table(["BINDING", "OUTCOME", "BEFORE", "AFTER", "MESSAGE"], rows)
    note(
        f"Without {', '.join(sorted(lost))}: {len(rows) - unplaced} would move, "
        f"{unplaced} would not be placed, {len(after) - len(rows)} would not change",
        f" ({failing} not placed either way)." if failing else ".",
    )
