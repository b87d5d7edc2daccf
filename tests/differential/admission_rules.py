"""Rules that the API server applies: classes, LimitRanges and quotas."""

from tests.differential.draft import ZONE


def _expression(scope, operator, values=()):
    rule = {"scopeName": scope, "operator": operator, "values": list(values)}
    return {"matchExpressions": [rule]}


def runtime_class(draft):
    fields = {"overhead": {"podFixed": {"cpu": draft.pick("250m", "1"), "memory": "120Mi"}}}
    if draft.chance():
        taint = {"key": "sandbox", "value": "yes", "effect": "NoSchedule"}
        for node in draft.some_nodes():
            node["spec"].setdefault("taints", []).append(taint)
        fields["scheduling"] = {"nodeSelector": {"pool": "blue"}, "tolerations": [taint]}
    if draft.chance(0.3):
        draft.spec.setdefault("nodeSelector", {})["pool"] = draft.pick("blue", "green")
    name = draft.add_class("RuntimeClass", "sandbox", handler="vm", **fields)
    draft.spec["runtimeClassName"] = name


def missing_class(draft):
    draft.spec[draft.pick("priorityClassName", "runtimeClassName")] = "nowhere"


def limit_range_defaults(draft):
    options = {
        "defaultRequest": {"cpu": "400m", "memory": "1Gi"},
        "default": {"cpu": draft.pick("1", "2500m", "3"), "memory": "3Gi"},
    }
    fields = draft.pick(["default"], ["defaultRequest"], options)
    draft.limit_range("Container", **{field: options[field] for field in fields})
    draft.main["resources"]["requests"].pop(draft.pick("cpu", "memory"), None)


def limit_range_bounds(draft):
    # Two LimitRanges that default one resource differently apply in no fixed order.
    kind = "Pod" if draft.limit_ranges else draft.pick("Container", "Container", "Pod")
    bounds = {
        "min": {"cpu": draft.pick("100m", "1")},
        "max": {"cpu": draft.pick("2", "3", "6")},
        "maxLimitRequestRatio": {"cpu": draft.pick("1500m", "2")},
    }
    draft.limit_range(kind, **dict(draft.rng.sample(list(bounds.items()), draft.pick(1, 2))))
    if draft.chance(0.7):
        draft.main["resources"]["limits"].setdefault("cpu", "2")


def quota_on_requests(draft):
    hard = {
        "cpu": draft.pick("200m", "7", "10"),
        "requests.cpu": draft.pick("6500m", "12"),
        "memory": draft.pick("9Gi", "12G"),
        "requests.memory": draft.pick("7Gi", "20Gi"),
    }
    for _ in range(draft.pick(1, 2)):
        draft.quota(dict(draft.rng.sample(list(hard.items()), draft.pick(1, 2))))


def quota_on_limits(draft):
    if draft.chance(0.8):
        stated = draft.main["resources"]["limits"]
        draft.main["resources"]["limits"] = {"cpu": "2", "memory": "2Gi"} | stated
    draft.quota(draft.pick({"limits.cpu": "11"}, {"limits.memory": "13Gi"}))


def quota_on_pods(draft):
    draft.quota({draft.pick("pods", "count/pods"): draft.pick("2", "5", "8")})


def quota_scopes(draft):
    if draft.chance():
        draft.spec["activeDeadlineSeconds"] = 3600
    draft.resident(activeDeadlineSeconds=3600)
    draft.resident(containers=[{"name": "main", "image": "pause"}])
    scopes = [
        draft.pick("BestEffort", "NotBestEffort"),
        draft.pick("Terminating", "NotTerminating"),
    ]
    draft.quota({"pods": "7"}, scopes=scopes)
    draft.quota({"pods": "9"}, scopeSelector=_expression(draft.pick(*scopes), "Exists"))


def quota_on_priority(draft):
    usual = draft.priority_class("usual", globalDefault=draft.chance())
    urgent = draft.priority_class("urgent")
    draft.resident(priorityClassName=urgent)
    draft.spec.setdefault("priorityClassName", draft.pick("", "", usual, urgent))
    operator = draft.pick("In", "NotIn", "Exists", "DoesNotExist")
    values = [draft.pick(usual, urgent)] if operator.endswith("In") else []
    draft.quota({"pods": "5"}, scopeSelector=_expression("PriorityClass", operator, values))


def quota_on_cross_namespace_affinity(draft):
    reach = draft.pick({}, {"namespaces": [draft.namespace]}, {"namespaceSelector": {}})
    soft = [{"weight": 1, "podAffinityTerm": {"topologyKey": ZONE, **reach}}]
    rules = draft.spec.setdefault("affinity", {}).setdefault("podAntiAffinity", {})
    rules["preferredDuringSchedulingIgnoredDuringExecution"] = soft
    draft.quota({"pods": "3"}, scopes=["CrossNamespacePodAffinity"])


RULES = [
    runtime_class,
    missing_class,
    limit_range_defaults,
    limit_range_bounds,
    quota_on_requests,
    quota_on_limits,
    quota_on_pods,
    quota_scopes,
    quota_on_priority,
    quota_on_cross_namespace_affinity,
]
