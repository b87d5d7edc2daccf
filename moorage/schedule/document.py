"""Keeping an object as JSON until it is needed."""

from collections.abc import Callable
from typing import Generic, TypeVar

import orjson

from moorage.api.base import View

_Model = TypeVar("_Model", bound=View)


class Document(Generic[_Model]):
    """An object as a model, as JSON or as both. Each is made only when it is asked for."""

    __slots__ = ("_kind", "_model", "_text")

    def __init__(
        self,
        kind: type[_Model],
        model: _Model | None = None,
        text: bytes | Callable[[], bytes] = b"",
    ) -> None:
        self._kind, self._model, self._text = kind, model, text

    @property
    def model(self) -> _Model:
        if self._model is None:
            self._model = self._kind.model_validate(orjson.loads(self.text))
        return self._model

    @property
    def text(self) -> bytes:
        if callable(self._text):
            self._text = self._text()
        elif not self._text and self._model is not None:
            # orjson leaves slack behind each result, and this one is kept.
            self._text = bytes(memoryview(orjson.dumps(self._model.to_dict())))
        return self._text

    @property
    def is_empty(self) -> bool:
        return self._model is None and not self.text

    def shrink(self) -> None:
        """Keep only the JSON, which takes a tenth of the memory."""
        self._text, self._model = self.text, None
