"""Tables of how full each member is."""

from collections.abc import Mapping, Sequence

from moorage.api.quantity import CPU, MEMORY, format_amount
from moorage.cli.render.terminal import Cell, Styled
from moorage.estimate.holds.held_member import Usage
from moorage.store.status import MemberStatus

Table = tuple[list[str], list[list[Cell]]]

_USED, _HELD, _FREE = "█", "▒", "·"
LEGEND = Styled(f"{_USED} used  {_HELD} held for pods that are not there yet  {_FREE} free", "dim")

_SHORTEST_BAR, _LONGEST_BAR = 4, 24
_BESIDE_BARS = 48
"""The columns that a row needs for all but its bars and the member's name."""


def member_table(members: Sequence[MemberStatus], usage: Mapping[str, Usage], width: int) -> Table:
    spare = width - _BESIDE_BARS - max(len(member.name) for member in members)
    length = min(max(spare // 3, _SHORTEST_BAR), _LONGEST_BAR)
    rows = [[m.name, _report(m), m.holds, *_bars(usage[m.name], length)] for m in members]
    return ["MEMBER", "REPORT", "HOLDS", "CPU", "MEMORY", "GPU OR OTHER"], rows


def resource_table(members: Sequence[MemberStatus], usage: Mapping[str, Usage]) -> Table:
    rows: list[list[Cell]] = []
    for member in members:
        figures = [
            [resource, *(format_amount(resource, amount) for amount in amounts)]
            for resource, amounts in sorted(usage[member.name].items())
        ]
        rows += [[member.name, _report(member), *row] for row in figures or [["-"] * 4]]
    return ["MEMBER", "REPORT", "RESOURCE", "ALLOCATABLE", "USED", "HELD"], rows


def span(seconds: float) -> str:
    """A time in its largest unit, as kubectl shows ages."""
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds // length)}{unit}"
    return f"{int(seconds)}s"


def _report(member: MemberStatus) -> Cell:
    if not member.candidate:
        return Styled("left out", "dim")
    if not member.ready:
        return Styled("not ready", "red")
    if member.age_seconds is None:
        return Styled("none", "dim")
    age = span(member.age_seconds)
    return Styled(f"stale {age}", "red") if member.stale else f"{member.source} {age}"


def _bars(usage: Usage, length: int) -> list[Cell]:
    bars = [_bar(usage[r], length) if r in usage else Styled("-", "dim") for r in (CPU, MEMORY)]
    if not (others := usage.keys() - {CPU, MEMORY}):
        return [*bars, Styled("-", "dim")]
    # GPUs are what people queue for, however full the disks are.
    fullest = max(others, key=lambda r: ("gpu" in r, round(_share(usage[r]), 2), "/" in r, r))
    text, style = _bar(usage[fullest], length)
    return [*bars, Styled(f"{text} {fullest.rpartition('/')[2]}", style)]


def _share(amounts: tuple[int, int, int]) -> float:
    allocatable, used, held = amounts
    return (used + held) / allocatable


def _bar(amounts: tuple[int, int, int], length: int) -> Styled:
    share = _share(amounts)
    taken = min(round(share * length), length)
    used = min(round(amounts[1] / amounts[0] * length), taken)
    bar = _USED * used + _HELD * (taken - used) + _FREE * (length - taken)
    return Styled(f"{bar}{share:5.0%}", _style(share))


def share_cell(part: int, whole: int) -> Cell:
    return Styled(f"{part / whole:.0%}", _style(part / whole)) if whole else "-"


def _style(share: float) -> str:
    return "red" if share >= 0.9 else "yellow" if share >= 0.7 else ""
