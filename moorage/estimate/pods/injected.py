"""The containers that a member's webhooks add to a workload's pods, learnt from those that run."""

from collections.abc import Iterable
from functools import lru_cache

from moorage.api.pod import Container, Pod, PodSpec
from moorage.estimate.pods.size import pod_requests

_KEPT = {"__all__": {"name", "resources", "restart_policy"}}


def container_layout(pod: Pod) -> str:
    """Its containers' names and resources, as JSON. Empty if nothing can have been added."""
    spec = pod.spec
    if len(spec.containers) + len(spec.init_containers) < 2:
        return ""
    kept = {"containers": _KEPT, "init_containers": _KEPT}
    return spec.model_dump_json(include=kept, exclude_defaults=True)


def with_injected(spec: PodSpec, layouts: Iterable[str]) -> PodSpec:
    """The pod with what was added to running pods that have all of its containers.

    If they differ, as while a mesh is upgraded, the largest is taken.
    """
    own = _names(spec)
    grown = [
        spec.model_copy(
            update={
                "containers": spec.containers + _others(running.containers, own),
                # A mesh's proxy starts before the workload's own init containers.
                "init_containers": _others(running.init_containers, own) + spec.init_containers,
            }
        )
        for running in map(_parsed, layouts)
        if own < _names(running)
    ]
    return max(grown, key=lambda pod: sorted(pod_requests(pod).items()), default=spec)


@lru_cache(maxsize=4096)
def _parsed(layout: str) -> PodSpec:
    return PodSpec.model_validate_json(layout)


def _names(spec: PodSpec) -> set[str]:
    return {container.name for container in (*spec.containers, *spec.init_containers)}


def _others(containers: list[Container], own: set[str]) -> list[Container]:
    return [container for container in containers if container.name not in own]
