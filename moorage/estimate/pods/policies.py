"""What a step of admission is. To add one, write a function and list it in `admission.STEPS`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from moorage.api.base import View
from moorage.api.pod import PodSpec
from moorage.estimate import facts
from moorage.estimate.limit import Limit

_Object = TypeVar("_Object", bound=View)


class Policies:
    """The facts that admission reads for one namespace: its own, and the cluster-wide ones.

    Keys leave the namespace out, so that equal policies are one object in all namespaces and
    members. The rules of a kind with no objects go unchecked, unless `complete`.
    """

    def __init__(self, stored: tuple[tuple[str, bytes], ...] = ()) -> None:
        self.facts = dict(stored)
        self.complete = facts.COMPLETE in self.facts
        self._parsed: dict[str, dict[str, Any]] = {}

    def objects(self, prefix: str, model: type[_Object]) -> dict[str, _Object]:
        """The objects of one kind, by name."""
        if prefix not in self._parsed:
            self._parsed[prefix] = {
                key.removeprefix(prefix): model.model_validate_json(fact)
                for key, fact in self.facts.items()
                if key.startswith(prefix)
            }
        return self._parsed[prefix]


@dataclass(slots=True)
class Draft:
    """A pod on its way through admission. A step replaces `spec`, and never changes it in place."""

    spec: PodSpec
    bare: bool
    notes: list[str] = field(default_factory=list)


class Step(NamedTuple):
    apply: Callable[[Draft, Policies], Limit | None]
    """Changes the draft, or says why the pod is refused."""
    reads: tuple[str, ...] = ()
    """Prefixes of facts. Those of a namespace are keyed `PREFIX/NAMESPACE/NAME`."""
