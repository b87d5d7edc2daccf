"""Rules that kube-scheduler applies: which nodes a pod accepts, and which peers."""

from tests.differential.draft import HOST, RACK, ZONE
from tests.support.pods import container

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def _selecting(draft, app):
    return draft.pick(
        {"matchLabels": {"app": app}},
        {"matchExpressions": [_rule("app", "In", app, "other")]},
    )


def _term(draft, app, key):
    """A term that reaches the pod's own namespace, the other one, or both."""
    reach = draft.pick(
        {},
        {},
        {"namespaces": [draft.pick(*draft.namespaces)]},
        {"namespaceSelector": {}},
        {"namespaceSelector": {"matchLabels": {"team": draft.pick("a", "b")}}},
        {"namespaces": [draft.namespace], "namespaceSelector": {"matchLabels": {"team": "b"}}},
    )
    return {"labelSelector": _selecting(draft, app), "topologyKey": key, **reach}


def _require(spec, kind, term):
    spec.setdefault("affinity", {}).setdefault(kind, {}).setdefault(REQUIRED, []).append(term)


def _siblings(draft):
    """Pods of the same app, some of another track or namespace."""
    for _ in range(draft.pick(0, 1, 3)):
        namespace = draft.pick(draft.namespace, draft.namespace, draft.neighbour)
        draft.resident(namespace, {"app": "web", "track": draft.pick("new", "old")})


def node_selector(draft):
    labels = draft.pick(*draft.nodes)["metadata"]["labels"]
    key = draft.pick("pool", "generation")
    draft.spec.setdefault("nodeSelector", {})[key] = labels[key]


def node_affinity(draft):
    name = draft.pick(*draft.nodes)["metadata"]["name"]
    rules = [
        _rule(ZONE, "In", "a", "b"),
        _rule(ZONE, "NotIn", "a"),
        _rule(RACK, draft.pick("Exists", "DoesNotExist")),
        _rule("generation", draft.pick("Gt", "Lt"), "4"),
    ]
    terms = [
        {},
        {"matchExpressions": draft.rng.sample(rules, 1)},
        {"matchExpressions": draft.rng.sample(rules, 2)},
        {"matchFields": [_rule("metadata.name", draft.pick("In", "NotIn"), name)]},
    ]
    required = {"nodeSelectorTerms": draft.rng.sample(terms, 2)}
    draft.spec.setdefault("affinity", {})["nodeAffinity"] = {REQUIRED: required}


def taints(draft):
    for node in draft.some_nodes():
        effect = draft.pick("NoSchedule", "NoExecute", "PreferNoSchedule")
        taint = {"key": "team", "value": draft.pick("a", "b"), "effect": effect}
        node["spec"].setdefault("taints", []).append(taint)
    draft.spec.setdefault("tolerations", []).append(
        draft.pick(
            {"key": "other", "operator": "Exists"},
            {"key": "team", "value": "a"},
            {"key": "team", "operator": "Exists", "effect": "NoSchedule"},
            {"operator": "Exists"},
        )
    )


def cordon(draft):
    for node in draft.some_nodes():
        node["spec"]["unschedulable"] = True
    if draft.chance(0.3):
        toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
        draft.spec.setdefault("tolerations", []).append(toleration)


def host_ports(draft):
    def port():
        address, protocol = (
            draft.pick("", "127.0.0.1", "127.0.0.2"),
            draft.pick("TCP", "TCP", "UDP"),
        )
        return {"containerPort": 80, "hostPort": 80, "hostIP": address, "protocol": protocol}

    draft.pick(draft.main, *draft.spec.get("initContainers", []))["ports"] = [port()]
    for _ in range(2):
        draft.resident(draft.neighbour, containers=[container(ports=[port()])])


def host_network(draft):
    draft.spec["hostNetwork"] = True
    draft.main.setdefault("ports", []).append({"containerPort": 9100})
    ports = [{"containerPort": draft.pick(9100, 9200)}]
    draft.resident(draft.neighbour, hostNetwork=True, containers=[container(ports=ports)])


def apart_from_itself(draft):
    key = draft.pick(HOST, HOST, ZONE)
    same_track = draft.pick({}, {"matchLabelKeys": ["track"]}, {"mismatchLabelKeys": ["track"]})
    _require(draft.spec, "podAntiAffinity", _term(draft, "web", key) | same_track)
    draft.domain_rules += key != HOST
    _siblings(draft)


def apart_from_others(draft):
    _require(draft.spec, "podAntiAffinity", _term(draft, "db", draft.pick(HOST, ZONE)))
    for namespace in draft.namespaces:
        draft.resident(namespace, {"app": "db"})


def repelled_by_residents(draft):
    for namespace in draft.namespaces:
        term = _term(draft, "web", draft.pick(HOST, ZONE))
        _require(draft.resident(namespace)["spec"], "podAntiAffinity", term)


def beside_others(draft):
    for key in draft.pick([HOST], [ZONE], [ZONE], [ZONE, RACK]):
        _require(draft.spec, "podAffinity", _term(draft, "cache", key))
    for namespace in draft.namespaces:
        draft.resident(namespace, {"app": "cache"})


def beside_itself(draft):
    _require(draft.spec, "podAffinity", _term(draft, "web", draft.pick(HOST, ZONE, ZONE)))
    draft.picks_a_domain = True
    _siblings(draft)


def _spread(draft, key):
    rule = {
        "topologyKey": key,
        "maxSkew": draft.pick(1, 1, 2),
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": _selecting(draft, draft.pick("web", "web", "web", "db")),
    }
    options = {
        "minDomains": draft.pick(2, 4),
        "nodeAffinityPolicy": "Ignore",
        "nodeTaintsPolicy": "Honor",
        "matchLabelKeys": ["track"],
    }
    rule |= {field: value for field, value in options.items() if draft.chance(0.25)}
    draft.spec.setdefault("topologySpreadConstraints", []).append(rule)
    draft.domain_rules += 1
    draft.resident(labels={"app": "db"})
    _siblings(draft)


def spread_over_zones(draft):
    _spread(draft, ZONE)


def spread_over_nodes(draft):
    _spread(draft, HOST)


def spread_over_racks(draft):
    _spread(draft, RACK)


def soft_spread(draft):
    rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    rule["labelSelector"] = _selecting(draft, "web")
    draft.spec.setdefault("topologySpreadConstraints", []).append(rule)


RULES = [
    node_selector,
    node_affinity,
    taints,
    cordon,
    host_ports,
    host_network,
    apart_from_itself,
    apart_from_others,
    repelled_by_residents,
    beside_others,
    beside_itself,
    spread_over_zones,
    spread_over_nodes,
    spread_over_racks,
    soft_spread,
]
