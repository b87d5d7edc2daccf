"""The table of kinds: those of `table.yaml`, under the ones that an installation adds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from moorage.api.errors import InvalidInput
from moorage.api.kinds.kind import End, Kind, OwnedPods

MAX_FILE_BYTES = 1024 * 1024
_SHIPPED = Path(__file__).with_suffix(".yaml")


class Table:
    def __init__(self, file: Path | None = None, added: Sequence[Kind] | None = None) -> None:
        self.file = file
        self.added = (_read(file) if file else []) if added is None else added

    @cached_property
    def kinds(self) -> Mapping[tuple[str, str], Kind]:
        """By group and kind. Read on first use, since many producers send no workload."""
        return {(kind.group, kind.kind): kind for kind in (*_read(_SHIPPED), *self.added)}

    @cached_property
    def owning(self) -> Mapping[str, list[tuple[str, OwnedPods]]]:
        """By the kind of a pod's controller, with "" for any."""
        ways = defaultdict(list)
        for kind in self.kinds.values():
            for way in kind.owns:
                ways[way.through].append((kind.kind, way))
        return dict(ways)


# A workload is parsed wherever an event or a record is, so the table belongs to the process.
_table = Table()


def add_kinds(file: Path | None) -> None:
    """From now on the table has the kinds of this file, in place of any that were added before."""
    global _table
    if file != _table.file:
        _table = Table(file)


def added_kinds() -> Sequence[Kind]:
    return _table.added


def replace_added_kinds(kinds: Sequence[Kind]) -> None:
    """Of two entries for one kind, the later counts."""
    global _table
    _table = Table(_table.file, kinds)


def all_kinds() -> list[Kind]:
    return list(_table.kinds.values())


def kind_of(api_version: str, kind: str) -> Kind | None:
    return _table.kinds.get((api_version.rpartition("/")[0], kind))


def end_of(api_version: str, kind: str, status: Any) -> End | None:
    """How it ended, if its status shows that it has."""
    ending = known.finished if (known := kind_of(api_version, kind)) else None
    return ending.end(status) if ending and ending.is_shown_by(status) else None


def has_finished(api_version: str, kind: str, status: Any) -> bool:
    """Whether a workload with this status will run no more pods."""
    return end_of(api_version, kind, status) is not None


def owners_behind(kind: str, name: str, labels: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The kind and name of each workload that a pod with this controller, or none, may be from."""
    for through in (kind, "") if kind else ("",):
        for owner_kind, way in _table.owning.get(through, ()):
            if (owner := way.owner(name, labels)) and (owner_kind, owner) != (kind, name):
                yield owner_kind, owner


def _read(file: Path) -> list[Kind]:
    import yaml

    try:
        with file.open("rb") as stream:
            text = stream.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise InvalidInput(f"larger than the limit of {MAX_FILE_BYTES} bytes")
        entries = yaml.load(text, yaml.CSafeLoader if file == _SHIPPED else yaml.SafeLoader)
        if not isinstance(entries, list):
            raise InvalidInput("should be a list of kinds")
        kinds = [Kind.parse_field(entry, f"[{index}]") for index, entry in enumerate(entries)]
        if len({(kind.group, kind.kind) for kind in kinds}) < len(kinds):
            raise InvalidInput("a kind is listed twice")
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = f"not valid YAML: {error.problem} {error.context or ''}"
        raise InvalidInput(f"{file}: {line}{problem}") from None
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise InvalidInput(f"{file}: {error}") from None
    return kinds
