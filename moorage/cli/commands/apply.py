"""`moorage apply`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.options import Files, Format, Members, Output, RedisUrl, open_store
from moorage.cli.render.terminal import counted, note, progress, warn

if TYPE_CHECKING:
    from moorage.api.events import Event
    from moorage.cli.reading.manifests import Manifests
    from moorage.cli.reading.members import Facts
    from moorage.place.decision import Rules
    from moorage.store.connection import Store

Wait = Annotated[bool, typer.Option("--wait", help="Wait for the decisions, and show them.")]
Timeout = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", min=0, help="How long --wait waits.")
]


def apply(
    files: Files = None,
    members: Members = None,
    wait: Wait = False,
    timeout: Timeout = 300,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Publish clusters, members, policies and bindings to be decided.

    Nothing is published unless all of the input is valid.

    \b
    Example:
      moorage apply -f manifests/ --members members/ --wait
    """
    from moorage.api.events import ResultType
    from moorage.cli import waiting
    from moorage.cli.reading.manifests import read_manifests
    from moorage.cli.reading.members import read_members
    from moorage.cli.render.output import exit_unless_placed, show_bindings
    from moorage.client import Client
    from moorage.store.rules import rules_of
    from moorage.store.streams import publish

    if not files and members is None:
        raise InvalidInput("there is nothing to apply; give -f PATH or --members DIR")
    with open_store(redis) as store, Client(redis) as client:
        manifests = read_manifests(files or ())
        clusters, policies, deletes, bindings = _events(manifests, rules_of(store.settings))
        snapshots = read_members(members)
        # The fleet goes first: deciding on half of it would move workloads for nothing.
        receipts = publish(store, [*clusters, *policies])
        _report(store, snapshots)
        receipts += publish(store, [*deletes, *bindings])
        sent = counted(
            cluster=clusters, member=snapshots, policy=policies, binding=bindings, deletion=deletes
        )
        note(f"Published {sent}.")
        _check_budgets(store, manifests, snapshots)
        if not wait:
            waiting.warn_if_idle(store)
            return
        results = waiting.await_results(store, client, receipts, timeout)

    standing = [result.binding for result in results if result.type != ResultType.DELETED]
    skipped = {result.binding.key for result in results if result.type == ResultType.SKIPPED}
    show_bindings(standing, skipped, output)
    exit_unless_placed(standing, skipped, "`moorage explain NS/NAME` says why, and what to change.")


def _events(manifests: "Manifests", rules: "Rules") -> tuple[list["Event"], ...]:
    """The events for clusters, policies, deletions and bindings, all fit to be published."""
    from moorage.api.events import Event
    from moorage.cli.reading.work import work_in
    from moorage.schedule.record import Record

    clusters = [Event(cluster) for cluster in manifests.clusters.values()]
    policies = [Event(policy) for policy in manifests.overrides.values()]
    policies += map(Event, manifests.budgets.values())
    sorts = manifests.clusters, manifests.overrides, manifests.budgets, manifests.bindings
    gone = [entry.value.to_dict() for objects in sorts for entry in objects.deleted.values()]
    deletes = [Event.parse({"type": "DELETED", "object": obj}) for obj in gone]
    # In this order priority also holds between the batches of a very large input.
    work = sorted(work_in(manifests, rules), key=lambda pair: Record.of(pair[0]).order)
    bindings = [Event(binding, workload) for binding, workload in work]
    for event in (*clusters, *policies, *deletes, *bindings):
        event.to_json()  # refuses one that is too large
    return clusters, policies, deletes, bindings


def _check_budgets(store: "Store", manifests: "Manifests", members: Iterable[str]) -> None:
    """Against the stored members and the new ones, which no worker may have listed yet."""
    from moorage.api.cluster import Cluster
    from moorage.cli.reading.stored import live_snapshot
    from moorage.schedule.explain.budgets import budget_notes
    from moorage.schedule.snapshot import by_namespace

    if budgets := manifests.budgets.values():
        snapshot = live_snapshot(store, manifests)
        clusters = {**{name: Cluster.named(name) for name in members}, **snapshot.fleet.clusters}
        fleet = snapshot.fleet.with_clusters(clusters.values())
        for text in budget_notes(replace(snapshot, fleet=fleet, budgets=by_namespace(budgets))):
            warn(text)


def _report(store: "Store", snapshots: Mapping[str, "Facts"]) -> None:
    from moorage.store.members.reports import Reporter

    with progress("Storing members") as report:
        for name, facts in snapshots.items():
            report(f"Storing the member {name}")
            Reporter(store, name).replace(facts)
