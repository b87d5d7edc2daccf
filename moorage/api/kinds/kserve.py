"""The pods of an `InferenceService`, as KServe starts them on its default settings."""

import math
from collections.abc import Iterator

from pydantic import Field

from moorage.api.base import Count, Labels, View
from moorage.api.kinds.components import Component
from moorage.api.pod import Container, PodSpec, PodTemplate, Resources, TemplateMeta
from moorage.api.quantity import CPU, MEMORY, amounts

_DEFAULTS = {CPU: "1", MEMORY: "2Gi"}
"""Its webhook gives these to the main container, as requests and as limits."""
_GPUS = ("nvidia.com/gpu", "amd.com/gpu", "intel.com/gpu", "habana.ai/gaudi")


class Workers(PodSpec):
    pipeline_parallel_size: Count = 1
    tensor_parallel_size: Count = 1


class Part(PodSpec):
    """A predictor, a transformer or an explainer. One of its `Container`s names its server."""

    min_replicas: Count = 1
    labels: Labels = Field(default_factory=dict)
    worker_spec: Workers | None = None
    model: Container | None = None
    art: Container | None = None
    huggingface: Container | None = None
    lightgbm: Container | None = None
    onnx: Container | None = None
    paddle: Container | None = None
    pmml: Container | None = None
    pytorch: Container | None = None
    sklearn: Container | None = None
    tensorflow: Container | None = None
    triton: Container | None = None
    xgboost: Container | None = None

    def components(self, name: str, service: str) -> Iterator[Component]:
        """One that scales to zero still starts a pod first."""
        servers = [value for value in vars(self).values() if isinstance(value, Container)]
        main, *others = [*servers[:1], *self.containers] or [Container()]
        own, replicas = main.resources, max(self.min_replicas, 1)
        resources = Resources(requests=_DEFAULTS | own.requests, limits=_DEFAULTS | own.limits)
        main = main.model_copy(update={"name": "kserve-container", "resources": resources})
        labels = TemplateMeta(labels=self.labels | {"serving.kserve.io/inferenceservice": service})
        if workers := self.worker_spec:
            main, worker, count = _spread(main, workers)
            pod = PodTemplate(metadata=labels, spec=_pod(workers, [worker]))
            yield Component(f"{name}-worker", replicas * count, pod)
        yield Component(
            name, replicas, PodTemplate(metadata=labels, spec=_pod(self, [main, *others]))
        )


class Canary(View):
    predictor: Part


class ServiceSpec(View):
    default: dict[str, View] | None = None
    """Where versions before v1beta1 had their parts, which are not read."""
    predictor: Part | None = None
    transformer: Part | None = None
    explainer: Part | None = None
    canary: list[Canary] = Field(default_factory=list)

    def components(self, name: str) -> Iterator[Component]:
        parts = {side: part for side, part in vars(self).items() if isinstance(part, Part)}
        parts |= {f"canary-{index}": each.predictor for index, each in enumerate(self.canary)}
        if not self.predictor:
            unknown = PodSpec(unknown="it has no spec.predictor, as v1beta1 requires")
            yield Component("predictor", 1, PodTemplate(spec=unknown))
        for side, part in parts.items():
            yield from part.components(side, name)


def _pod(inline: PodSpec, containers: list[Container]) -> PodSpec:
    given = inline.model_fields_set & PodSpec.model_fields.keys()
    return PodSpec(
        **{field: getattr(inline, field) for field in given} | {"containers": containers}
    )


def _spread(head: Container, workers: Workers) -> tuple[Container, Container, int]:
    """The head, a worker and how many workers, which together have the model's GPUs."""
    worker = next(iter(workers.containers), Container(name="worker-container"))
    asked = [amounts(c.resources.limits | c.resources.requests) for c in (head, worker)]
    gpu = next((name for name in _GPUS if any(name in each for each in asked)), _GPUS[0])
    total = workers.pipeline_parallel_size * workers.tensor_parallel_size
    first, each = (sizes.get(gpu, 0) for sizes in asked)
    if not each:
        first, each = first or 1, 1
        count = max(total - first, 0)
    else:
        count = 0 if first >= total else math.ceil(total / each) - 1
        first = (first or total - each * count) if count else total
    return _having(head, gpu, first), _having(worker, gpu, each), count


def _having(container: Container, resource: str, count: int) -> Container:
    own, more = container.resources, {resource: str(count)}
    resources = Resources(requests=own.requests | more, limits=own.limits | more)
    return container.model_copy(update={"resources": resources})
