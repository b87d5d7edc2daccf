"""The pods of a `TrainJob`: those of its runtime's JobSet, under what the job itself says."""

from collections.abc import Iterator

from pydantic import Field

from moorage.api.base import Count, View
from moorage.api.kinds.components import Component, ended_before
from moorage.api.kinds.templates import PartialTemplate, with_main
from moorage.api.meta import join_key
from moorage.api.pod import MemberMeta, PodSpec, PodTemplate, Resources, TemplateMeta

GROUP = "trainer.kubeflow.org"
_NODE = "node"
"""The name of the job, and of its container, that trains."""
_STEP = f"{GROUP}/trainjob-ancestor-step"


class Named(View):
    name: str = ""


class Dependency(Named):
    status: str = ""


class JobSpec(View):
    parallelism: Count = 1
    template: PartialTemplate = Field(default_factory=PartialTemplate)


class JobTemplate(View):
    metadata: TemplateMeta = Field(default_factory=TemplateMeta)
    spec: JobSpec = Field(default_factory=JobSpec)


class ReplicatedJob(Named):
    replicas: Count = 1
    depends_on: list[Dependency] = Field(default_factory=list)
    template: JobTemplate = Field(default_factory=JobTemplate)


class JobSetSpec(View):
    replicated_jobs: list[ReplicatedJob] = Field(default_factory=list)


class JobSet(View):
    spec: JobSetSpec = Field(default_factory=JobSetSpec)


class Mpi(View):
    run_launcher_as_node: bool = False


class MlPolicy(View):
    num_nodes: Count = 1
    mpi: Mpi | None = None


class RuntimeSpec(View):
    ml_policy: MlPolicy = Field(default_factory=MlPolicy)
    template: JobSet = Field(default_factory=JobSet)


class TrainingRuntime(View):
    metadata: MemberMeta
    spec: RuntimeSpec = Field(default_factory=RuntimeSpec)


class ClusterTrainingRuntime(TrainingRuntime):
    pass


class RuntimeReference(Named):
    kind: str = ClusterTrainingRuntime.__name__

    def key(self, namespace: str) -> str:
        """As a member's fact is named."""
        scope = namespace if self.kind == TrainingRuntime.__name__ else ""
        return f"{self.kind.lower()}/{join_key(scope, self.name)}"


class Trainer(View):
    num_nodes: Count | None = None
    resources_per_node: Resources | None = None


class RuntimePatch(View):
    training_runtime_spec: RuntimeSpec = Field(default_factory=RuntimeSpec)


class PodOverride(PartialTemplate):
    """What came before `RuntimePatch`."""

    target_jobs: list[Named] = Field(default_factory=list)


class TrainSpec(View):
    runtime_ref: RuntimeReference = Field(default_factory=RuntimeReference)
    trainer: Trainer = Field(default_factory=Trainer)
    runtime_patches: list[RuntimePatch] = Field(default_factory=list)
    pod_template_overrides: list[PodOverride] = Field(default_factory=list)
    moorage_runtime: RuntimeSpec | None = None
    """Not Kubeflow's: the runtime that it names, once that is known."""

    def components(self, name: str) -> Iterator[Component]:
        runtime = self.moorage_runtime or self._stand_in()
        jobs = runtime.template.spec.replicated_jobs
        ended = ended_before({j.name: [d.to_dict() for d in j.depends_on] for j in jobs})
        for job in jobs:
            template = job.template.spec.template
            for patch in self._patches(job.name):
                template = _patched(template, patch)
            spec, own = template.spec, self.trainer.resources_per_node
            if own and _trains(job, runtime.ml_policy):
                containers = with_main(spec, _NODE, own.requests, own.limits)
                spec = spec.model_copy(update={"containers": containers})
            labels = template.metadata.labels | {
                "jobset.sigs.k8s.io/jobset-name": name,
                "jobset.sigs.k8s.io/replicatedjob-name": job.name,
            }
            pod = PodTemplate(metadata=TemplateMeta(labels=labels), spec=spec)
            yield Component(job.name, self._pods(job, runtime.ml_policy), pod, ended[job.name])

    def _pods(self, job: ReplicatedJob, policy: MlPolicy) -> int:
        nodes, own = self.trainer.num_nodes, job.replicas * job.template.spec.parallelism
        if policy.mpi and job.name == _NODE and nodes is not None:
            return max(nodes - policy.mpi.run_launcher_as_node, 1)
        if job.template.metadata.labels.get(_STEP) != "trainer":
            return own
        return policy.num_nodes if policy.mpi or nodes is None else nodes

    def _patches(self, job: str) -> Iterator[PartialTemplate]:
        yield from (o for o in self.pod_template_overrides if Named(name=job) in o.target_jobs)
        for patch in self.runtime_patches:
            jobs = patch.training_runtime_spec.template.spec.replicated_jobs
            yield from (each.template.spec.template for each in jobs if each.name == job)

    def _stand_in(self) -> RuntimeSpec:
        """Without its runtime it has a size only if it states one."""
        spec = PodSpec()
        if self.trainer.resources_per_node is None:
            runtime = f"{self.runtime_ref.kind} {self.runtime_ref.name}"
            why = f"{runtime} is not known, and the TrainJob states no resourcesPerNode"
            spec = PodSpec(unknown=why)
        template = {
            "metadata": {"labels": {_STEP: "trainer"}},
            "spec": {"template": {"spec": spec}},
        }
        jobs = [{"name": _NODE, "template": template}]
        return RuntimeSpec.parse({"template": {"spec": {"replicatedJobs": jobs}}})


def _trains(job: ReplicatedJob, policy: MlPolicy) -> bool:
    """Whether `resourcesPerNode` are for its pods."""
    is_worker = bool(policy.mpi and policy.mpi.run_launcher_as_node) and job.name == _NODE
    return is_worker or job.template.metadata.labels.get(_STEP) == "trainer"


def _patched(template: PartialTemplate, patch: PartialTemplate) -> PartialTemplate:
    spec, given = template.spec, patch.spec
    changes = {
        "node_selector": spec.node_selector | given.node_selector,
        "affinity": given.affinity,
        "topology": given.topology,
        "tolerations": given.tolerations,
        "scheduling_gates": given.scheduling_gates,
        "volumes": list({v.name: v for v in (*spec.volumes, *given.volumes)}.values()),
    }
    return PartialTemplate(
        metadata=TemplateMeta(labels=template.metadata.labels | patch.metadata.labels),
        spec=spec.model_copy(update={name: value for name, value in changes.items() if value}),
    )
