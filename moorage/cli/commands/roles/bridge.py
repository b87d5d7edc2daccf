"""`moorage bridge`."""

import math
import re
from typing import Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.exits import Status
from moorage.cli.options import RedisUrl
from moorage.cli.render.terminal import show
from moorage.cli.stopping import stop_on_signals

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
Duration = Annotated[
    int | None,
    typer.Option(
        metavar="SECONDS",
        min=1,
        help="End a shadow after this long, with status 1 if it has found anything.",
    ),
]
HasEstimators = Annotated[
    bool,
    typer.Option(
        "--enable-scheduler-estimator",
        help="Tell a shadow that karmada-scheduler has this flag, to hear of unwatched members.",
    ),
]
Plugins = Annotated[
    str,
    typer.Option(metavar="LIST", help="The filters and scores to use, as in '*,-TaintToleration'."),
]
EnforceBudgets = Annotated[
    bool,
    typer.Option(
        "--enforce-budgets", help="Keep each namespace within its FederatedResourceQuota."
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
    duration: Duration = None,
    has_estimators: HasEstimators = False,
    plugins: Plugins = "*",
    enforce_budgets: EnforceBudgets = False,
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
      moorage bridge --karmada karmada.kubeconfig --shadow --duration 3600
      moorage bridge --karmada karmada.kubeconfig --scheduler-name moorage
    """
    from moorage.config.logs import configure
    from moorage.config.settings import load_settings
    from moorage.workers.bridge.options import BridgeOptions, disabled_by
    from moorage.workers.bridge.run import run_bridge
    from moorage.workers.bridge.shadow.run import run_shadow
    from moorage.workers.monitor import Monitor

    if not scheduler_name:
        raise InvalidInput("--scheduler-name is empty")
    if not re.fullmatch(f"{_NAME}/{_NAME}", lease):
        raise InvalidInput(f"--karmada-lease {lease!r} is not NAMESPACE/NAME")
    if shadow and stuck_seconds:
        raise InvalidInput("--shadow moves nothing, so it cannot take --move-stuck-after")
    if shadow and enforce_budgets:
        raise InvalidInput("--shadow keeps no budgets, so it cannot take --enforce-budgets")
    if (duration or has_estimators) and not shadow:
        raise InvalidInput(
            "--duration and --enable-scheduler-estimator are for a shadow: add --shadow. "
            "`moorage watch --karmada` takes the estimators' place."
        )
    settings = load_settings(redis, kube_api_qps=rate)
    options = BridgeOptions(
        karmada,
        scheduler_name,
        keep_empty_targets or settings.empty_workload_propagation,
        lease if scheduler_name == _DEFAULT_NAME and not ignore_lease else None,
        stuck_seconds,
        disabled_by(plugins),
        enforce_budgets,
        has_estimators,
    )
    configure(settings)
    stop = stop_on_signals()
    if not shadow:
        return run_bridge(settings, options, stop)
    with Monitor(settings):
        summary = run_shadow(settings, options, lambda f: show(str(f)), stop, duration or math.inf)
    show(str(summary))
    # A gate that was cut short has not been passed.
    if duration and (stop.is_set() or not summary.is_clean):
        raise typer.Exit(Status.NOT_PLACED)
    return None
