"""What `moorage status` shows, as text and as data."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from pydantic.alias_generators import to_camel
from rich.console import Group, RenderableType

from moorage.api.base import Json
from moorage.cli.options import Format
from moorage.cli.render.bars import LEGEND, Usage, member_table, resource_table, span
from moorage.cli.render.output import outcome_cell, show_data
from moorage.cli.render.terminal import Cell, Styled, console, show, show_table, to_table, to_text
from moorage.store.connection import Store
from moorage.store.members.cache import MemberCache
from moorage.store.status import Backlog, Status, read_status


class Observer:
    """Keeps the members between looks, so that a later one reads only what has changed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._members = MemberCache(store)

    def look(self) -> "Overview":
        status = read_status(self._store)
        usage = {m.name: self._members.read(m.name).member.usage() for m in status.members}
        self._members.keep_only(usage)
        return Overview(str(self._store.address), status, usage)


@dataclass(frozen=True)
class Overview:
    redis: str
    status: Status
    usage: Mapping[str, Usage]

    def show(self, output: Format) -> None:
        if output.is_data:
            show_data(self._data(), output)
        elif sys.stdout.isatty():
            console().print(self.draw(output))
        else:
            for line in self._summary():
                show(*line)
            if self.status.members:
                show_table(*self.table(output))
            show(self._footer(output))

    def draw(self, output: Format) -> RenderableType:
        table = [to_table(*self.table(output))] if self.status.members else []
        summary = (to_text(*line) for line in self._summary())
        return Group(*summary, *table, to_text(self._footer(output)))

    def table(self, output: Format) -> tuple[list[str], list[list[Cell]]]:
        if output == Format.WIDE:
            return resource_table(self.status.members, self.usage)
        return member_table(self.status.members, self.usage, console().width)

    def _summary(self) -> Iterator[list[Cell]]:
        status = self.status
        lines: dict[str, list[Cell]] = {
            "Redis": [self.redis],
            "Workers": [_workers(status.workers)],
            "Backlog": [_backlog(status.backlog)],
            "Bindings": _outcomes(status.outcomes),
            "Retries": [_retries(status)],
            "Dead letters": [_dead_letters(status.dead_letters)],
        }
        for heading, cells in lines.items():
            yield [Styled(f"{heading:14}", "bold"), *cells]
        # Above the table, since a live view cuts a long one short.
        yield from self._warnings()
        yield []

    def _footer(self, output: Format) -> Cell:
        if not self.status.members:
            return "No members. Add some with `moorage apply` or `moorage watch`."
        return LEGEND if output == Format.TABLE else ""

    def _warnings(self) -> Iterator[list[Cell]]:
        for member in self.status.members:
            if member.stale and member.candidate:
                problem = "is stale, so its room is unknown. Is its watcher running?"
                yield [Styled(f"{member.name} {problem}", "red")]
            if member.unseen_holds:
                problem = f"{member.unseen_holds:,} of its holds expired with no pod seen"
                yield [Styled(f"{member.name} is not receiving its work: {problem}.", "yellow")]

    def _data(self) -> Json:
        data: Json = {"redis": self.redis, **asdict(self.status, dict_factory=_camel_cased)}
        data["workers"] = [{"name": name, "processes": n} for name, n in data["workers"].items()]
        for member in data["members"]:
            member["resources"] = {
                resource: dict(zip(("allocatable", "used", "held"), amounts, strict=True))
                for resource, amounts in self.usage[member["name"]].items()
            }
        return data


def _camel_cased(fields: list[tuple[str, Any]]) -> Json:
    return {to_camel(name): round(v, 3) if isinstance(v, float) else v for name, v in fields}


def _workers(workers: dict[str, int]) -> Cell:
    if not workers:
        return Styled("no worker is running. Start one with `moorage worker`.", "bold red")
    processes = sum(workers.values())
    return f"{len(workers)}, with {processes} pool process{'es' * (processes > 1)}"


def _backlog(backlog: Backlog) -> Cell:
    if not backlog.size:
        return "empty"
    stages = {"unread": backlog.events, "pending": backlog.pending, "in waves": backlog.in_waves}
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


def _dead_letters(count: int) -> Cell:
    return Styled(f"{count:,}. See them with `moorage dead`.", "yellow") if count else "none"
