"""The clusters, bindings, policies, budgets and workloads that `-f` names."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from moorage.api.base import Json, describe
from moorage.api.binding import BINDING_API_VERSION, Binding
from moorage.api.cluster import Cluster
from moorage.api.errors import InvalidInput
from moorage.api.kinds import trainer
from moorage.api.kinds.table import added_kinds, kind_of
from moorage.api.kinds.unlisted import shows_pods
from moorage.api.member import PriorityClass
from moorage.api.meta import join_key
from moorage.api.policies.budget import BUDGET_KIND, Budget
from moorage.api.policies.override import OVERRIDE_KINDS, OverridePolicy
from moorage.api.policies.propagation import Policy
from moorage.api.workload import Workload, generated_name
from moorage.cli.reading.files import STDIN, files_in, located, name_of, read_objects
from moorage.cli.reading.found import Found, Sighting
from moorage.cli.reading.limits import MAX_MANIFEST_FILE
from moorage.cli.reading.unknown_fields import (
    unknown_binding_fields,
    unknown_fields,
    unknown_override_fields,
    unknown_policy_fields,
)
from moorage.cli.render.terminal import progress, warn
from moorage.place.inputs.derive import workload_namespace

T = TypeVar("T")

_BINDING_KINDS = ("ResourceBinding", "ClusterResourceBinding")
_POLICY_KINDS = ("PropagationPolicy", "ClusterPropagationPolicy")
_RUNTIME_KINDS = ("TrainingRuntime", "ClusterTrainingRuntime")
_UNMATCHED = "MOORAGE_KINDS looks for pods here and finds none, so those are not counted"
_UNCOUNTED = "not counted; a budget limits only pods, their requests and limits, and devices"


@dataclass(frozen=True, slots=True)
class Entry(Generic[T]):
    value: T
    where: str
    """Its file, line, kind and name, to start a message with."""


class Objects(Generic[T]):
    """The objects of one sort by key, as they stand after any watch events."""

    def __init__(self) -> None:
        self.present: dict[str, Entry[T]] = {}
        self.deleted: dict[str, Entry[T]] = {}
        self._seen: dict[str, Sighting] = {}

    def values(self) -> list[T]:
        return [entry.value for entry in self.present.values()]

    def add(self, key: str, value: T, found: Found) -> None:
        if not found.replaces(self._seen.get(key)):
            return
        self._seen[key] = found.sighting
        self.present.pop(key, None)
        self.deleted.pop(key, None)
        entry = Entry(value, f"{found.where}: {describe(found.document)}")
        (self.deleted if found.change == "DELETED" else self.present)[key] = entry


class Manifests:
    def __init__(self, random_names: bool = False) -> None:
        self._random_names = random_names
        self.clusters: Objects[Cluster] = Objects()
        self.bindings: Objects[Binding] = Objects()
        self.policies: Objects[Policy] = Objects()
        self.overrides: Objects[OverridePolicy] = Objects()
        self.budgets: Objects[Budget] = Objects()
        self.workloads: Objects[Workload] = Objects()
        """Every other object, under its `resource_key`."""
        self.priorities: dict[str, PriorityClass] = {}
        self.pod_runners: set[str] = set()
        """Keys of the workloads that have containers somewhere in their spec."""
        self.generated: set[str] = set()
        """Keys of the workloads that have only a `generateName`."""
        self._runtimes: dict[str, Json] = {}
        self._prefixes: Counter[str] = Counter()

    def add(self, found: Found) -> None:
        if found.is_a(["Cluster"], "cluster.karmada.io"):
            cluster = Cluster.parse(found.document)
            self.clusters.add(cluster.name, cluster, found)
        elif found.is_a(_BINDING_KINDS, "work.karmada.io"):
            self._add_binding(found)
        elif found.is_a(_POLICY_KINDS, "policy.karmada.io"):
            policy = Policy.parse(found.document)
            _warn_of(unknown_policy_fields(found.document["spec"]), found)
            _warn_of(unknown_fields(policy.spec.placement, "spec.placement"), found)
            self.policies.add(join_key(policy.namespace, policy.metadata.name), policy, found)
        elif found.is_a(OVERRIDE_KINDS, "policy.karmada.io"):
            override = OverridePolicy.parse(found.document)
            _warn_of(unknown_override_fields(found.document["spec"]), found)
            self.overrides.add(override.key, override, found)
        elif found.is_a([BUDGET_KIND], "policy.karmada.io"):
            budget = Budget.parse(found.document)
            _warn_of((f"spec.overall.{key}: {_UNCOUNTED}" for key in budget.uncounted), found)
            self.budgets.add(budget.key, budget, found)
        else:
            self._add_workload(found)

    def _add_binding(self, found: Found) -> None:
        if (found.document.get("apiVersion") or BINDING_API_VERSION) != BINDING_API_VERSION:
            raise InvalidInput(
                f"{describe(found.document)}: apiVersion: should be {BINDING_API_VERSION}"
            )
        binding = Binding.parse(found.document)
        _warn_of(unknown_binding_fields(binding.spec), found)
        earlier = self.bindings.present.get(binding.key)
        if not (earlier and found.change and _is_older(binding, earlier.value)):
            self.bindings.add(binding.key, binding, found)

    def _add_workload(self, found: Found) -> None:
        metadata = found.document.get("metadata")
        runs_pods = shows_pods(found.document.get("spec"))
        names = metadata if isinstance(metadata, dict) else {}
        document = found.document
        if not names.get("name") and isinstance(prefix := names.get("generateName"), str):
            document = {**document, "metadata": {**names, "name": self._generated(prefix)}}
        elif not names.get("name") and not runs_pods:  # a Kustomization, say
            warn(f"{found.where}: {describe(document)}: it has no name, so it is left out")
            return
        workload = Workload.parse(document)
        namespace = workload_namespace(workload)
        key = resource_key(workload.api_version, workload.kind, namespace, workload.metadata.name)
        self.workloads.add(key, workload, found)
        if document is not found.document:
            self.generated.add(key)
        kind, is_custom = kind_of(workload.api_version, workload.kind), "." in workload.api_version
        runs_pods = workload.moorage_unlisted_pods if is_custom else runs_pods
        if kind.size != "none" if kind else runs_pods:
            self.pod_runners.add(key)
        if kind in added_kinds():
            unmatched = kind.unmatched(document.get("spec")) if kind else ()
            _warn_of((f"{field}: {_UNMATCHED}" for field in unmatched), found)
        if found.is_a(_RUNTIME_KINDS, trainer.GROUP):
            reference = trainer.RuntimeReference(kind=found.kind, name=workload.metadata.name)
            runtime = trainer.TrainingRuntime.parse(document)
            self._runtimes[reference.key(namespace)] = runtime.spec.to_dict()
        if found.kind == "PriorityClass":
            self.priorities[workload.metadata.name] = PriorityClass.parse(document)

    def attach_runtimes(self) -> None:
        for key, entry in self.workloads.present.items() if self._runtimes else ():
            workload, runtime = entry.value, entry.value.runtime
            if runtime and (spec := self._runtimes.get(runtime.key(workload_namespace(workload)))):
                with located(entry.where):
                    self.workloads.present[key] = Entry(workload.with_runtime(spec), entry.where)

    def _generated(self, prefix: str) -> str:
        """Stands for the API server's random name. By default the same input gets the same."""
        if self._random_names:
            return generated_name(prefix)
        self._prefixes[prefix] += 1
        return f"{prefix[:58]}{self._prefixes[prefix]:05}"


def resource_key(api_version: str, kind: str, namespace: str, name: str) -> str:
    return join_key(f"{kind}.{api_version.rpartition('/')[0]}", namespace, name)


def read_manifests(paths: Iterable[Path], random_names: bool = False) -> Manifests:
    manifests = Manifests(random_names)
    files, empty = list(_files(paths)), []
    with progress("Reading") as report:
        for path in files:
            count = 0
            for count, found in enumerate(read_objects(path, MAX_MANIFEST_FILE), start=1):
                with located(found.where):
                    manifests.add(found)
                if count % 200 == 1:
                    report(f"Reading {found.where}")
            if not count:
                empty.append(f"{name_of(path)}: it holds no objects")
    # All of it empty is what a failed export leaves, and must not pass for success.
    if empty and len(empty) == len(files):
        raise InvalidInput(empty[0])
    for message in empty:
        warn(message)
    manifests.attach_runtimes()
    return manifests


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in dict.fromkeys(paths):
        with located(str(path)):
            is_folder = path != STDIN and path.is_dir()
        files = files_in(path) if is_folder else [path]
        if not files:
            raise InvalidInput(f"{path}: no .yaml, .yml or .json file is directly in this folder")
        yield from files


def _warn_of(sentences: Iterable[str], found: Found) -> None:
    for sentence in sentences:
        warn(f"{found.where}: {describe(found.document)}: {sentence}")


def _is_older(binding: Binding, earlier: Binding) -> bool:
    new, old = binding.metadata, earlier.metadata
    if new.uid != old.uid or new.generation is None or old.generation is None:
        return False
    return new.generation < old.generation
