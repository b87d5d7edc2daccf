"""Rules about the size of the pod, and of the pods that are already there."""

from tests.differential.draft import GPU, HUGEPAGES
from tests.support.pods import container, sidecar


def _extra(draft):
    return {"cpu": draft.pick("100m", "600m", "2500m"), "memory": draft.pick("64Mi", "3Gi")}


def _offer(draft, resource, *quantities):
    for node in draft.nodes if "extended_resource" in draft.rules else draft.some_nodes():
        node["status"]["allocatable"][resource] = draft.pick(*quantities)


def no_requests(draft):
    draft.main["resources"]["requests"] = draft.pick({}, {}, {"cpu": "0"}, {"memory": "1Gi"})


def limits(draft):
    draft.main["resources"]["limits"] = {"cpu": draft.pick("2", "3"), "memory": "2Gi"}
    draft.main["resources"]["requests"].pop(draft.pick("cpu", "memory", "neither"), None)


def second_container(draft):
    side = draft.pick("requests", "limits")
    draft.spec["containers"].append(container(name="second", **{side: _extra(draft)}))


def init_containers(draft):
    builders = [draft.pick(container, sidecar) for _ in range(draft.pick(1, 2, 3))]
    draft.spec["initContainers"] = [
        build(name=f"init-{index}", **{draft.pick("requests", "limits"): _extra(draft)})
        for index, build in enumerate(builders)
    ]


def gpu(draft):
    _offer(draft, GPU, "1", "4", "5")
    draft.main["resources"]["limits"][GPU] = draft.pick("1", "2")
    if draft.chance():
        draft.quota({f"requests.{GPU}": draft.pick("3", "6"), f"limits.{GPU}": "1"})


def hugepages(draft):
    _offer(draft, HUGEPAGES, "512Mi", "1Gi")
    _offer(draft, "hugepages-1Gi", "4Gi")
    draft.main["resources"]["requests"].setdefault("memory", "256Mi")
    draft.main["resources"]["limits"][HUGEPAGES] = draft.pick("200Mi", "512Mi")
    if draft.chance():
        draft.quota({draft.pick(HUGEPAGES, f"requests.{HUGEPAGES}"): "1Gi", "hugepages-1Gi": "0"})


def ephemeral_storage(draft):
    draft.main["resources"]["requests"]["ephemeral-storage"] = draft.pick("4Gi", "7G")
    draft.main["resources"]["limits"]["ephemeral-storage"] = "9Gi"
    if draft.chance():
        draft.quota({draft.pick("", "requests.", "limits.") + "ephemeral-storage": "30Gi"})


def pod_level_resources(draft):
    # The pod's own figures may not be below those of its containers.
    for other in draft.spec["containers"][1:] + draft.spec.get("initContainers", []):
        other["resources"] = {"requests": {"cpu": "100m"}}
    stated = {"cpu": "3500m", "memory": "4Gi"}
    stated.pop(draft.pick("cpu", "memory", "neither"), None)
    sides = draft.pick(["requests"], ["limits"], ["requests", "limits"])
    draft.spec["resources"] = dict.fromkeys(sides, stated)
    if draft.chance():
        draft.main["resources"] = {"requests": {}, "limits": {}}


def resident_sizes(draft):
    draft.resident(initContainers=[sidecar(_extra(draft)), container(_extra(draft), name="init")])
    draft.resident(resources={draft.pick("requests", "limits"): {"cpu": "2", "memory": "3Gi"}})
    heavy = {"podFixed": _extra(draft)}
    draft.resident(
        runtimeClassName=draft.add_class("RuntimeClass", "heavy", handler="vm", overhead=heavy)
    )
    draft.quota({"requests.cpu": draft.pick("12", "40")})


def resident_phases(draft):
    labels = draft.pick(draft.labels, {"app": "db"})
    draft.resident(labels=labels)["status"] = {"phase": draft.pick("Succeeded", "Failed")}
    draft.resident(labels=labels)["metadata"]["deletionGracePeriodSeconds"] = 3600
    draft.resident(labels=labels, nodeName="", nodeSelector={"pool": "none"})
    if draft.chance():
        draft.quota({draft.pick("pods", "count/pods"): "9"})


def resident_resized(draft):
    for _ in range(2):
        wanted, allocated, actual = ({"cpu": draft.pick("500m", "1", "3")} for _ in range(3))
        status = {
            "name": "main",
            "allocatedResources": allocated,
            "resources": {"requests": actual, "limits": actual},
        }
        pending = {"type": "PodResizePending", "status": "True"}
        draft.resident(containers=[container(wanted, wanted)])["status"] = {
            "phase": "Running",
            "containerStatuses": [status],
            "conditions": [pending | {"reason": draft.pick("Infeasible", "Deferred")}],
        }
    if draft.chance():
        draft.quota({draft.pick("cpu", "limits.cpu"): "14"})


def overcommitted_node(draft):
    too_much = draft.pick({"cpu": "9"}, {"memory": "20Gi"}, {"ephemeral-storage": "30Gi"})
    draft.resident(draft.neighbour, containers=[container(too_much)])


RULES = [
    no_requests,
    limits,
    second_container,
    init_containers,
    gpu,
    hugepages,
    ephemeral_storage,
    pod_level_resources,
    resident_sizes,
    resident_phases,
    resident_resized,
    overcommitted_node,
]
