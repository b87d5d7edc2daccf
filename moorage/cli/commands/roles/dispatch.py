"""`moorage dispatch`."""

from typing import Annotated

import typer

from moorage.cli.commands.roles.watch import parse_members
from moorage.cli.options import RedisUrl
from moorage.cli.stopping import stop_on_signals


def dispatch(
    hub: Annotated[
        str,
        typer.Option(
            metavar="KUBECONFIG[#CONTEXT]",
            help="The API server that users apply jobs to, or in-cluster.",
            show_default=False,
        ),
    ],
    members: Annotated[
        list[str],
        typer.Option(
            "--member",
            metavar="NAME=KUBECONFIG[#CONTEXT]",
            help="A member to run them in. A watcher must know it by the same name. Repeatable.",
            show_default=False,
        ),
    ],
    redis: RedisUrl = None,
) -> None:
    """Run a hub's jobs in the members that Moorage chooses.

    It takes Jobs and JobSets with `spec.managedBy: moorage/dispatcher`, and other kinds with the
    label `moorage/dispatch: "true"`. Run it twice to have a standby.

    \b
    Example:
      moorage dispatch --hub hub.kubeconfig --member east=east.kubeconfig
    """
    from moorage.config.logs import configure
    from moorage.config.settings import load_settings
    from moorage.workers.dispatcher.run import run_dispatcher

    sources, settings = parse_members(members), load_settings(redis)
    configure(settings)
    run_dispatcher(settings, hub, sources, stop_on_signals())
