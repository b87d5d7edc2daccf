"""The pods of a `FlinkDeployment`, as its operator and Flink size them."""

import math
from collections.abc import Iterator
from itertools import zip_longest
from typing import Annotated, Any

from pydantic import Field, model_validator

from moorage.api.base import Count, Json, Quantity, View
from moorage.api.kinds.components import Component
from moorage.api.kinds.jvm import (
    MIB,
    Factor,
    Number,
    PartialTemplate,
    checked_by,
    size_in_bytes,
    with_main,
)
from moorage.api.pod import PodTemplate, Resources, TemplateMeta
from moorage.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, amount

_MAIN = "flink-main-container"


def _bytes(text: str) -> int:
    """In Flink's units or, failing that, as a Kubernetes quantity."""
    try:
        return size_in_bytes(text, bare_unit=1)
    except ValueError:
        return amount(MEMORY, text.replace(" ", "").upper().removesuffix("B").replace("I", "i"))


Size = Annotated[str, checked_by(_bytes)]


class Resource(View):
    cpu: Quantity | None = None
    memory: Size | None = None
    ephemeral_storage: Quantity | None = None


class Manager(View):
    replicas: Count | None = None
    resource: Resource = Field(default_factory=Resource)
    resources: Resources = Field(default_factory=Resources)
    """The newer form, which overrules `resource`."""
    pod_template: PartialTemplate = Field(default_factory=PartialTemplate)


class Conf(View):
    """The keys of `flinkConfiguration` that size pods, with the usual defaults."""

    slots: Number = Field(1, ge=1, alias="taskmanager.numberOfTaskSlots")
    parallelism: Number = Field(1, alias="parallelism.default")
    jobmanager_cpu: Quantity = Field("1", alias="kubernetes.jobmanager.cpu.amount")
    taskmanager_cpu: Quantity | None = Field(None, alias="kubernetes.taskmanager.cpu.amount")
    jobmanager_memory: Size = Field("1600m", alias="jobmanager.memory.process.size")
    taskmanager_memory: Size = Field("1728m", alias="taskmanager.memory.process.size")
    jobmanager_cpu_limit: Factor = Field(1, alias="kubernetes.jobmanager.cpu.limit-factor")
    taskmanager_cpu_limit: Factor = Field(1, alias="kubernetes.taskmanager.cpu.limit-factor")
    jobmanager_memory_limit: Factor = Field(1, alias="kubernetes.jobmanager.memory.limit-factor")
    taskmanager_memory_limit: Factor = Field(1, alias="kubernetes.taskmanager.memory.limit-factor")
    by_name: bool = Field(False, alias="kubernetes.operator.pod-template.merge-arrays-by-name")

    @model_validator(mode="before")
    @classmethod
    def _keys_may_be_nested(cls, data: Any) -> Any:
        return dict(_flattened(data, "")) if isinstance(data, dict) else data


class Job(View):
    parallelism: Count = 0


class FlinkSpec(View):
    flink_configuration: Conf = Field(default_factory=lambda: Conf.parse({}))
    pod_template: PartialTemplate = Field(default_factory=PartialTemplate)
    job_manager: Manager = Field(default_factory=Manager)
    task_manager: Manager = Field(default_factory=Manager)
    job: Job | None = None

    def components(self, name: str) -> Iterator[Component]:
        conf, leader, workers = self.flink_configuration, self.job_manager, self.task_manager
        yield Component("jobmanager", leader.replicas or 1, self._pod(name, "jobmanager", leader))
        # A session cluster starts task managers only as jobs come, unless it is given a number.
        slots = (self.job.parallelism or conf.parallelism) if self.job else 0
        count = workers.replicas or math.ceil(slots / conf.slots)
        yield Component("taskmanager", count, self._pod(name, "taskmanager", workers))

    def _pod(self, name: str, side: str, manager: Manager) -> PodTemplate:
        conf = self.flink_configuration
        common, own = self.pod_template.to_dict(), manager.pod_template.to_dict()
        template = PartialTemplate.parse(_merged(common, own, conf.by_name))
        newer = manager.resources.limits | manager.resources.requests
        older = Resource() if newer else manager.resource
        # A task manager that is given no CPU takes one for each slot.
        cpu = newer.get(CPU) or older.cpu or getattr(conf, f"{side}_cpu") or str(conf.slots)
        memory = _bytes(newer.get(MEMORY) or older.memory or getattr(conf, f"{side}_memory")) // MIB
        requests = {CPU: cpu, MEMORY: f"{memory}Mi"}
        limits = {
            CPU: f"{math.ceil(amount(CPU, cpu) * getattr(conf, f'{side}_cpu_limit'))}m",
            MEMORY: f"{int(memory * getattr(conf, f'{side}_memory_limit'))}Mi",
        }
        if older.ephemeral_storage:
            limits[EPHEMERAL_STORAGE] = older.ephemeral_storage
        requests, limits = manager.resources.requests | requests, limits | manager.resources.limits
        containers = with_main(template.spec, _MAIN, requests, limits)
        return PodTemplate(
            metadata=TemplateMeta(
                labels=template.metadata.labels | {"app": name, "component": side}
            ),
            spec=template.spec.model_copy(update={"containers": containers}),
        )


def _flattened(data: Json, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _merged(common: Any, own: Any, by_name: bool) -> Any:
    """The operator merges lists position by position, unless it is told to go by names."""
    if isinstance(common, dict) and isinstance(own, dict):
        return common | {key: _merged(common.get(key), own[key], by_name) for key in own}
    if not (isinstance(common, list) and isinstance(own, list)):
        return common if own is None else own
    if by_name and all(isinstance(item, dict) and "name" in item for item in (*common, *own)):
        named = ({item["name"]: item for item in items} for items in (common, own))
        return list(_merged(next(named), next(named), by_name).values())
    return [_merged(left, right, by_name) for left, right in zip_longest(common, own)]
