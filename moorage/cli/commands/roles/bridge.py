"""`moorage bridge`."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.options import RedisUrl
from moorage.cli.render.terminal import show
from moorage.cli.stopping import stop_on_signals

if TYPE_CHECKING:
    from moorage.workers.bridge.shadow.run import Difference

_DEFAULT_NAME = "default-scheduler"
_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"

Karmada = Annotated[
    str,
    typer.Option(metavar="KUBECONFIG[#CONTEXT]", help="How to reach Karmada's API server."),
]
SchedulerName = Annotated[
    str, typer.Option(metavar="NAME", help="Take the bindings of policies with this name.")
]
Shadow = Annotated[
    bool,
    typer.Option(
        "--shadow", help="Write nothing. Print where karmada-scheduler decides otherwise."
    ),
]
KeepEmpty = Annotated[
    bool, typer.Option("--enable-empty-workload-propagation", help="Keep targets of 0 replicas.")
]
StuckSeconds = Annotated[
    int | None,
    typer.Option(
        "--move-stuck-after",
        metavar="SECONDS",
        min=1,
        help="Move replicas that a watched member has found unschedulable for this long.",
    ),
]
Rate = Annotated[
    float | None,
    typer.Option(
        "--kube-api-qps",
        metavar="N",
        help="The most writes a second. Default: MOORAGE_KUBE_API_QPS, else 500.",
    ),
]
Lease = Annotated[
    str,
    typer.Option(
        "--karmada-lease",
        metavar="NAMESPACE/NAME",
        help="karmada-scheduler's Lease. Under the default name, the bridge waits for it to lapse.",
    ),
]
IgnoreLease = Annotated[
    bool, typer.Option("--ignore-karmada-lease", help="Write even while that Lease is renewed.")
]


def bridge(
    karmada: Karmada,
    scheduler_name: SchedulerName = _DEFAULT_NAME,
    shadow: Shadow = False,
    keep_empty_targets: KeepEmpty = False,
    stuck_seconds: StuckSeconds = None,
    rate: Rate = None,
    lease: Lease = "karmada-system/karmada-scheduler",
    ignore_lease: IgnoreLease = False,
    redis: RedisUrl = None,
) -> None:
    """Take karmada-scheduler's place in a Karmada control plane.

    It runs until it is stopped, and needs a worker unless it is a shadow. Run it twice to have
    a standby.

    \b
    Examples:
      moorage bridge --karmada karmada.kubeconfig --shadow
      moorage bridge --karmada karmada.kubeconfig --scheduler-name moorage
    """
    from moorage.config.logs import configure
    from moorage.config.settings import load_settings
    from moorage.workers.bridge.options import BridgeOptions
    from moorage.workers.bridge.run import run_bridge
    from moorage.workers.bridge.shadow.run import run_shadow
    from moorage.workers.monitor import Monitor

    if not scheduler_name:
        raise InvalidInput("--scheduler-name is empty")
    if not re.fullmatch(f"{_NAME}/{_NAME}", lease):
        raise InvalidInput(f"--karmada-lease {lease!r} is not NAMESPACE/NAME")
    if shadow and stuck_seconds:
        raise InvalidInput("--shadow moves nothing, so it cannot take --move-stuck-after")
    settings = load_settings(redis, kube_api_qps=rate)
    options = BridgeOptions(
        karmada,
        scheduler_name,
        keep_empty_targets or settings.empty_workload_propagation,
        lease if scheduler_name == _DEFAULT_NAME and not ignore_lease else None,
        stuck_seconds,
    )
    configure(settings)
    stop = stop_on_signals()
    with Monitor(settings):
        if shadow:
            run_shadow(settings, options, _show, stop)
        else:
            run_bridge(settings, options, stop)


def _show(difference: "Difference") -> None:
    now = "on takeover" if difference.occasion == "takeover" else "would decide"
    show(
        f"{difference.binding}: Karmada {difference.karmada}, "
        f"Moorage {now} {difference.moorage}. Why: {difference.why}."
    )
