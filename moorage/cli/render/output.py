"""Results as JSON, YAML or a table of bindings."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set

import orjson
import typer
import yaml

from moorage.api.base import Json
from moorage.api.binding import Binding, Reason
from moorage.cli.exits import Status
from moorage.cli.options import Format
from moorage.cli.render.terminal import Cell, Styled, hint, note, show_table
from moorage.place.inputs.demand import is_multi_component
from moorage.place.standing import SHORT_OF_ROOM, outcome_of
from moorage.place.steps.due import has_failed

_STYLES = {
    Reason.SUCCESS.value: "green",
    Reason.UNSCHEDULABLE.value: "yellow",
    Reason.QUOTA_EXCEEDED.value: "yellow",
}
# What JSON may leave unescaped and a terminal would act on: C1 controls and text direction.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class _Dumper(yaml.CSafeDumper):
    """Also quotes text that PyYAML would read back as text and kubectl would not."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^(?:[yYnN]|[-+.\d][\d_.eEo+-]*)$"), None
)


def show_data(data: Json, output: Format) -> None:
    if output == Format.YAML:
        print(yaml.dump(data, Dumper=_Dumper, sort_keys=False), end="", flush=True)
    else:
        text = orjson.dumps(data, option=orjson.OPT_INDENT_2).decode()
        print(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text), flush=True)


def show_bindings(bindings: Sequence[Binding], skipped: Set[str], output: Format) -> None:
    """`skipped` has the keys of those that were left alone."""
    if output.is_data:
        items = [binding_data(binding) for binding in bindings]
        show_data({"apiVersion": "v1", "kind": "List", "items": items}, output)
    elif bindings:
        rows = [binding_row(binding, binding.key in skipped, output) for binding in bindings]
        show_table(binding_headers(output), rows)
    else:
        note("No bindings.")


def binding_data(binding: Binding) -> Json:
    data = {"apiVersion": binding.api_version, **binding.to_dict()}
    data["spec"].setdefault("clusters", [])
    data.setdefault("status", {})
    return data


def binding_headers(output: Format) -> list[str]:
    wide = ["REPLICAS", "PRIORITY", "AFFINITY", "PLACED AT"] if output == Format.WIDE else []
    return ["BINDING", "OUTCOME", "CLUSTERS", *wide, "MESSAGE"]


def binding_row(binding: Binding, skipped: bool, output: Format) -> list[Cell]:
    reason, message = outcome_of(binding, skipped)
    row: list[Cell] = [binding.key, outcome_cell(reason), describe_targets(binding.targets)]
    if output != Format.WIDE:
        _, *short = message.partition(SHORT_OF_ROOM)
        return [*row, "".join(short) if reason == Reason.SUCCESS else message]
    status = binding.status
    affinity, placed_at = status.scheduler_observing_affinity_name, status.last_scheduled_time
    return [
        *row,
        describe_replicas(binding),
        binding.priority,
        affinity or "-",
        placed_at or "-",
        message,
    ]


def outcome_cell(reason: str) -> Styled:
    return Styled(reason, _STYLES.get(reason, "red" if reason in list(Reason) else "dim"))


def describe_targets(targets: Mapping[str, int]) -> str:
    """As in `a=3 b=2`. A cluster that gets the whole object has no number."""
    return " ".join(f"{name}={n}" if n else name for name, n in sorted(targets.items())) or "-"


def targets_data(targets: Mapping[str, int]) -> list[Json]:
    return [{"name": name, "replicas": replicas} for name, replicas in sorted(targets.items())]


def describe_replicas(binding: Binding) -> Cell:
    """Its replicas, or as in `head=1 worker=4` those of each component."""
    components = binding.spec.components
    if not is_multi_component(binding):
        return binding.spec.replicas
    return " ".join(f"{component.name}={component.replicas}" for component in components)


def describe_size(binding: Binding) -> Cell:
    """As in `4 x cpu=2 gpu=1`."""
    asked = binding.spec.replica_requirements
    if is_multi_component(binding) or not (asked and asked.resource_request):
        return describe_replicas(binding) or "-"
    amounts = (f"{r.rpartition('/')[2]}={n}" for r, n in sorted(asked.resource_request.items()))
    return f"{binding.spec.replicas} x {' '.join(amounts)}"


def exit_unless_placed(bindings: Iterable[Binding], skipped: Set[str], advice: str) -> None:
    if any(has_failed(binding) for binding in bindings if binding.key not in skipped):
        if advice:
            hint(advice)
        raise typer.Exit(Status.NOT_PLACED)
