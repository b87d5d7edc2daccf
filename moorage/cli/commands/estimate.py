"""`moorage estimate`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from moorage.cli.options import Format, Members, Output, RequiredFiles
from moorage.cli.render.terminal import Cell, progress, show_table, warn

if TYPE_CHECKING:
    from moorage.cli.reading.manifests import Manifests
    from moorage.estimate.estimator import Estimate
    from moorage.estimate.pods.shape import Demand


def estimate(files: RequiredFiles, members: Members = None, output: Output = Format.TABLE) -> None:
    """Count the room for every workload in every cluster.

    Room is how many more replicas fit, or for a binding with components how many whole sets.
    Each workload is counted as if it were the only one. It needs no policy and no Redis.

    \b
    Example:
      moorage estimate -f deployment.yaml --members members/
    """
    from moorage.cli.reading.fleet import assemble
    from moorage.cli.reading.manifests import read_manifests
    from moorage.cli.reading.members import read_members
    from moorage.cli.render.output import show_data
    from moorage.config.settings import load_settings
    from moorage.estimate.estimator import Estimator, Request

    estimator = Estimator(load_settings().disabled_plugins)
    manifests = read_manifests(files)
    _, by_name = assemble(manifests, read_members(members))
    items = []
    with progress("Estimating") as report:
        for namespace, name, demand in _demands(manifests):
            report(f"Estimating {name}")
            answers = {n: estimator.estimate(m, Request(demand)) for n, m in by_name.items()}
            clusters = [_cluster_data(*answer) for answer in answers.items()]
            items.append({"namespace": namespace, "name": name, "clusters": clusters})
    if not items:
        warn("the input holds no binding, and no workload with a pod template")
    if output.is_data:
        show_data({"items": items}, output)
    elif items:
        _show_table(items, output)


def _demands(manifests: "Manifests") -> Iterator[tuple[str, str, "Demand"]]:
    """What each binding and each other workload asks for, with its namespace and name."""
    from moorage.cli.reading.work import unbound_workloads, workload_of
    from moorage.estimate.pods.shape import Demand, Shape
    from moorage.place.inputs.demand import estimated_demand
    from moorage.place.inputs.derive import workload_namespace

    for binding in manifests.bindings.values():
        demand = estimated_demand(binding, workload_of(binding, manifests))
        yield binding.namespace, binding.metadata.name, demand
    for key, entry in unbound_workloads(manifests).items():
        workload, namespace = entry.value, workload_namespace(entry.value)
        if workload.spec.template:
            shape = Shape.from_template(namespace, workload.spec.template)
            yield namespace, workload.metadata.name, Demand.replica(shape)
        elif key in manifests.pod_runners:
            warn(f"{entry.where}: it has no spec.template, so it is not counted")


def _cluster_data(name: str, answer: "Estimate") -> dict[str, Any]:
    notes = {"notes": list(answer.notes)} if answer.notes else {}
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
