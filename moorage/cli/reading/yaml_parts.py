"""YAML, by PyYAML, with a list's items taken one at a time."""

import re
from collections.abc import Iterator
from typing import IO, Any

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import Resolver

from moorage.cli.reading.limits import MAX_ALIAS_GROWTH, MAX_OBJECT, TOO_DEEP, TOO_LARGE, error_at
from moorage.cli.reading.parts import Part, Repeat, checked

_TAG = "tag:yaml.org,2002:"
_VALUE_OVERHEAD = 8
"""What a value counts for beside its text, so that empty ones are not free."""


def yaml_parts(text: IO[str]) -> Iterator[Part]:
    loader = _Loader(text)
    try:
        yield from loader.parts()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else loader.line
        raise error_at(line, f"not valid YAML: {error.problem} {error.context or ''}") from None
    except yaml.reader.ReaderError as error:
        raise error_at(loader.line, f"not valid YAML: {error.reason}") from None
    except RecursionError:
        raise error_at(loader.line, TOO_DEEP) from None


class _Loader(Composer, CParser, SafeConstructor, Resolver):
    """Python's composer stands before libyaml's, which takes only whole documents."""

    def __init__(self, text: IO[str]) -> None:
        self.line = 1
        """Where the object that is being read starts."""
        self._text, self._repeats = text, list[Repeat]()
        self._read = self._read_before_object = self._expanded = 0
        CParser.__init__(self, self)
        for base in (Composer, SafeConstructor, Resolver):
            base.__init__(self)

    def read(self, size: int = -1, /) -> str:
        """Feed libyaml, which would otherwise take in a scalar of any length."""
        self._read += len(more := self._text.read(size))
        if self._read - self._read_before_object > MAX_OBJECT:
            raise error_at(self.line, TOO_LARGE)
        return more

    def parts(self) -> Iterator[Part]:
        while not self.check_event(yaml.StreamEndEvent):
            if not isinstance(self.get_event(), yaml.DocumentStartEvent):
                continue
            self.anchors = {}
            self._begin()
            if self.check_event(yaml.SequenceStartEvent):
                yield from self._items({})
            elif self.check_event(yaml.MappingStartEvent):
                yield from self._document()
            else:
                yield Part(self.line, self._built(self._node()))

    def _document(self) -> Iterator[Part]:
        line, node = self.line, yaml.MappingNode(f"{_TAG}map", [])
        self.get_event()
        while not self.check_event(yaml.MappingEndEvent):
            key = self._node()
            if key.value == "items" and self.check_event(yaml.SequenceStartEvent):
                yield from self._items(self._built(node))
                node.value.append((key, yaml.SequenceNode(f"{_TAG}seq", [])))
            else:
                node.value.append((key, self._node()))
        yield checked(Part(line, self._built(node)), self._repeats)

    def _items(self, list_so_far: dict[str, Any]) -> Iterator[Part]:
        self.get_event()
        while not self.check_event(yaml.SequenceEndEvent):
            self._begin()
            yield checked(Part(self.line, self._built(self._node()), list_so_far), self._repeats)
        self.get_event()

    def _begin(self) -> None:
        event: Any = self.peek_event()
        self.line, self._read_before_object = event.start_mark.line + 1, self._read

    def _node(self) -> Any:
        return self.compose_node(None, 0)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        event: Any = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # As to kubectl, an anchor may be given anew.
        return super().compose_node(parent, index)

    def _built(self, node: yaml.Node) -> Any:
        size = _size(node, {})
        self._expanded += size
        if size > MAX_OBJECT:
            raise error_at(self.line, f"with its aliases expanded, {TOO_LARGE}")
        if self._expanded > MAX_OBJECT + MAX_ALIAS_GROWTH * self._read:
            raise error_at(
                self.line, f"aliases make the file over {MAX_ALIAS_GROWTH} times its size"
            )
        return self.construct_document(node)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """As to kubectl, every key is text."""
        seen: dict[str, yaml.Node] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise error_at(
                    line, "a key must be text; is this a template that was not rendered?"
                )
            if (first := seen.setdefault(key.value, value)) is not value:
                values = map(self.construct_object, (first, value))
                self._repeats.append(Repeat(line, key.value, *values))
            if key.tag != f"{_TAG}merge":
                key.tag = f"{_TAG}str"
        super().flatten_mapping(node)
        node.value = list({key.value: (key, value) for key, value in node.value}.values())


def _size(node: yaml.Node, known: dict[int, int]) -> int:
    """With each alias counted as what it stands for."""
    if isinstance(node, yaml.ScalarNode):
        return _VALUE_OVERHEAD + len(node.value)
    if id(node) not in known:
        is_map = isinstance(node, yaml.MappingNode)
        size = _VALUE_OVERHEAD
        for child in (each for pair in node.value for each in pair) if is_map else node.value:
            size += _size(child, known)
        known[id(node)] = size
    return known[id(node)]


def _number(loader: _Loader, node: yaml.ScalarNode) -> Any:
    """As to kubectl, 12:30 is text and 3.0 is an integer."""
    try:
        is_int = node.tag.endswith("int")
        value = loader.construct_yaml_int(node) if is_int else loader.construct_yaml_float(node)
        if ":" not in node.value and abs(value) < 2**63:
            return int(value) if value == int(value) else value
    except ValueError:
        pass
    return node.value


_Loader.add_implicit_resolver(f"{_TAG}int", re.compile(r"^[-+]?0o[0-7]+$"), list("-+0"))
_Loader.yaml_constructors = SafeConstructor.yaml_constructors | {
    **{_TAG + name: _number for name in ("int", "float")},
    **{_TAG + name: _Loader.construct_yaml_str for name in ("timestamp", "value", "binary")},
    **{_TAG + name: _Loader.construct_undefined for name in ("set", "omap", "pairs")},
}
