"""`moorage up`."""

import os
import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.commands.roles.watch import LiveMembers, parse_members
from moorage.cli.options import RedisUrl
from moorage.cli.render.terminal import Styled, note, show
from moorage.cli.stopping import stop_on_signals

if TYPE_CHECKING:
    from moorage.config.settings import Settings


def up(
    workers: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many workers share the CPUs.")
    ] = 1,
    flower: Annotated[bool, typer.Option("--flower", help="Run Flower too.")] = False,
    members: LiveMembers = None,
    hub: Annotated[
        str | None,
        typer.Option(metavar="KUBECONFIG", help="Run this API server's jobs in the members."),
    ] = None,
    karmada: Annotated[
        str | None,
        typer.Option(metavar="KUBECONFIG", help="Run a bridge to this Karmada control plane."),
    ] = None,
    scheduler_names: Annotated[
        list[str] | None,
        typer.Option("--scheduler-name", metavar="NAME", help="A bridge's name. Repeatable."),
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Have the bridge compare, and write nothing.")
    ] = False,
    enforce_budgets: Annotated[
        bool, typer.Option("--enforce-budgets", help="Have the bridge enforce federated quotas.")
    ] = False,
    watch_members: Annotated[
        bool | None,
        typer.Option(
            help="Watch Karmada's members, through its cluster proxy. It is on with --karmada.",
            show_default=False,
        ),
    ] = None,
    redis: RedisUrl = None,
) -> None:
    """Run every role on this machine, and restart any that ends.

    Unless a Redis is named it runs a private one, whose data stays in MOORAGE_STATE_DIR.

    \b
    Examples:
      moorage up --flower
      moorage up --workers 2 --member east=east.kubeconfig
      moorage up --hub hub.kubeconfig --member east=east.kubeconfig
      moorage up --karmada karmada.kubeconfig
    """
    from moorage.config.logs import configure
    from moorage.config.settings import load_settings
    from moorage.workers.flower import logins
    from moorage.workers.monitor import Monitor
    from moorage.workers.supervisor.run import Stopped, moorage_role, supervising

    settings = load_settings(redis)
    configure(settings)
    if watch_members and not karmada:
        raise InvalidInput("--watch-members watches the members of a Karmada: add --karmada")
    commands = _workers(workers) | _watcher(members, None if watch_members is False else karmada)
    commands |= _bridges(karmada, scheduler_names or [], shadow, enforce_budgets)
    commands |= _dispatcher(hub, members)
    if flower:
        logins(settings)
    stop = stop_on_signals()
    with suppress(Stopped), supervising(settings, stop) as supervisor, Monitor(settings):
        supervisor.start([moorage_role(*command, settings) for command in commands.items()])
        supervisor.wait_for(supervisor.has_workers)
        if flower:  # It asks the workers about themselves as it starts, and warns if none answers.
            supervisor.start([moorage_role("flower", ["flower"], settings)])
        _show_addresses(settings, flower)
        note("Moorage is running. Try `moorage status` in another terminal. Ctrl-C stops it.")
        supervisor.wait_for(lambda: False)


def _workers(count: int) -> dict[str, list[str]]:
    # With one process, a cluster whose estimate hangs would hold up all the others.
    processes = max(2, (os.cpu_count() or 1) // count)
    return {f"worker {n + 1}": ["worker", f"--concurrency={processes}"] for n in range(count)}


def _watcher(members: list[str] | None, karmada: str | None) -> dict[str, list[str]]:
    options = [f"--member={name}={source}" for name, source in parse_members(members or ()).items()]
    options += [f"--karmada={karmada}"] if karmada else []
    return {"watcher": ["watch", *options]} if options else {}


def _dispatcher(hub: str | None, members: list[str] | None) -> dict[str, list[str]]:
    if hub and not members:
        raise InvalidInput("--hub needs somewhere to run its jobs: add --member")
    options = [f"--member={member}" for member in members or ()]
    return {"dispatcher": ["dispatch", f"--hub={hub}", *options]} if hub else {}


def _bridges(
    karmada: str | None, names: list[str], shadow: bool, enforce_budgets: bool
) -> dict[str, list[str]]:
    if (names or shadow) and not karmada:
        raise InvalidInput("--scheduler-name and --shadow are for a bridge: add --karmada")
    if enforce_budgets and not karmada:
        raise InvalidInput("--enforce-budgets is for a bridge: add --karmada")
    command = ["bridge", f"--karmada={karmada}"]
    command += ["--shadow"] * shadow + ["--enforce-budgets"] * enforce_budgets
    named = {f"bridge {name}": [*command, f"--scheduler-name={name}"] for name in names}
    return (named or {"bridge": command}) if karmada else {}


def _show_addresses(settings: "Settings", flower: bool) -> None:
    from moorage.config.address import host_and_port
    from moorage.workers.flower import flower_url

    addresses = {"Redis": str(settings.redis)}
    if settings.redis_url is None:
        addresses[""] = shlex.join(["redis-cli", "-s", str(settings.private_socket)])
    if flower:
        addresses["Flower"] = flower_url(settings)
    if port := settings.monitor_port:
        addresses["Metrics"] = f"http://{host_and_port(settings.monitor_host, port)}/metrics"
    for name, address in addresses.items():
        show(Styled(f"{name:9}", "bold"), address)
