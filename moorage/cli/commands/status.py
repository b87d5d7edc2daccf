"""`moorage status`."""

from typing import Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.exits import Status
from moorage.cli.options import Format, Output, RedisUrl, Refresh, open_store

Check = Annotated[
    bool, typer.Option("--check", help="Show only the warnings, and exit with 1 if there is any.")
]
Forget = Annotated[
    str | None,
    typer.Option(metavar="ROLE", help="First stop listing a role that is not to run again."),
]


def status(
    watch: Refresh = False,
    check: Check = False,
    forget: Forget = None,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Show how the roles, the backlog and the members are doing.

    \b
    Examples:
      moorage status --watch
      moorage status --check
    """
    from moorage.cli.render.live import Page, present
    from moorage.cli.render.overview import Observer
    from moorage.cli.render.warnings import warnings_of
    from moorage.store import roles
    from moorage.store.status import read_status

    if check and watch:
        raise InvalidInput("--check ends with a verdict, so it cannot go with --watch")
    with open_store(redis) as store:
        if forget is not None and not roles.forget(store, forget):
            raise InvalidInput(f"no role is named {forget!r}; `moorage status` lists them")
        if not check:
            present(Observer(store, output).look, output, watch)
            return
        warnings = warnings_of(read_status(store))
    lines = [[warning] for warning in warnings or ["All is well."]]
    Page({"warnings": warnings}, [], [], lines).show(output)
    if warnings:
        raise typer.Exit(Status.NOT_PLACED)
