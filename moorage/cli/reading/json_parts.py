"""JSON: one document, or many in a row as `kubectl get -w` prints."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import ijson

from moorage.cli.reading.limits import MAX_OBJECT, TOO_DEEP, TOO_LARGE, error_at
from moorage.cli.reading.parts import Part, Repeat, checked

_LONGEST_LINE = 4096
# ijson's memory grows with the square of the depth. Brackets in text count here too.
_MOST_OPEN_BRACKETS = 5000


def json_parts(text: IO[str]) -> Iterator[Part]:
    reading, documents = _Reading(), ijson.sendable_list()
    options = {"multiple_values": True, "use_float": True, "map_type": partial(_Mapping, reading)}
    parser, size, depth = ijson.items_coro(documents, "", **options), 0, 0
    unsent = b""
    try:
        for line in iter(partial(text.readline, _LONGEST_LINE), ""):
            depth += line.count("[") + line.count("{") - line.count("]") - line.count("}")
            if depth > _MOST_OPEN_BRACKETS:
                raise error_at(reading.line, TOO_DEEP)
            unsent += line.encode()
            size += len(line)
            # ijson reads an unfinished string from its start each time, so the pieces must grow.
            if not line.endswith("\n") and len(unsent) < size // 16:
                continue
            parser.send(unsent)
            unsent = b""
            if documents or len(reading.items) > 1:
                yield from reading.parts(documents)
                size = depth = 0
            if size > MAX_OBJECT:
                raise error_at(reading.line, TOO_LARGE)
            reading.line += line.endswith("\n")
        if unsent:
            parser.send(unsent)
        parser.close()
    except ijson.JSONError as error:
        problem = str(error).partition("\n")[0].partition(": ")[2].removesuffix(".")
        is_cut = "premature EOF" in str(error)
        problem = "it ends early; was the file cut short?" if is_cut else problem
        raise error_at(reading.line, f"not valid JSON: {problem}") from None
    yield from reading.parts(documents)


class _Reading:
    """ijson builds whole documents. A list's items are taken out of it as they are completed."""

    def __init__(self) -> None:
        self.line = 1
        self.repeats: list[Repeat] = []
        self.open: _Mapping | None = None
        """The document that is being built."""
        self.items: list[Any] = []

    def parts(self, documents: list[Any]) -> Iterator[Part]:
        for document in documents:
            is_list = isinstance(document, dict) and isinstance(document.get("items"), list)
            items = document["items"] if is_list else document if isinstance(document, list) else []
            yield from self._taken(items, len(items), document if is_list else {})
            if items is not document:
                yield checked(Part(getattr(document, "line", self.line), document), self.repeats)
            self.open, self.items = None, []
        documents.clear()
        yield from self._taken(self.items, len(self.items) - 1, self.open or {})

    def _taken(self, items: list[Any], count: int, of: dict[str, Any]) -> Iterator[Part]:
        for item in items[: max(count, 0)]:
            line = getattr(item, "line", self.line)
            # A repeated key of the item that is still open may not have its whole value yet.
            own = [repeat for repeat in self.repeats if repeat.line < self.line or not self.items]
            self.repeats = self.repeats[len(own) :]
            yield checked(Part(line, item, of), own)
        del items[: max(count, 0)]


class _Mapping(dict[str, Any]):
    __slots__ = ("_reading", "line")

    def __init__(self, reading: _Reading) -> None:
        self._reading, self.line = reading, reading.line
        if reading.open is None:
            reading.open = self

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self:
            self._reading.repeats.append(Repeat(self._reading.line, key, self[key], value))
        if key == "items" and self is self._reading.open and isinstance(value, list):
            self._reading.items = value
        super().__setitem__(
            key, int(value) if type(value) is float and value.is_integer() else value
        )
