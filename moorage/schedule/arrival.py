"""A binding's event once it is validated, with all that can be worked out from it alone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from moorage.api.binding import Binding
from moorage.api.kinds.unlisted import why_unsized
from moorage.api.workload import Workload
from moorage.estimate.pods.shape import Demand
from moorage.place.inputs.demand import demand_of, is_non_workload
from moorage.place.inputs.job import Job, job_of
from moorage.place.inputs.priority_classes import classes_named_by
from moorage.schedule.document import Document


class Sizing(NamedTuple):
    """All that a decision reads of a workload, override policies aside."""

    demand: Demand | None
    annotations: dict[str, str]
    runs_pods: bool
    unsized: str
    """Why the pods that it runs have no demand."""
    classes: Sequence[str]
    """The names of its PriorityClasses."""
    is_suspended: bool
    job: Job | None

    @staticmethod
    def of(binding: Binding, workload: Workload | None) -> "Sizing":
        annotations = workload.metadata.annotations if workload else {}
        resource, unsized = binding.spec.resource, ""
        if (demand := demand_of(binding, workload)) is None and is_non_workload(binding):
            has_pods = bool(workload and workload.moorage_unlisted_pods)
            unsized = why_unsized(resource.api_version, resource.kind, has_pods)
        return Sizing(
            demand,
            annotations,
            bool(workload and workload.components),
            unsized,
            classes_named_by(binding, workload),
            bool(workload and workload.moorage_suspended),
            job_of(binding, workload, demand) if demand else None,
        )

    def to_list(self) -> list[Any]:
        return [self.demand and self.demand.to_dict(), *self[1:-1], self.job and list(self.job)]

    @staticmethod
    def from_list(values: list[Any]) -> "Sizing":
        demand, *plain, job = values
        return Sizing._make([demand and Demand.from_dict(demand), *plain, job and Job(*job)])


@dataclass(frozen=True, slots=True)
class Arrival:
    """Any worker can make one, and the scheduler then never has to parse the workload."""

    binding: Document[Binding]
    workload: Document[Workload]
    sizing: Sizing | None
    """`None` if it cannot be sized. Its decision then says why."""
    workload_generation: int
    workload_has_finished: bool | None
    """`None` if it has no status."""

    @staticmethod
    def of(binding: Binding, workload: Workload | None) -> "Arrival":
        sizing = None
        with suppress(Exception):
            sizing = Sizing.of(binding, workload)
        documents = Document(Binding, binding), Document(Workload, workload)
        for document in documents:
            _ = document.text  # What cannot be written out is refused now, and alone.
        generation = workload.metadata.generation if workload else 0
        return Arrival(*documents, sizing, generation, workload.finished if workload else None)

    def to_json(self) -> bytes:
        """Three lines."""
        sizing = self.sizing and self.sizing.to_list()
        known = orjson.dumps([sizing, self.workload_generation, self.workload_has_finished])
        return b"\n".join((self.binding.text, self.workload.text, known))

    @staticmethod
    def from_json(text: bytes) -> "Arrival":
        binding, workload, known = text.split(b"\n")
        sized, generation, has_finished = orjson.loads(known)
        sizing = Sizing.from_list(sized) if sized else None
        documents = Document(Binding, text=binding), Document(Workload, text=workload)
        return Arrival(*documents, sizing, generation, has_finished)
