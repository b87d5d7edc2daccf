"""`moorage watch`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.options import RedisUrl
from moorage.cli.stopping import stop_on_signals

_FORM = "NAME=KUBECONFIG[#CONTEXT]"

LiveMembers = Annotated[
    list[str] | None,
    typer.Option(
        "--member",
        metavar=_FORM,
        help="A member to watch. NAME=in-cluster is the one that this pod runs in. Repeatable.",
    ),
]


def watch(
    members: LiveMembers = None,
    karmada: Annotated[
        str,
        typer.Option(
            metavar="KUBECONFIG[#CONTEXT]",
            help="Watch every member that this Karmada lists, through its cluster proxy.",
            show_default=False,
        ),
    ] = "",
    redis: RedisUrl = None,
) -> None:
    """Keep live member clusters in Redis.

    It runs until it is stopped, and only reads from the members. Run it twice to have a standby.

    \b
    Examples:
      moorage watch --karmada karmada.kubeconfig
      moorage watch --member east=east.kubeconfig --member west=~/.kube/config#west
    """
    from moorage.config.logs import configure
    from moorage.config.settings import load_settings
    from moorage.workers.watcher.run import run_watchers

    if not (members or karmada):
        raise InvalidInput(f"name at least one member with --member {_FORM}, or --karmada")
    sources = parse_members(members or ())
    settings = load_settings(redis)
    configure(settings)
    run_watchers(settings, sources, stop_on_signals(), karmada)


def parse_members(options: Iterable[str]) -> dict[str, str]:
    """The values of `--member`, as names and `KUBECONFIG[#CONTEXT]`."""
    from moorage.api.meta import ObjectMeta

    members: dict[str, str] = {}
    for option in options:
        name, _, source = option.partition("=")
        if not (name and source):
            raise InvalidInput(f"--member {option!r} is not {_FORM}")
        if name in members:
            raise InvalidInput(f"--member names {name!r} twice")
        members[ObjectMeta.parse({"name": name}).name] = source
    return members
