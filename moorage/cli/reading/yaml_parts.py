"""YAML, built from libyaml's events.

PyYAML's own loaders will not do: they keep a whole document in memory, let a repeated key win
silently, expand aliases without bound, and crash the process on deep nesting.
"""

import math
import re
from collections.abc import Iterator
from typing import IO, Any

import yaml

from moorage.cli.reading.limits import (
    MAX_ALIAS_GROWTH,
    MAX_DEPTH,
    MAX_OBJECT,
    REPEATED_KEY,
    TOO_DEEP,
    TOO_LARGE,
    Fault,
    error_at,
    number,
)
from moorage.cli.reading.parts import Part

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", f"{_TAG}str", f"{_TAG}binary", f"{_TAG}timestamp"}
_RESOLVED_TAGS = {None, *(_TAG + name for name in ("null", "bool", "int", "float", "map", "seq"))}

# Unquoted words and numbers read as kubectl reads them. So dates and 12:30 are text, and 010 is 8.
_MEANINGS = {
    **dict.fromkeys(["", "~", "null"]),
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    **dict.fromkeys([".inf", "+.inf", "-.inf", ".nan"], Fault("this is not a finite number")),
}
_WORDS = {
    spelling: meaning
    for word, meaning in _MEANINGS.items()
    for spelling in (word, word.title(), word.upper(), word.replace("nan", "NaN"))
}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]+)|(?P<integer>0|[1-9]\d*|0x[\da-fA-F]+|0o[0-7]+|0b[01]+)"
    r"|(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?)",
    re.ASCII,
)
_VALUE_OVERHEAD = 8
"""What a value counts for beside its text, so that empty ones are not free."""


def yaml_parts(stream: IO[bytes]) -> Iterator[Part]:
    builder = _Builder(stream)
    try:
        yield from builder.documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else builder.line
        raise error_at(line, f"not valid YAML: {error.problem} {error.context or ''}") from None
    except yaml.reader.ReaderError as error:
        problem = f"not UTF-8 or UTF-16 text: {error.reason} at byte {error.position}"
        raise error_at(builder.line, problem) from None


def _scalar(event: yaml.ScalarEvent) -> Any:
    text = event.value
    if event.tag in _TEXT_TAGS or (event.style and event.tag is None):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > 64 or text[0] not in "0123456789+-.":
        return text
    match = _NUMBER.fullmatch(text.replace("_", ""))
    if match is None:
        return text
    value = int(match[0], 8 if match["octal"] else 0) if match.lastgroup else float(match[0])
    return number(value) if math.isfinite(value) else text


def _merged(fields: dict[str, Any], source: Any) -> dict[str, Any]:
    """Apply a `<<` key: the mapping's own fields win, and then the earlier source."""
    for inherited in source if isinstance(source, list) else [source]:
        if not isinstance(inherited, dict):
            problem = source if source is REPEATED_KEY else Fault("only mappings can be merged")
            return fields | {"<<": problem}
        fields = inherited | fields
    return fields


class _Builder:
    def __init__(self, stream: IO[bytes]) -> None:
        self.line = 1
        """Where the object being read starts."""
        self._stream = stream
        self._next: Any = yaml.CSafeLoader(self).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        # Sizes count each alias as the value that it stands for.
        self._size = self._size_at_object = 0
        self._bytes = self._bytes_at_object = 0
        self._aliased = 0

    def read(self, size: int = -1, /) -> bytes:
        """Feed libyaml, which would otherwise take in a scalar of any length."""
        data = self._stream.read(size)
        self._bytes += len(data)
        if self._bytes - self._bytes_at_object > MAX_OBJECT:
            raise error_at(self.line, TOO_LARGE)
        return data

    def documents(self) -> Iterator[Part]:
        while (event := self._next()) is not None:
            if not isinstance(event, yaml.NodeEvent):
                continue
            self._anchors = {}
            self._start_object(event)
            if isinstance(event, yaml.MappingStartEvent):
                yield from self._document()
            elif isinstance(event, yaml.SequenceStartEvent):
                yield from self._items({})
            else:
                yield Part(self.line, self._value(event, 0))

    def _document(self) -> Iterator[Part]:
        line = self.line
        fields: dict[str, Any] = {}
        for key, event in self._entries():
            if key == "items" and isinstance(event, yaml.SequenceStartEvent):
                yield from self._items(fields)
                value = []
            else:
                value = self._value(event, 1)
            fields[key] = REPEATED_KEY if key in fields else value
        yield Part(line, _merged(fields, fields.pop("<<", [])))

    def _items(self, list_so_far: dict[str, Any]) -> Iterator[Part]:
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            self._start_object(event)
            yield Part(self.line, self._value(event, 0), list_so_far)

    def _start_object(self, event: Any) -> None:
        self.line = event.start_mark.line + 1
        self._size_at_object, self._bytes_at_object = self._size, self._bytes

    def _entries(self) -> Iterator[tuple[str, Any]]:
        """Each key of the open mapping, with the event that starts its value."""
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            if isinstance(event, yaml.ScalarEvent):
                key = event.value
                self._size += len(key)
                if event.anchor:
                    self._anchors[event.anchor] = key, len(key)
            elif isinstance(event, yaml.AliasEvent):
                key = self._alias(event)
            else:
                key = None
            if not isinstance(key, str):
                problem = "a key must be text; is this a template that was not rendered?"
                raise error_at(event.start_mark.line + 1, problem)
            yield key, self._next()

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        before = self._size
        self._size += _VALUE_OVERHEAD
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            value = _scalar(event)
        else:
            value = self._collection(event, depth)
        if self._size - self._size_at_object > MAX_OBJECT:
            raise error_at(self.line, TOO_LARGE)
        if event.tag not in _RESOLVED_TAGS and event.tag not in _TEXT_TAGS:
            value = Fault(f"the tag {event.tag[:60]} is not known")
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _collection(self, start: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise error_at(start.start_mark.line + 1, TOO_DEEP)
        if isinstance(start, yaml.SequenceStartEvent):
            values = []
            while not isinstance(event := self._next(), yaml.SequenceEndEvent):
                values.append(self._value(event, depth + 1))
            return values
        fields: dict[str, Any] = {}
        for key, event in self._entries():
            value = self._value(event, depth + 1)
            fields[key] = REPEATED_KEY if key in fields else value
        return _merged(fields, fields.pop("<<")) if "<<" in fields else fields

    def _alias(self, event: Any) -> Any:
        line = event.start_mark.line + 1
        if event.anchor not in self._anchors:
            raise error_at(line, f"*{event.anchor[:60]} names no complete anchor before it")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._size - self._size_at_object > MAX_OBJECT:
            raise error_at(line, f"with its aliases expanded, {TOO_LARGE}")
        if self._aliased > MAX_OBJECT + MAX_ALIAS_GROWTH * self._bytes:
            raise error_at(line, f"aliases make the file over {MAX_ALIAS_GROWTH} times its size")
        return value
