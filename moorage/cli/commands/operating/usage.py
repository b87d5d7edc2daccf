"""`moorage usage`."""

import re
from typing import Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.options import Format, Namespace, Output, RedisUrl, open_store

Since = Annotated[
    str, typer.Option("--since", metavar="DURATION", help="Such as 90m, 12h or 7d. At most 90d.")
]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_GIB = 2**30


def usage(
    since: Since = "30d",
    namespace: Namespace = None,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Show what each namespace has had, in resource-hours.

    A job counts with its requests, from its placement to its end, even once it is deleted.

    \b
    Example:
      moorage usage --since 7d -n ml
    """
    from moorage.cli.render.live import Page, present
    from moorage.cli.render.terminal import Cell
    from moorage.store.cycle.usage import KEPT_SECONDS, read_usage

    if (seconds := _duration(since)) > KEPT_SECONDS:
        raise InvalidInput(f"--since: usage is kept for 90 days, so {since} is too long")
    with open_store(redis) as store:
        found = read_usage(store, seconds)
    listed = [
        (name, resource, hours)
        for name in sorted(found)
        if namespace in (None, name)
        for resource, hours in sorted(found[name].items())
    ]
    items = [{"namespace": n, "resource": r, "hours": round(hours, 6)} for n, r, hours in listed]
    rows: list[list[Cell]] = [[n or "(none)", r, _hours(r, hours)] for n, r, hours in listed]
    below = "" if rows else "Nothing was placed in that time."
    page = Page({"items": items}, ["NAMESPACE", "RESOURCE", "HOURS"], rows, below=below)
    present(lambda: page, output, False)


def _duration(text: str) -> int:
    if not re.fullmatch(r"([0-9]{1,9}[smhd]){1,4}", text):
        raise InvalidInput(f"--since: {text[:60]!r} is not a duration; write it like 12h or 7d")
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"([0-9]+)(.)", text))


def _hours(resource: str, hours: float) -> str:
    is_bytes = any(word in resource for word in ("memory", "storage", "hugepages"))
    return f"{hours / _GIB:,.1f} Gi" if is_bytes else f"{hours:,.2f}"
