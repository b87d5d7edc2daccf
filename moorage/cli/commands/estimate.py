"""`moorage estimate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from moorage.cli.options import Format, Live, Members, Output, RedisUrl, RequiredFiles, live_store
from moorage.cli.render.terminal import Cell, progress, show_table, warn

if TYPE_CHECKING:
    from moorage.estimate.estimator import Estimate


After = Annotated[
    list[Path] | None,
    typer.Option("--after", metavar="PATH", help="First place these, as far as they fit."),
]


def estimate(
    ctx: typer.Context,
    files: RequiredFiles,
    members: Members = None,
    after: After = None,
    live: Live = False,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Count the room for every workload in every cluster.

    Room is how many more replicas fit, or for a workload with components how many whole sets.
    Each workload is counted as if it were the only one. It needs no policy.

    \b
    Examples:
      moorage estimate -f deployment.yaml --members members/
      moorage estimate -f training.yaml --after services/ --live
    """
    from moorage.cli.reading.fleet import snapshot_of
    from moorage.cli.reading.manifests import read_manifests
    from moorage.cli.reading.members import read_members
    from moorage.cli.reading.work import counted_in
    from moorage.cli.render.output import show_data
    from moorage.config.settings import load_settings
    from moorage.estimate.estimator import Request

    settings = load_settings()  # First, since it adds the user's kinds.
    store, manifests = live_store(ctx, live, redis, members), read_manifests(files)
    if store:
        from moorage.cli.reading.stored import live_snapshot

        snapshot = live_snapshot(store, manifests)
    else:
        snapshot = snapshot_of(manifests, read_members(members), settings)
    fleet, estimator = snapshot.fleet, snapshot.estimator
    earlier = counted_in(read_manifests(after), snapshot) if after else []
    items = []
    with progress("Estimating") as report:
        for work in counted_in(manifests, snapshot):
            report(f"Estimating {work.name}")
            clusters = []
            for name in fleet.clusters:
                aside = tuple((other.demands[name], other.units) for other in earlier)
                answer = estimator.estimate(
                    snapshot.member(name), Request(work.demands[name], aside)
                )
                clusters.append(_cluster_data(name, answer, work.notes.get(name, ())))
            items.append({"namespace": work.namespace, "name": work.name, "clusters": clusters})
    if output.is_data:
        show_data({"items": items}, output)
    elif items:
        _show_table(items, output)


def _cluster_data(name: str, answer: "Estimate", more: tuple[str, ...]) -> dict[str, Any]:
    notes = {"notes": [*more, *answer.notes]} if more or answer.notes else {}
    return {"name": name, "count": answer.count, "limitedBy": asdict(answer.limited_by), **notes}


def _show_table(items: list[dict[str, Any]], output: Format) -> None:
    rows: list[list[Cell]] = []
    notes: dict[str, None] = {}
    for item in items:
        workload = "/".join(filter(None, [item["namespace"], item["name"]]))
        for cluster in item["clusters"]:
            limit = cluster["limitedBy"]
            rule = f"{limit['kind']} {limit['name']}" if output == Format.WIDE else ""
            rows.append([workload, cluster["name"], cluster["count"], rule, limit["message"]])
            notes |= {f"{workload}: {note}": None for note in cluster.get("notes", ())}
    show_table(["WORKLOAD", "CLUSTER", "ROOM", "RULE", "LIMITED BY"], rows)
    for note in notes:
        warn(note)
