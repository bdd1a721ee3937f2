"""Pickle for the emitted values that the compiled core has no tag for."""

import io
import pickle
from typing import Any

import cloudpickle

from mapreduce.native import TooDeep


class ValuePickler:
    """Names the job's own classes by number, so each process gets back its own copy of them."""

    shares_objects = True

    def __init__(self, classes: list[type]) -> None:
        self._classes = classes
        self._numbers = {id(kind): number for number, kind in enumerate(classes)}

    def dumps(self, value: object) -> bytes:
        file = io.BytesIO()
        _Pickler(file, self).dump(value)
        return file.getvalue()

    def loads(self, data: bytes) -> Any:
        return _Unpickler(io.BytesIO(data), self._classes).load()

    @property
    def class_names(self) -> list[str]:
        return [each.__name__ for each in self._classes]

    def number(self, kind: type) -> int | None:
        return self._numbers.get(id(kind))


class SameProcessPickler(ValuePickler):
    """For values that never leave this process, every class can go by number."""

    def __init__(self) -> None:
        super().__init__([])

    def number(self, kind: type) -> int:
        if id(kind) not in self._numbers:
            self._numbers[id(kind)] = len(self._classes)
            self._classes.append(kind)
        return self._numbers[id(kind)]


class ComparablePickler(ValuePickler):
    """Gives equal values equal bytes, by repeating a shared part. No value may hold itself."""

    shares_objects = False


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, owner: ValuePickler) -> None:
        super().__init__(file)
        self._owner, self.fast = owner, not owner.shares_objects

    def persistent_id(self, value: object) -> int | None:
        return self._owner.number(value) if isinstance(value, type) else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, classes: list[type]) -> None:
        super().__init__(file)
        self._classes = classes

    def persistent_load(self, number: int) -> type:
        return self._classes[number]


class _BsonPickler(ValuePickler):
    def dumps(self, value: object) -> bytes:
        if isinstance(value, dict | list):  # The core pickles one only if it is too deep to encode.
            raise TooDeep("a value nests too deeply")
        return super().dumps(value)


PLAIN_PICKLER = _BsonPickler([])
"""The pickler for BSON values, which never need one of the user's classes."""
