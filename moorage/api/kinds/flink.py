"""The pods of a `FlinkDeployment`, as its operator and Flink size them."""

import math
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Annotated, Any

from pydantic import Field

from moorage.api.base import Count, Quantity, View
from moorage.api.errors import InvalidInput
from moorage.api.kinds.components import Component
from moorage.api.kinds.jvm import (
    MIB,
    Factor,
    Number,
    Settings,
    checked_by,
    size_in_bytes,
)
from moorage.api.kinds.templates import PartialTemplate, with_main
from moorage.api.pod import PodTemplate, Resources, TemplateMeta
from moorage.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, amount
from moorage.api.selectors import Toleration

_MAIN = "flink-main-container"
_OVERRIDES = "pipeline.jobvertex-parallelism-overrides"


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


class Conf(Settings):
    """The keys of `flinkConfiguration` that size pods, with the usual defaults."""

    prefixes = (
        _OVERRIDES,
        "external-resource.",
        *(
            f"kubernetes.{side}.{key}"
            for side in ("jobmanager", "taskmanager")
            for key in ("node-selector", "tolerations")
        ),
    )

    extra: Annotated[str, checked_by(str)] = Field("", alias="external-resources")
    jobmanagers: Number = Field(1, alias="kubernetes.jobmanager.replicas")
    older_jobmanager_cpu: Quantity | None = Field(None, alias="kubernetes.jobmanager.cpu")
    older_taskmanager_cpu: Quantity | None = Field(None, alias="kubernetes.taskmanager.cpu")
    jobmanager_flink_memory: Size | None = Field(None, alias="jobmanager.memory.flink.size")
    taskmanager_flink_memory: Size | None = Field(None, alias="taskmanager.memory.flink.size")
    slots: Number = Field(1, ge=1, alias="taskmanager.numberOfTaskSlots")
    parallelism: Number = Field(1, alias="parallelism.default")
    jobmanager_cpu: Quantity | None = Field(None, alias="kubernetes.jobmanager.cpu.amount")
    taskmanager_cpu: Quantity | None = Field(None, alias="kubernetes.taskmanager.cpu.amount")
    jobmanager_memory: Size = Field("1600m", alias="jobmanager.memory.process.size")
    taskmanager_memory: Size = Field("1728m", alias="taskmanager.memory.process.size")
    jobmanager_cpu_limit: Factor = Field(1, alias="kubernetes.jobmanager.cpu.limit-factor")
    taskmanager_cpu_limit: Factor = Field(1, alias="kubernetes.taskmanager.cpu.limit-factor")
    jobmanager_memory_limit: Factor = Field(1, alias="kubernetes.jobmanager.memory.limit-factor")
    taskmanager_memory_limit: Factor = Field(1, alias="kubernetes.taskmanager.memory.limit-factor")
    by_name: bool = Field(False, alias="kubernetes.operator.pod-template.merge-arrays-by-name")

    def cpu(self, side: str) -> str:
        """A task manager that is given no CPU takes one for each slot."""
        given: str | None = getattr(self, f"{side}_cpu") or getattr(self, f"older_{side}_cpu")
        return given or str(self.slots if side == "taskmanager" else 1)

    def memory(self, side: str) -> int:
        """In bytes. To Flink's own memory the JVM adds its metaspace, and a tenth of the whole."""
        process, own = getattr(self, f"{side}_memory"), getattr(self, f"{side}_flink_memory")
        if f"{side}_memory" in self.model_fields_set or not own:
            return _bytes(process)
        inner = _bytes(own) + 256 * MIB
        return inner + min(max(inner // 9, 192 * MIB), 1024 * MIB)

    def map(self, key: str) -> dict[str, str]:
        """Written as `a:1,b:2`, or nested."""
        return _pairs(self.under(key).get("", "")) | self.under(f"{key}.")

    def tolerations(self, side: str) -> list[Toleration]:
        key = f"kubernetes.{side}.tolerations"
        listed = filter(None, map(_pairs, self.under(key).get("", "").split(";")))
        return [Toleration.parse_field(each, f"spec.flinkConfiguration.{key}") for each in listed]

    def devices(self) -> dict[str, str]:
        """Those of a task manager."""
        given = self.under("external-resource.")
        keys = (
            (given.get(f"{n}.kubernetes.config-key"), n) for n in re.findall(r"[\w-]+", self.extra)
        )
        return {key: given.get(f"{name}.amount", "0") for key, name in keys if key}

    def widest_vertex(self) -> int:
        try:
            return max(map(int, self.map(_OVERRIDES).values()), default=0)
        except ValueError:
            raise InvalidInput(f"spec.flinkConfiguration.{_OVERRIDES}: not like a:1,b:2") from None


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
        leaders = leader.replicas or conf.jobmanagers
        yield Component("jobmanager", leaders, self._pod(name, "jobmanager", leader))
        # A session cluster starts task managers only as jobs come, unless it is given a number.
        slots = (
            max(self.job.parallelism or conf.parallelism, conf.widest_vertex()) if self.job else 0
        )
        count = workers.replicas or math.ceil(slots / conf.slots)
        yield Component("taskmanager", count, self._pod(name, "taskmanager", workers))

    def _pod(self, name: str, side: str, manager: Manager) -> PodTemplate:
        conf = self.flink_configuration
        common, own = self.pod_template.to_dict(), manager.pod_template.to_dict()
        template = PartialTemplate.parse(_merged(common, own, conf.by_name))
        newer = manager.resources.limits | manager.resources.requests
        older = Resource() if newer else manager.resource
        cpu, stated = (
            newer.get(CPU) or older.cpu or conf.cpu(side),
            newer.get(MEMORY) or older.memory,
        )
        memory = (_bytes(stated) if stated else conf.memory(side)) // MIB
        requests = {CPU: cpu, MEMORY: f"{memory}Mi"}
        limits = {
            CPU: f"{math.ceil(amount(CPU, cpu) * getattr(conf, f'{side}_cpu_limit'))}m",
            MEMORY: f"{int(memory * getattr(conf, f'{side}_memory_limit'))}Mi",
        }
        if side == "taskmanager":
            limits |= conf.devices()
        if older.ephemeral_storage:
            limits[EPHEMERAL_STORAGE] = older.ephemeral_storage
        requests, limits = manager.resources.requests | requests, limits | manager.resources.limits
        spec = template.spec
        changes = {
            "containers": with_main(spec, _MAIN, requests, limits),
            "node_selector": spec.node_selector | conf.map(f"kubernetes.{side}.node-selector"),
            "tolerations": spec.tolerations + conf.tolerations(side),
        }
        return PodTemplate(
            metadata=TemplateMeta(
                labels=template.metadata.labels | {"app": name, "component": side}
            ),
            spec=spec.model_copy(
                update={field: value for field, value in changes.items() if value}
            ),
        )


def _pairs(text: str) -> dict[str, str]:
    pairs = (term.partition(":") for term in text.strip("{} ").split(",") if term.strip())
    return {key.strip(" '\""): value.strip(" '\"") for key, _, value in pairs}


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
