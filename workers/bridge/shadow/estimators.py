"""Which members have a karmada-scheduler-estimator."""

from collections.abc import Set

from moorage.kube.connection import Connection, KubeError
from moorage.workers.bridge.options import BridgeOptions

_SERVICES = "/api/v1/namespaces/karmada-system/services"
_PREFIX = "karmada-scheduler-estimator-"


def members_with_estimators(
    connection: Connection, options: BridgeOptions, members: Set[str]
) -> Set[str]:
    """Most estimators' Services are in the host cluster, out of sight, and only a flag tells."""
    if options.has_estimators:
        return members
    try:
        services = connection.request("GET", _SERVICES).get("items") or ()
    except KubeError:
        return set()
    names = {service["metadata"]["name"] for service in services}
    return {member for member in members if _PREFIX + member in names}
