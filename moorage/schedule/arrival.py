"""A binding's event once it is validated, with all that can be worked out from it alone."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from moorage.api.binding import Binding
from moorage.api.kinds.unlisted import why_unsized
from moorage.api.workload import Workload
from moorage.estimate.pods.shape import Demand
from moorage.place.inputs.demand import demand_of, is_non_workload
from moorage.schedule.document import Document


class Sizing(NamedTuple):
    """All that a decision reads of a workload, override policies aside."""

    demand: Demand | None
    annotations: dict[str, str]
    runs_pods: bool
    unsized: str
    """Why the pods that it runs have no demand."""

    @staticmethod
    def of(binding: Binding, workload: Workload | None) -> "Sizing":
        annotations = workload.metadata.annotations if workload else {}
        resource, unsized = binding.spec.resource, ""
        if (demand := demand_of(binding, workload)) is None and is_non_workload(binding):
            has_pods = bool(workload and workload.moorage_unlisted_pods)
            unsized = why_unsized(resource.api_version, resource.kind, has_pods)
        return Sizing(demand, annotations, bool(workload and workload.components), unsized)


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
        demand = self.sizing.demand if self.sizing else None
        sizing = self.sizing and [demand and demand.to_dict(), *self.sizing[1:]]
        known = orjson.dumps([sizing, self.workload_generation, self.workload_has_finished])
        return b"\n".join((self.binding.text, self.workload.text, known))

    @staticmethod
    def from_json(text: bytes) -> "Arrival":
        binding, workload, known = text.split(b"\n")
        sized, generation, has_finished = orjson.loads(known)
        sizing = Sizing(sized[0] and Demand.from_dict(sized[0]), *sized[1:]) if sized else None
        documents = Document(Binding, text=binding), Document(Workload, text=workload)
        return Arrival(*documents, sizing, generation, has_finished)
