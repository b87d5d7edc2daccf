"""From a file to the Kubernetes objects in it, whatever lists or watch events wrap them."""

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from moorage.api.base import Json, describe
from moorage.api.errors import InvalidInput
from moorage.cli.reading.found import Found, Sighting
from moorage.cli.reading.json_parts import json_parts
from moorage.cli.reading.limits import MAX_MANIFEST_FILE, MIB, TOO_DEEP, error_at
from moorage.cli.reading.parts import Part
from moorage.cli.reading.yaml_parts import yaml_parts

STDIN = Path("-")

_YAML_SUFFIXES = (".yaml", ".yml")
_SUFFIXES = (*_YAML_SUFFIXES, ".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_CHANGES = ("ADDED", "MODIFIED", "DELETED")


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put the place in front of any complaint about the input."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{where}: {error}") from None
    except OSError as error:
        raise InvalidInput(f"{where}: {error.strerror or error}") from None


def files_in(folder: Path) -> list[Path]:
    """The YAML and JSON files directly in the folder, leaving out hidden ones."""
    with located(str(folder)):
        return sorted(
            path
            for path in folder.iterdir()
            if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
            if not path.is_dir()
        )


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def read_objects(path: Path, max_size: int) -> Iterator[Found]:
    name = name_of(path)
    with located(name), _open(path, max_size) as stream:
        try:
            for line, document in _listed(_parts(stream, path)):
                yield from _unwrapped(name, line, document)
        except UnicodeError as error:
            raise InvalidInput(f"not UTF-8 or UTF-16 text: {error}") from None


def _open(path: Path, max_size: int) -> io.BufferedReader:
    if path != STDIN and path.is_file():
        _check_size(path.stat().st_size, max_size)
        return path.open("rb")
    # A pipe has no size until it is read.
    if path == STDIN:
        data = sys.stdin.buffer.read(MAX_MANIFEST_FILE + 1)
    else:
        with path.open("rb") as pipe:
            data = pipe.read(MAX_MANIFEST_FILE + 1)
    _check_size(len(data), MAX_MANIFEST_FILE)
    return io.BufferedReader(io.BytesIO(data))


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InvalidInput(f"larger than the limit of {limit // MIB} MiB")


def _parts(stream: io.BufferedReader, path: Path) -> Iterator[Part]:
    """As with kubectl, what starts like JSON is JSON. A YAML suffix overrules that."""
    with io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4))) as text:
        is_json = _JSON_START.match(text.read(4096)) and path.suffix.lower() not in _YAML_SUFFIXES
        text.seek(0)
        yield from json_parts(text) if is_json else yaml_parts(text)


def _listed(parts: Iterable[Part]) -> Iterator[tuple[int, Json]]:
    """Documents and the items of lists. The items of a `NodeList` get the kind that they omit."""
    waiting: list[Part] = []
    for part in parts:
        if part.value is None:
            continue
        if not isinstance(part.value, dict):
            raise error_at(part.line, "expected a Kubernetes object, with a kind and a name")
        if part.list_so_far is None and "items" in part.value:
            yield from ((item.line, _typed(item.value, part.value)) for item in waiting)
            waiting = []
            yield from _rest_of_list(part)
        elif part.list_so_far is None or part.value.get("kind") or "object" in part.value:
            yield part.line, part.value
        elif "kind" in part.list_so_far:
            yield from ((p.line, _typed(p.value, part.list_so_far)) for p in (*waiting, part))
            waiting = []
        else:
            waiting.append(part)
    yield from ((item.line, item.value) for item in waiting)


def _rest_of_list(part: Part) -> Iterator[tuple[int, Json]]:
    """Check a list whose items were yielded already, unless they came through an alias."""
    # kubectl writes `kind` last, and YAML that stops early is often still valid.
    if "apiVersion" in part.value and not part.value.get("kind"):
        raise error_at(part.line, "kind: missing from this list; was the file cut short?")
    if part.value["items"]:
        yield part.line, part.value


def _typed(item: Json, typed_list: Json) -> Json:
    kind = str(typed_list.get("kind") or "").removesuffix("List")
    return {"apiVersion": typed_list.get("apiVersion"), **item, "kind": item.get("kind") or kind}


def _unwrapped(name: str, line: int, document: Any, change: str | None = None) -> Iterator[Found]:
    with located(f"line {line}"):
        if not isinstance(document, dict):
            raise InvalidInput("expected a Kubernetes object, with a kind and a name")
        is_event = "kind" not in document and "object" in document and change is None
        inner = _event_content(document) if is_event else _nested_items(document)
        content = _fingerprint(document)
        if inner is None and not (document.get("kind") and isinstance(document["kind"], str)):
            raise InvalidInput(f"{describe(document)}: kind: missing")
    if inner is None:
        yield Found(document, Sighting(name, line, content, _version(document)), change)
    for item in inner or ():
        yield from _unwrapped(name, line, item, document["type"] if is_event else change)


def _fingerprint(document: Json) -> int:
    try:
        return hash(orjson.dumps(document, option=orjson.OPT_SORT_KEYS))
    except orjson.JSONEncodeError as error:
        problem = TOO_DEEP if "Recursion" in str(error) else str(error)
        raise InvalidInput(f"{describe(document)}: {problem}") from None


def _version(document: Json) -> object:
    metadata = document.get("metadata")
    return metadata.get("resourceVersion") if isinstance(metadata, dict) else None


def _event_content(event: Json) -> list[Any]:
    change = event.get("type")
    if change == "BOOKMARK":
        return []
    if change not in _CHANGES:
        raise InvalidInput(f"watch event: type: should be one of {', '.join(_CHANGES)}")
    return [event["object"], *filter(None, [event.get("workload")])]


def _nested_items(document: Json) -> list[Any] | None:
    items = document.get("items")
    if not (isinstance(items, list) and str(document.get("kind")).endswith("List")):
        return None
    return [_typed(item, document) if isinstance(item, dict) else item for item in items]
