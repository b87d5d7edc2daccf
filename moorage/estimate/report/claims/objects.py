"""Objects, and values worked out from them that are kept current.

What a node has free depends on a web of claims, volumes, classes and slices. So each value is a
plain function of the objects, and what it reads is recorded: a change reruns only its readers.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar, TypeVarTuple, cast

_Object = TypeVar("_Object")
_Value = TypeVar("_Value")
_Arguments = TypeVarTuple("_Arguments")

_Key = tuple[Any, ...]
"""An object's kind and name; a kind, `None` and a heading; or a function and its arguments."""


class Objects:
    def __init__(self) -> None:
        self._objects: dict[_Key, tuple[Any, set[Hashable]]] = {}
        self._filed: defaultdict[_Key, dict[str, Any]] = defaultdict(dict)
        self._values: dict[_Key, Any] = {}
        self._reads: dict[_Key, set[_Key]] = {}
        self._readers: defaultdict[_Key, set[_Key]] = defaultdict(set)
        self._running: list[set[_Key]] = []
        self._dirty: set[_Key] = set()
        self._followed: set[_Key] = set()
        self._changed: dict[_Key, Any] = {}

    def put(self, kind: type, name: str, obj: object, headings: Iterable[Hashable] = ()) -> None:
        """Set an object, or with `None` remove it. `under` finds it by its headings."""
        old, was_under = self._objects.get((kind, name), (None, set()))
        if old == obj:
            return
        self._objects.pop((kind, name), None)
        now_under = set(headings)
        if obj is not None:
            self._objects[kind, name] = obj, now_under
        self._touch((kind, name))
        for heading in was_under | now_under:
            key = kind, None, heading
            self._touch(key)
            self._filed[key][name] = obj
            if heading not in now_under:
                del self._filed[key][name]
                if not self._filed[key]:
                    del self._filed[key]

    def get(self, kind: type[_Object], name: str) -> _Object | None:
        self._note((kind, name))
        return cast("_Object | None", self._objects.get((kind, name), (None,))[0])

    def under(self, kind: type[_Object], heading: Hashable) -> list[_Object]:
        """In the order of their names."""
        self._note((kind, None, heading))
        filed = self._filed.get((kind, None, heading), {})
        return [filed[name] for name in sorted(filed)]

    def value(
        self, function: Callable[["Objects", *_Arguments], _Value], *arguments: *_Arguments
    ) -> _Value:
        """The function's result. Its readers are rerun only if that comes out differently."""
        key = (function, *arguments)
        if key in self._dirty or key not in self._values:
            self._run(key)
        self._note(key)
        return cast(_Value, self._values[key])

    def follow(self, function: Callable[["Objects", str], object], name: str) -> None:
        """Have `changes` report the function's result, until that is `None`."""
        if (function, name) not in self._followed:
            self._followed.add((function, name))
            self._dirty.add((function, name))

    def changes(self) -> Iterator[tuple[_Key, Any]]:
        while self._dirty:
            self._run(self._dirty.pop())
        changed, self._changed = self._changed, {}
        for key, value in changed.items():
            if value is None:
                self._followed.discard(key)
                self._forget(key)
            yield key, value

    def _run(self, key: _Key) -> None:
        self._dirty.discard(key)
        before = self._reads.pop(key, set())
        self._running.append(set())
        try:
            value = key[0](self, *key[1:])
        finally:
            reads = self._reads[key] = self._running.pop()
        # It has seen whatever it caused to be rerun.
        self._dirty.discard(key)
        for read in reads - before:
            self._readers[read].add(key)
        self._unread(key, before - reads)
        if key not in self._values or self._values[key] != value:
            self._values[key] = value
            self._touch(key)
            if key in self._followed:
                self._changed[key] = value

    def _note(self, key: _Key) -> None:
        if self._running:
            self._running[-1].add(key)

    def _touch(self, key: _Key) -> None:
        self._dirty.update(self._readers.get(key, ()))

    def _unread(self, reader: _Key, reads: Iterable[_Key]) -> None:
        for key in reads:
            self._readers[key].discard(reader)
            if not self._readers[key]:
                del self._readers[key]
                if key in self._values and not any(key in reads for reads in self._running):
                    self._forget(key)

    def _forget(self, key: _Key) -> None:
        self._dirty.discard(key)
        del self._values[key]
        self._unread(key, self._reads.pop(key))
