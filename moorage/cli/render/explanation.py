"""Explanations as people and programs read them."""

from dataclasses import asdict

from moorage.api.base import Json, to_timestamp
from moorage.api.binding import Reason
from moorage.api.quantity import PODS, format_amount
from moorage.cli.render.output import outcome_cell
from moorage.cli.render.terminal import Cell, Styled, show, show_table
from moorage.schedule.explain.explanation import ClusterRow, Explanation, Held


def explanation_data(explanation: Explanation, retry_in: float | None = None) -> Json:
    binding = explanation.binding
    return {
        "namespace": binding.namespace,
        "name": binding.metadata.name,
        "reason": explanation.reason,
        "message": explanation.message,
        "replicas": binding.spec.replicas,
        "request": explanation.request,
        "clusters": [_row_data(row) for row in explanation.clusters],
        "retryInSeconds": None if retry_in is None else round(retry_in, 1),
        "expectedStart": (at := explanation.expected_start) and to_timestamp(at),
        "remedies": explanation.remedies,
        "notes": explanation.notes,
    }


def _row_data(row: ClusterRow) -> Json:
    return {
        "name": row.name,
        "rejectedBy": asdict(row.rejection) if row.rejection else None,
        "room": row.estimate.count if row.estimate else None,
        "limitedBy": asdict(row.estimate.limited_by) if row.estimate else None,
        "stale": row.stale,
        "heldByOthers": {
            "bindings": row.held.bindings,
            "pods": row.held.pods,
            "resources": {r: format_amount(r, n) for r, n in row.held.resources.items()},
        },
        "given": row.given,
        "ready": row.ready,
    }


def show_explanation(explanation: Explanation, retry_in: float | None = None) -> None:
    show(Styled(explanation.binding.key, "bold"), ": ", outcome_cell(explanation.reason))
    show(explanation.message)
    if explanation.request:
        show(explanation.request)
    if explanation.clusters:
        show()
        headers = ["CLUSTER", "GIVEN", "READY", "ROOM", "OTHERS HOLD", "LIMITED BY"]
        show_table(headers, [_row_cells(row) for row in explanation.clusters])
    failed = explanation.reason in list(Reason) and explanation.reason != Reason.SUCCESS
    if failed or explanation.notes:
        show()
    for note in explanation.notes:
        show(Styled("Note: ", "bold"), note)
    if failed:
        show(Styled("Next retry: ", "bold"), _retry(explanation.reason, retry_in))
        _show_remedies(explanation.remedies)


def _row_cells(row: ClusterRow) -> list[Cell]:
    given: Cell = "-" if row.given is None else Styled(str(row.given or "all"), "green")
    first: list[Cell] = [row.name, given, "-" if row.ready is None else row.ready]
    held = _held(row.held)
    if row.rejection:
        reason = row.rejection.reason.removeprefix("cluster(s) ")
        return [
            *first,
            "-",
            held,
            Styled(f"{row.rejection.filter} filter: {reason}", "red"),
        ]
    if row.estimate is None:
        return [*first, "-", held, ""]
    limit = row.estimate.limited_by.message
    why = Styled(f"stale: {limit}", "yellow") if row.stale else limit
    return [*first, row.estimate.count, held, why]


def _held(held: Held) -> str:
    """As in `cpu=2 pods=4`, so that a narrow column does not part a name from its amount."""
    amounts = sorted({**held.resources, PODS: held.pods}.items()) if held.pods else []
    return " ".join(f"{name}={format_amount(name, value)}" for name, value in amounts)


def _retry(reason: str, retry_in: float | None) -> str:
    if reason == Reason.NO_CLUSTER_FIT:
        return "when a cluster, the binding or its workload group changes."
    if reason == Reason.QUOTA_EXCEEDED:
        return "when its namespace uses less, or its budget changes."
    timed = "after a backoff" if retry_in is None else f"in {retry_in:.0f}s"
    return (
        f"{timed}, or as soon as room is freed." if reason == Reason.UNSCHEDULABLE else f"{timed}."
    )


def _show_remedies(remedies: list[str]) -> None:
    nearest, *others = remedies or ["none of those tried would be enough."]
    show(Styled("Nearest change: ", "bold"), nearest)
    for other in others:
        show(Styled("Or: ", "bold"), other)
