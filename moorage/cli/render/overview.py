"""What `moorage status` shows, as text and as data."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from pydantic.alias_generators import to_camel

from moorage.api.base import Json
from moorage.api.member import MODELLED
from moorage.api.quantity import format_amount
from moorage.cli.options import Format
from moorage.cli.render.bars import LEGEND, member_table, resource_table, span
from moorage.cli.render.live import Page
from moorage.cli.render.output import outcome_cell
from moorage.cli.render.terminal import Cell, Styled, console
from moorage.cli.render.warnings import named, warnings_of
from moorage.estimate.holds.held_member import Usage
from moorage.schedule.explain.ahead import kept_room
from moorage.schedule.explain.budgets import budget_notes
from moorage.schedule.keeping import Kept
from moorage.store.connection import Store
from moorage.store.operating.controls import Cordon
from moorage.store.roles import Role
from moorage.store.snapshot import Snapshots
from moorage.store.status import Backlog, MemberStatus, Status, read_status
from moorage.store.workers import Worker


class Observer:
    def __init__(self, store: Store, output: Format) -> None:
        self._store = store
        self._output = output
        self._snapshots = Snapshots(store)

    def look(self) -> Page:
        status, redis = read_status(self._store), str(self._store.address)
        snapshot = self._snapshots.read(())
        usage = {member.name: snapshot.member(member.name).usage() for member in status.members}
        kept = kept_room(snapshot)  # No hold stands for it, so it is worked out as a wave would.
        data, summary = _data(redis, status, usage, kept), list(_summary(redis, status, kept))
        data["notes"] = notes = list(budget_notes(snapshot))
        summary[-1:-1] = ([Styled(note, "yellow")] for note in notes)
        if not status.members:
            advice = "No members. Add some with `moorage apply` or `moorage watch`."
            return Page(data, [], [], [*summary, [advice]])
        if self._output == Format.WIDE:
            return Page(data, *resource_table(status.members, usage), summary)
        return Page(data, *member_table(status.members, usage, console().width), summary, LEGEND)


def _summary(redis: str, status: Status, kept: list[Kept]) -> Iterator[list[Cell]]:
    lines: dict[str, list[Cell]] = {
        "Redis": [redis],
        "Workers": [_workers(status.workers)],
        "Other roles": _roles(status.roles),
        "Backlog": [_backlog(status.backlog)],
        "Bindings": _outcomes(status.outcomes),
        "Retries": [_retries(status)],
        "Moves": [named(status.moves) or "none"],
        "Dead letters": [f"{status.dead_letters:,}" if status.dead_letters else "none"],
    }
    for heading, cells in lines.items():
        yield [Styled(f"{heading:14}", "bold"), *cells]
    # Above the table, since a live view cuts a long one short.
    for warning in warnings_of(status):
        yield [Styled(warning, "red")]
    for member in status.members:
        if member.newer_release and member.candidate:
            runs = f"{member.name} runs Kubernetes {member.newer_release}"
            models = f"Moorage models {'.'.join(map(str, MODELLED))}"
            yield [Styled(f"{runs}, and {models}. Newer features are not counted.", "yellow")]
        if member.cordon and member.candidate:
            yield [Styled(_cordon(member), "yellow")]
    yield from ([_keeping(one)] for one in kept)
    yield []


def _keeping(kept: Kept) -> Cell:
    amounts = " ".join(f"{r}={format_amount(r, n)}" for r, n in sorted(kept.resources.items()))
    others = "all behind it in the queue" if kept.from_equals else "lower priorities"
    return f"{kept.binding} keeps {amounts} in {kept.cluster} from {others}."


def _cordon(member: MemberStatus) -> str:
    if member.cordon == Cordon.CORDONED:
        return f"{member.name} is cordoned, so it gets no more replicas."
    if not member.bindings:
        return f"{member.name} is drained, and stays out until `moorage uncordon`."
    return f"{member.name} is draining, with {member.bindings:,} of its bindings left."


def _data(redis: str, status: Status, usage: Mapping[str, Usage], kept: list[Kept]) -> Json:
    data: Json = {"redis": redis, **asdict(status, dict_factory=_camel_cased)}
    data["workers"] = [{"name": name, **each._asdict()} for name, each in status.workers.items()]
    data["warnings"] = warnings_of(status)
    data["keptRoom"] = [asdict(one, dict_factory=_camel_cased) for one in kept]
    for member in data["members"]:
        member["resources"] = {
            resource: dict(zip(("allocatable", "used", "held"), amounts, strict=True))
            for resource, amounts in usage[member["name"]].items()
        }
    return data


def _camel_cased(fields: list[tuple[str, Any]]) -> Json:
    return {to_camel(name): round(v, 3) if isinstance(v, float) else v for name, v in fields}


def _workers(workers: dict[str, Worker]) -> Cell:
    if not workers:
        return Styled("none", "bold red")
    processes = sum(worker.processes for worker in workers.values())
    leader = next((f"{name} is" for name, worker in workers.items() if worker.leads), "none is yet")
    pool = f"{processes} pool process{'es' * (processes > 1)}"
    return f"{len(workers)}, with {pool}; {leader} the scheduler"


def _backlog(backlog: Backlog) -> Cell:
    if not backlog.size:
        return "empty"
    stages = {"unread": backlog.events, "pending": backlog.pending}
    sizes = ", ".join(f"{count:,} {stage}" for stage, count in stages.items() if count)
    return f"{sizes}; the oldest has waited {span(backlog.age_seconds)}"


def _outcomes(outcomes: dict[str, int]) -> list[Cell]:
    cells: list[Cell] = []
    for outcome, count in outcomes.items():
        cells += [", ", f"{count:,} ", outcome_cell(outcome)]
    return cells[1:] or ["none"]


def _retries(status: Status) -> Cell:
    if status.next_retry_seconds is None:
        return "none"
    return f"{status.retries:,}, the next in {span(status.next_retry_seconds)}"


def _roles(roles: list[Role]) -> list[Cell]:
    cells: list[Cell] = []
    for role in roles:
        state = "writing" if role.writing else "not writing" if role.alive else "gone"
        cells += [", ", f"{role.name} is ", Styled(state, "" if role.writing else "red")]
    return cells[1:] or ["none"]
