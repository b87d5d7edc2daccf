"""The containers that a member's webhooks add to a workload's pods, learnt from those that run."""

from dataclasses import replace
from functools import lru_cache

import orjson

from moorage.api.pod import Container, Pod, PodSpec
from moorage.estimate.pods.admission import Admitted
from moorage.estimate.pods.size import pod_requests

_KEPT = {"__all__": {"name", "resources", "restart_policy"}}


def container_layout(pod: Pod) -> str:
    """Its containers' names and resources, as JSON. Empty if nothing can have been added."""
    spec = pod.spec
    if len(spec.containers) + len(spec.init_containers) < 2:
        return ""
    kept = {"containers": _KEPT, "init_containers": _KEPT}
    return spec.model_dump_json(include=kept, exclude_defaults=True)


@lru_cache(maxsize=4096)
def with_injected(admitted: Admitted, fact: bytes, siblings: tuple[str, ...]) -> Admitted:
    """The pod with what was added to running pods that have all of its containers.

    `siblings` are containers that mark a pod as another component's. If running pods differ, as
    while a mesh is upgraded, the largest is taken.
    """
    spec, own = admitted.spec, container_names(admitted.spec)
    grown = [
        spec.model_copy(
            update={
                "containers": spec.containers + _others(running.containers, own),
                # A mesh's proxy starts before the workload's own init containers.
                "init_containers": _others(running.init_containers, own) + spec.init_containers,
            }
        )
        for running in map(PodSpec.model_validate_json, orjson.loads(fact))
        if own < (names := container_names(running)) and names.isdisjoint(siblings)
    ]
    if not grown:
        return admitted
    largest = max(grown, key=lambda pod: sorted(pod_requests(pod).items()))
    added = ", ".join(sorted(container_names(largest) - own))
    notes = (*admitted.notes, f"its running pods were given {added}, which is counted too")
    return replace(admitted, spec=largest, requests=pod_requests(largest), notes=notes)


def container_names(spec: PodSpec) -> set[str]:
    return {container.name for container in (*spec.containers, *spec.init_containers)}


def _others(containers: list[Container], own: set[str]) -> list[Container]:
    return [container for container in containers if container.name not in own]
