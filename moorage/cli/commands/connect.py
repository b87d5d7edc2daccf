"""`moorage connect`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput, MoorageError
from moorage.cli.commands.roles.watch import parse_members
from moorage.cli.exits import status_of
from moorage.cli.options import Format
from moorage.cli.render.terminal import complain, note

if TYPE_CHECKING:
    from moorage.cli.connecting.destinations import Folder, Host
    from moorage.cli.connecting.targets import Target

_SOURCE = "KUBECONFIG[#CONTEXT]"


def connect(
    karmada: Annotated[
        str | None, typer.Option(metavar=_SOURCE, help="Karmada, for a shadow and a bridge.")
    ] = None,
    hub: Annotated[
        str | None,
        typer.Option(metavar=_SOURCE, help="A hub. The members may then run its jobs."),
    ] = None,
    members: Annotated[
        list[str] | None,
        typer.Option("--member", metavar=f"NAME={_SOURCE}", help="A member. Repeatable."),
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="Where to write kubeconfigs. Default: here."),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(metavar=_SOURCE, help="Write the chart's Secrets to this cluster instead."),
    ] = None,
    namespace: Annotated[
        str, typer.Option("-n", "--namespace", metavar="NAME", help="The chart's namespace there.")
    ] = "moorage-system",
    server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The address for Moorage to use, if it is not yours."),
    ] = None,
    watch_members: Annotated[
        bool, typer.Option(help="Let Karmada's accounts read its members' nodes and pods.")
    ] = True,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the objects, and change nothing.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Delete the accounts, their rights and kubeconfigs.")
    ] = False,
) -> None:
    """Create Moorage's accounts, and write their kubeconfigs.

    Give it an admin's kubeconfig for each API server. It grants the least rights, and checks each
    one. The kubeconfigs do not expire. It is safe to run again, as you should after an upgrade.

    \b
    Examples:
      moorage connect --karmada karmada.kubeconfig
      moorage connect --karmada karmada.kubeconfig --host host.kubeconfig
      moorage connect --hub hub.kubeconfig --member east=~/.kube/config#east
    """
    from moorage.cli.connecting import steps
    from moorage.cli.connecting.destinations import Folder, Host
    from moorage.kube.credentials import Kubeconfig

    targets = _targets(karmada, hub, parse_members(members or ()), watch_members, undo)
    if server and (len(targets) > 1 or not re.fullmatch(r"https://[^\s/?#]+\S*", server)):
        raise InvalidInput("--server takes an https URL, and only one API server beside it")
    if host and folder:
        raise InvalidInput("--host writes Secrets and no files, so it takes no --dir")
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", namespace):
        raise InvalidInput(f"--namespace {namespace!r} is not a namespace's name")
    for target in targets:  # A bad one is refused before any server is changed.
        Kubeconfig(target.source)
    destination = Host(host, namespace) if host else Folder(folder or Path())
    if dry_run:
        return _show(targets, destination, undo)
    if not undo:
        destination.prepare([login for target in targets for login in target.logins])
    elif hub:
        steps.check_that_no_job_is_held(hub)
    failures = []
    for target in targets:
        try:
            if undo:
                steps.undo(target, destination)
            else:
                steps.connect(target, destination, server)
        except MoorageError as error:  # A member that is down holds up no other.
            complain(f"{target.name}: as the admin of {target.source}: {error}")
            failures.append(status_of(error))
    raise typer.Exit(min(failures, default=0))


def _targets(
    karmada: str | None, hub: str | None, members: dict[str, str], watches: bool, undo: bool
) -> "list[Target]":
    from moorage.cli.connecting import targets
    from moorage.config.settings import load_settings

    if not (karmada or hub or members):
        raise InvalidInput("name what to connect: --karmada, --hub or --member")
    load_settings()  # The rights cover the kinds of MOORAGE_KINDS too.
    member = targets.dispatched_member if hub else targets.watched_member
    return [
        *([targets.karmada(karmada, watches or undo)] if karmada else ()),
        *([targets.hub(hub)] if hub else ()),
        *((targets.whole_member if undo else member)(*each) for each in members.items()),
    ]


def _show(targets: "list[Target]", destination: "Folder | Host", undo: bool) -> None:
    from moorage.cli.render.output import show_data

    for target in targets:
        places = "; ".join(map(destination.place_of, target.logins))
        note(f"{target.name} would {'lose' if undo else 'get'} these objects, and {places}.")
        for obj in target.objects:
            if not (undo and obj["kind"] == "Namespace"):
                print("---")
                show_data(obj, Format.YAML)
