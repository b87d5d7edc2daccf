"""The pods of a `SparkApplication`, as spark-submit and the operator's webhook size them."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from moorage.api.base import Count, Labels, Quantity, View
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
from moorage.api.pod import Affinity, Container, PodTemplate, TemplateMeta
from moorage.api.selectors import Toleration

_SIDES = "driver", "executor"


def _mib(text: str | None, bare_unit: int = MIB) -> int:
    return size_in_bytes(text, bare_unit) // MIB if text else 0


Size = Annotated[str, checked_by(_mib)]


class Gpu(View):
    name: str = ""
    quantity: Count = 0


class Role(View):
    """The driver or the executors."""

    instances: Count | None = None
    cores: Quantity | None = None
    core_request: Quantity | None = None
    core_limit: Quantity | None = None
    memory: Size | None = None
    memory_overhead: Size | None = None
    memory_limit: Size | None = None
    gpu: Gpu = Field(default_factory=Gpu)
    template: PartialTemplate = Field(default_factory=PartialTemplate)
    labels: Labels = Field(default_factory=dict)
    node_selector: Labels = Field(default_factory=dict)
    affinity: Affinity | None = None
    tolerations: list[Toleration] = Field(default_factory=list)
    sidecars: list[Container] = Field(default_factory=list)
    init_containers: list[Container] = Field(default_factory=list)
    priority_class_name: str = ""
    scheduler_name: str = ""


class Conf(Settings):
    """The keys of `sparkConf` that size pods. A field of the spec overrules its key."""

    prefixes = (
        "spark.kubernetes.node.selector.",
        *(f"spark.{side}.resource." for side in _SIDES),
        *(f"spark.kubernetes.{s}.{p}." for s in _SIDES for p in ("node.selector", "label")),
    )

    driver_limit: Quantity | None = Field(None, alias="spark.kubernetes.driver.limit.cores")
    executor_limit: Quantity | None = Field(None, alias="spark.kubernetes.executor.limit.cores")
    driver_least: Size = Field("384m", alias="spark.driver.minMemoryOverhead")
    executor_least: Size = Field("384m", alias="spark.executor.minMemoryOverhead")
    driver_cores: Number = Field(1, alias="spark.driver.cores")
    driver_request: Quantity | None = Field(None, alias="spark.kubernetes.driver.request.cores")
    driver_memory: Size = Field("1g", alias="spark.driver.memory")
    driver_overhead: Size | None = Field(None, alias="spark.driver.memoryOverhead")
    driver_factor: Factor | None = Field(None, alias="spark.driver.memoryOverheadFactor")
    executor_cores: Number = Field(1, alias="spark.executor.cores")
    executor_request: Quantity | None = Field(None, alias="spark.kubernetes.executor.request.cores")
    executor_memory: Size = Field("1g", alias="spark.executor.memory")
    executor_overhead: Size | None = Field(None, alias="spark.executor.memoryOverhead")
    executor_factor: Factor | None = Field(None, alias="spark.executor.memoryOverheadFactor")
    factor: Factor | None = Field(None, alias="spark.kubernetes.memoryOverheadFactor")
    python_memory: Size | None = Field(None, alias="spark.executor.pyspark.memory")
    off_heap: bool = Field(False, alias="spark.memory.offHeap.enabled")
    off_heap_size: Size | None = Field(None, alias="spark.memory.offHeap.size")
    instances: Number | None = Field(None, alias="spark.executor.instances")
    dynamic: bool = Field(False, alias="spark.dynamicAllocation.enabled")
    initial: Number = Field(0, alias="spark.dynamicAllocation.initialExecutors")
    least: Number = Field(0, alias="spark.dynamicAllocation.minExecutors")

    def devices(self, side: str) -> dict[str, str]:
        """A resource `gpu` of the vendor `nvidia.com` is a limit of `nvidia.com/gpu`."""
        given = self.under(f"spark.{side}.resource.")
        names = (key.removesuffix(".vendor") for key in given if key.endswith(".vendor"))
        return {f"{given[f'{n}.vendor']}/{n}": given.get(f"{n}.amount", "0") for n in names}

    def node_selector(self, side: str) -> dict[str, str]:
        own = self.under(f"spark.kubernetes.{side}.node.selector.")
        return self.under("spark.kubernetes.node.selector.") | own


class DynamicAllocation(View):
    enabled: bool = False
    initial_executors: Count = 0
    min_executors: Count = 0


class SparkSpec(View):
    type: str = ""
    memory_overhead_factor: Factor | None = None
    node_selector: Labels = Field(default_factory=dict)
    spark_conf: Conf = Field(default_factory=lambda: Conf.parse({}))
    dynamic_allocation: DynamicAllocation = Field(default_factory=DynamicAllocation)
    driver: Role = Field(default_factory=Role)
    executor: Role = Field(default_factory=Role)

    def components(self, name: str) -> Iterator[Component]:
        conf = self.spark_conf
        beyond = _mib(conf.python_memory) if self.type == "Python" else 0
        beyond += _mib(conf.off_heap_size, bare_unit=1) if conf.off_heap else 0
        executor = self._template(name, "executor", self.executor, beyond)
        yield Component("driver", 1, self._template(name, "driver", self.driver, 0))
        yield Component("executor", self._executors(), executor)

    def _executors(self) -> int:
        """Those that it starts with."""
        conf, dynamic = self.spark_conf, self.dynamic_allocation
        asked = conf.instances if self.executor.instances is None else self.executor.instances
        if not (dynamic.enabled or conf.dynamic):
            return 1 if asked is None else asked
        initial = dynamic.initial_executors or conf.initial
        return max(asked or 0, initial, dynamic.min_executors or conf.least)

    def _memory(self, side: str, role: Role) -> int:
        """In MiB, with the overhead that Spark adds for what is not the JVM's heap."""
        conf = self.spark_conf
        heap = _mib(role.memory or getattr(conf, f"{side}_memory"))
        if overhead := role.memory_overhead or getattr(conf, f"{side}_overhead"):
            return heap + _mib(overhead)
        factors = getattr(conf, f"{side}_factor"), self.memory_overhead_factor, conf.factor
        usual = 0.4 if self.type in ("Python", "R") else 0.1
        factor = next((given for given in factors if given is not None), usual)
        return heap + max(int(heap * factor), _mib(getattr(conf, f"{side}_least")))

    def _template(self, name: str, side: str, role: Role, beyond_mib: int) -> PodTemplate:
        conf, spec = self.spark_conf, role.template.spec
        cores = role.cores or getattr(conf, f"{side}_cores")
        cpu = role.core_request or getattr(conf, f"{side}_request") or str(cores)
        memory = f"{self._memory(side, role) + beyond_mib}Mi"
        limits = {"memory": f"{_mib(role.memory_limit)}Mi" if role.memory_limit else memory}
        if most := role.core_limit or getattr(conf, f"{side}_limit"):
            limits["cpu"] = most
        limits |= conf.devices(side)
        if role.gpu.name and role.gpu.quantity:
            limits[role.gpu.name] = str(role.gpu.quantity)
        # Spark takes the template's container of this name, or else its first.
        names = [container.name for container in spec.containers]
        usual = f"spark-kubernetes-{side}"
        main = usual if usual in names or not names else names[0]
        changes = {
            "containers": with_main(spec, main, {"cpu": cpu, "memory": memory}, limits)
            + role.sidecars,
            "init_containers": spec.init_containers + role.init_containers,
            "node_selector": spec.node_selector
            | conf.node_selector(side)
            | self.node_selector
            | role.node_selector,
            "affinity": role.affinity or spec.affinity,
            "tolerations": spec.tolerations + role.tolerations,
            "priority_class_name": role.priority_class_name or spec.priority_class_name,
            "scheduler_name": role.scheduler_name or spec.scheduler_name,
        }
        added = conf.under(f"spark.kubernetes.{side}.label.")
        added |= {"spark-role": side, "sparkoperator.k8s.io/app-name": name}
        return PodTemplate(
            metadata=TemplateMeta(labels=role.template.metadata.labels | role.labels | added),
            spec=spec.model_copy(update={k: value for k, value in changes.items() if value}),
        )
