"""JSON, read a piece at a time: one document, or many in a row as `kubectl get -w` prints.

ijson reads a 33 MB list only 1.4 times as fast, names no line, and lets a repeated key win.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import IO, Any

from moorage.cli.reading.limits import (
    MAX_OBJECT,
    REPEATED_KEY,
    TOO_DEEP,
    TOO_LARGE,
    Fault,
    error_at,
    number,
)
from moorage.cli.reading.parts import Part

_SPACE = re.compile(r"[ \t\r\n]*")
_CHUNK = MAX_OBJECT // 4
_CUT = "the JSON ends early; was the file cut short?"


def json_parts(stream: IO[str]) -> Iterator[Part]:
    text = _Text(stream)
    while first := text.peek():
        if first == "[":
            yield from _items(text, {})
        else:
            yield from _document(text)


def _document(text: "_Text") -> Iterator[Part]:
    line = text.line()
    fields: dict[str, Any] = {}
    size = 0
    for _ in text.entries("{", "}"):
        if text.peek() != '"':
            raise text.expected("a key in double quotes")
        start = text.offset
        key = text.value()
        text.take(":")
        if key == "items" and text.peek() == "[":
            yield from _items(text, fields)
            value = []
        else:
            value = text.value()
            size += text.offset - start
        if size > MAX_OBJECT:
            raise error_at(line, TOO_LARGE)
        fields[key] = REPEATED_KEY if key in fields else value
    yield Part(line, fields)


def _items(text: "_Text", list_so_far: dict[str, Any]) -> Iterator[Part]:
    for _ in text.entries("[", "]"):
        yield Part(text.line(), text.value(), list_so_far)


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        mapping = {}
        for key, value in pairs:
            mapping[key] = REPEATED_KEY if key in mapping else value
    return mapping


def _real(text: str) -> float | Fault:
    value = float(text)
    return number(value) if math.isfinite(value) else Fault(f"{text[:60]} is not a finite number")


def _integer(text: str) -> float | Fault:
    return number(int(text)) if len(text) <= 20 else _real(text)


class _Text:
    """A window on the stream, always wide enough for the largest object allowed."""

    _decoder = json.JSONDecoder(
        object_pairs_hook=_mapping, parse_float=_real, parse_constant=_real, parse_int=_integer
    )

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._window = ""
        self._at = 0
        self._dropped = 0
        self._ended = False
        self._line = 1
        self._line_counted_to = 0

    @property
    def offset(self) -> int:
        return self._dropped + self._at

    def line(self) -> int:
        self._line += self._window.count("\n", self._line_counted_to, self._at)
        self._line_counted_to = self._at
        return self._line

    def peek(self) -> str:
        """Move to the next character that is not white space and return it, or "" at the end."""
        while True:
            space = _SPACE.match(self._window, self._at)
            self._at = space.end() if space else self._at
            if self._ended or len(self._window) - self._at > MAX_OBJECT:
                return self._window[self._at : self._at + 1]
            self._slide()

    def take(self, character: str) -> None:
        if self.peek() != character:
            raise self.expected(repr(character))
        self._at += 1

    def entries(self, opening: str, closing: str) -> Iterator[None]:
        """Stop at the start of each entry between the brackets, for the caller to read it."""
        self.take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._at += 1
                self.peek()
                yield
        if self.peek() != closing:
            raise self.expected(f"',' or {closing!r}")
        self._at += 1

    def value(self) -> Any:
        self.peek()
        try:
            value, end = self._decoder.raw_decode(self._window, self._at)
        except RecursionError:
            raise error_at(self.line(), TOO_DEEP) from None
        except json.JSONDecodeError as error:
            raise self._explain(error) from None
        if end - self._at > MAX_OBJECT:
            raise error_at(self.line(), TOO_LARGE)
        self._at = end
        return value

    def expected(self, what: str) -> Exception:
        return error_at(self.line(), f"not valid JSON: expected {what}" if self.peek() else _CUT)

    def _explain(self, error: json.JSONDecodeError) -> Exception:
        unfinished = error.msg.startswith("Unterminated") or not self._window[error.pos :].strip()
        if error.pos - self._at > MAX_OBJECT or (unfinished and not self._ended):
            return error_at(self.line(), TOO_LARGE)
        self._at = error.pos
        problem = f"not valid JSON: {error.msg.removesuffix(' at')}"
        return error_at(self.line(), _CUT if unfinished else problem)

    def _slide(self) -> None:
        more = self._stream.read(_CHUNK)
        self.line()
        self._dropped += self._at
        self._window = self._window[self._at :] + more
        self._at = self._line_counted_to = 0
        self._ended = not more
