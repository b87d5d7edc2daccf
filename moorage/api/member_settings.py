"""Annotations by which a `Cluster` says how its autoscaler, scheduler and API server behave."""

import re
from collections.abc import Mapping
from typing import Annotated

import orjson
from pydantic import ConfigDict, Field

from moorage.api.base import Count, Labels, Quantities, View
from moorage.api.errors import InvalidInput
from moorage.api.quantity import CPU, MEMORY
from moorage.api.selectors import Taint

NODE_POOLS = "moorage/node-pools"
MOST_ALLOCATED = "moorage/most-allocated"
TOLERATES_EXTENDED = "moorage/extended-resource-toleration"

# What Kubernetes supports in a cluster. Each node is a column in memory.
_MOST_NODES = 5000
_MOST_POOLS = 100
_WEIGHT = re.compile(r"\s*([\w./-]+)(?:=(100|[1-9]\d?))?\s*", re.ASCII)


class NodePool(View):
    """The nodes that an autoscaler can add, all alike."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")]
    max: Count
    labels: Labels = Field(default_factory=dict)
    allocatable: Annotated[Quantities, Field(min_length=1)]
    taints: list[Taint] = Field(default_factory=list)
    provision_seconds: Annotated[Count, Field(ge=1)] = 900
    """How long a node may take to appear. The default is Cluster Autoscaler's."""


def node_pools(annotations: Mapping[str, str]) -> list[NodePool]:
    """Raises `ValueError`, with a message that starts with the annotation."""
    try:
        listed = orjson.loads(annotations.get(NODE_POOLS, "[]"))
    except orjson.JSONDecodeError as error:
        raise ValueError(f"{NODE_POOLS} is not JSON: {error}") from None
    if not isinstance(listed, list) or len(listed) > _MOST_POOLS:
        raise ValueError(f"{NODE_POOLS} must be a list of at most {_MOST_POOLS} pools")
    pools: dict[str, NodePool] = {}
    for index, data in enumerate(listed):
        try:
            pool = NodePool.parse(data)
        except InvalidInput as error:
            raise ValueError(f"{NODE_POOLS}[{index}]: {str(error).partition(': ')[2]}") from None
        if pools.setdefault(pool.name, pool) is not pool:
            raise ValueError(f"{NODE_POOLS} has two pools named {pool.name}")
    if sum(pool.max for pool in pools.values()) > _MOST_NODES:
        raise ValueError(f"{NODE_POOLS}: the pools' max may come to {_MOST_NODES} nodes at most")
    return list(pools.values())


def most_allocated(annotations: Mapping[str, str]) -> dict[str, int]:
    """The weight of each resource that its scheduler packs nodes by. Empty if it spreads pods."""
    text = annotations.get(MOST_ALLOCATED, "false")
    if text in ("true", "false"):
        return {CPU: 1, MEMORY: 1} if text == "true" else {}
    found = [_WEIGHT.fullmatch(term) for term in text.split(",")]
    weights = {match[1]: int(match[2] or 1) for match in found if match}
    if not all(found) or not all("/" in name or _is_standard(name) for name in weights):
        raise ValueError(
            f'{MOST_ALLOCATED} must be "true", "false", or resources with weights from 1 to 100, '
            'as in "cpu=1,nvidia.com/gpu=5"'
        )
    return weights


def _is_standard(resource: str) -> bool:
    return resource in (CPU, MEMORY, "ephemeral-storage") or resource.startswith("hugepages-")


def is_on(annotations: Mapping[str, str], name: str) -> bool:
    if (text := annotations.get(name, "false")) not in ("true", "false"):
        raise ValueError(f'{name} must be "true" or "false"')
    return text == "true"


def check_settings(annotations: Mapping[str, str]) -> None:
    node_pools(annotations)
    most_allocated(annotations)
    is_on(annotations, TOLERATES_EXTENDED)
