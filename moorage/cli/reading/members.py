"""The snapshots of members that `--members` names."""

import time
from collections.abc import Callable
from pathlib import Path

from moorage.api.errors import InvalidInput
from moorage.api.member import KINDS
from moorage.api.meta import DEFAULT_NAMESPACE
from moorage.cli.reading.files import files_in, located, read_objects
from moorage.cli.reading.found import Sighting
from moorage.cli.reading.limits import MAX_MEMBER_FILE
from moorage.cli.render.terminal import progress, warn
from moorage.estimate.report.fact_writer import FactWriter

Facts = dict[str, bytes]

_GROUPS = {kind.group for kind in KINDS.values()}


def read_members(folder: Path | None) -> dict[str, Facts]:
    """Each member's facts, under its file's name."""
    if folder is None:
        return {}
    with progress("Reading") as report:
        return {name: _read(path, report) for name, path in _member_files(folder).items()}


def _member_files(folder: Path) -> dict[str, Path]:
    with located(str(folder)):
        if not folder.is_dir():
            raise InvalidInput(
                "no such folder; --members takes one with a CLUSTER.json or .yaml for each member"
            )
    files: dict[str, Path] = {}
    for path in files_in(folder):
        if path.stem in files:
            raise InvalidInput(f"{path}: {files[path.stem]} is for the member {path.stem} too")
        if not path.stem.isprintable():
            raise InvalidInput(f"{path}: a member's name must be printable text")
        files[path.stem] = path
    if not files:
        warn(f"{folder}: no .yaml, .yml or .json file is directly in this folder")
    return files


def _read(path: Path, report: Callable[[str], None]) -> Facts:
    writer = FactWriter()
    writer.set_time(time.time())
    seen: dict[tuple[str, str, str], Sighting] = {}
    for count, found in enumerate(read_objects(path, MAX_MEMBER_FILE)):
        if count % 500 == 0:
            report(f"Reading {path}: {count:,} objects")
        with located(found.where):
            if not found.is_a(KINDS, *_GROUPS):
                continue
            obj = KINDS[found.kind].model.parse(found.document)
            key = found.kind, obj.metadata.namespace or DEFAULT_NAMESPACE, obj.metadata.name
            if not found.replaces(seen.get(key)):
                continue
        seen[key] = found.sighting
        if found.change == "DELETED":
            writer.remove(obj)
        else:
            writer.put(obj)
    if not seen:
        warn(f"{path}: it holds none of {', '.join(k for k in KINDS if not KINDS[k].feature)}")
    return writer.facts()
