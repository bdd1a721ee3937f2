"""Record everything that a job's functions can reach, and tell later what has changed."""

import gc
import pickle
import sys
import zlib
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, auto
from functools import partial
from logging import Logger
from operator import is_
from random import Random
from re import Pattern
from types import (
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Final, NamedTuple

from bson import Int64, ObjectId

from mapreduce.errors.tracebacks import is_users_file
from mapreduce.functions.shipping.copying import CACHED_FUNCTION, own_generator
from mapreduce.functions.shipping.modules import is_users
from mapreduce.native import Document, fingerprints

_FIXED: Final = frozenset(
    {type(None), bool, int, float, complex, str, bytes, range, Decimal, Pattern, CodeType}
    | {date, datetime, time, timedelta, Int64, ObjectId}
)
_SEQUENCES: Final = (list, tuple, set, frozenset, deque)
_WRAPPERS: Final = (partial, MethodType, property, staticmethod, classmethod, type(len))
_LARGE: Final = 10_000
_MOST_RECORDS: Final = 5000


class Keeper(Enum):
    """Whose business it is when an object changes."""

    USER = auto()
    LIBRARY = auto()
    """It lies within an installed package's object, which may keep caches of its own."""
    CACHE = auto()
    """It is a function wrapped in `functools.cache`."""


class Contents(NamedTuple):
    keys: tuple[object, ...] | None
    """A dict's keys, or an object's attributes' names. A list or a set has none."""
    values: tuple[object, ...]
    position: bytes | None = None
    """How far an iterator or a random generator has gone."""
    checksum: int | None = None
    """Of an array's memory."""

    def is_same_as(self, other: "Contents") -> bool:
        return (
            self.position == other.position
            and self.checksum == other.checksum
            and len(self.values) == len(other.values)
            and all(map(is_, self.values, other.values))
            and self.keys == other.keys
        )


class Record(NamedTuple):
    value: object
    name: str
    """Of the variable or the attribute by which it was reached."""
    keeper: Keeper
    contents: Contents

    @property
    def has_variables(self) -> bool:
        return self.contents.keys is not None and not isinstance(self.value, dict)


class Reach:
    """Holds on to every object that it records, so that no other can take its address."""

    def __init__(
        self, roots: Collection[object], classes: Collection[type], earlier: "Reach | None" = None
    ) -> None:
        self._own = {*map(id, classes), *(id(each) for each in roots if type(each) is ModuleType)}
        self.records: dict[int, Record] = {}
        self.gained: list[Record] = []
        """The objects that `earlier` did not have."""
        self._unopened: set[int] = set()
        self._tables: list[tuple[str, list[object], tuple[int, int]]] = []
        """What there is too much of to record one by one: a name, values and their fingerprints."""
        known = earlier.records if earlier else None
        # The user's own come first, in case a library's object holds them too.
        waiting = deque((each, "its own arguments", Keeper.USER) for each in roots)
        while waiting:
            value, name, holder = waiting.popleft()
            if id(value) in self.records or (keeper := self._keeper(value, holder)) is None:
                continue
            is_new = known is not None and id(value) not in known
            contents = _contents_of(value, keeper)
            if type(value) in (tuple, frozenset) and _FIXED.issuperset(map(type, contents.values)):
                continue
            has_state = contents.position is not None or contents.checksum is not None
            # A package's object made in the worker may be a connection, with threads of its own.
            is_opaque = keeper is Keeper.LIBRARY and holder is not keeper and not has_state
            if is_opaque and earlier and (is_new or id(value) in earlier._unopened):
                self._unopened.add(id(value))
                contents = Contents(None, ())
            self.records[id(value)] = record = Record(value, name, keeper, contents)
            if is_new:
                self.gained.append(record)
            inner = [each for each in contents.values if type(each) not in _FIXED]
            is_too_many = len(inner) + len(waiting) + len(self.records) > _MOST_RECORDS
            if inner and is_too_many and not record.has_variables:
                if keeper is not Keeper.LIBRARY:
                    self._tables.append((name, inner, fingerprints(inner)))
            elif keeper is Keeper.LIBRARY:
                waiting.extend((each, name, keeper) for each in inner)
            else:  # What a cache hands out is the user's to change.
                waiting.extendleft((each, label, Keeper.USER) for label, each in _named(record))

    def changed(self) -> list[tuple[Record, Contents]]:
        """Each record that is no longer true, with what its object holds now."""
        watched = (each for key, each in self.records.items() if key not in self._unopened)
        pairs = ((each, _contents_of(each.value, each.keeper)) for each in watched)
        return [(each, now) for each, now in pairs if not each.contents.is_same_as(now)]

    def changed_tables(self) -> Iterator[tuple[str, bool]]:
        """The name of each that has changed, and whether it was only within objects."""
        for name, values, before in self._tables:
            if (now := fingerprints(values)) != before:
                yield name, now[0] == before[0]

    @property
    def has_gained_much(self) -> bool:
        """Whether making the new objects again might take much time or memory."""
        is_opaque = any(id(each.value) in self._unopened for each in self.gained)
        has_arrays = any(each.contents.checksum is not None for each in self.gained)
        size = sum(len(each.contents.values) for each in self.gained)
        return is_opaque or has_arrays or size > _LARGE

    def _keeper(self, value: object, holder: Keeper) -> Keeper | None:
        """None for what belongs to the whole process, and not to the job."""
        kind = type(value)
        if kind is dict or kind is list or kind is Document or kind in _WRAPPERS:
            return holder
        if issubclass(kind, type | ModuleType):
            return Keeper.USER if self._is_users(value) else None
        if issubclass(kind, Logger | FrameType) or own_generator(value):
            return None
        if type(value) is FunctionType:
            return Keeper.USER if is_users_file(value.__code__.co_filename) else Keeper.LIBRARY
        if kind is CACHED_FUNCTION:
            return Keeper.CACHE
        if self._is_users(kind):
            return Keeper.USER
        is_plain = kind.__module__ in ("builtins", "collections") or kind is SimpleNamespace
        is_data = is_plain or kind.__module__ in ("numpy", "array")
        return holder if is_data else Keeper.LIBRARY

    def _is_users(self, definition: object) -> bool:
        if id(definition) in self._own:
            return True
        return isinstance(definition, type) and is_users(sys.modules.get(definition.__module__))


def _named(record: Record) -> Iterable[tuple[str, object]]:
    keys, values = record.contents.keys, record.contents.values
    if keys and record.has_variables and record.keeper is Keeper.USER:
        pairs = zip(keys, values, strict=True)
        return [(str(name), each) for name, each in pairs if type(each) not in _FIXED]
    return [(record.name, each) for each in values if type(each) not in _FIXED]


def _contents_of(value: Any, keeper: Keeper) -> Contents:
    kind = type(value)
    if kind is dict or kind is Document:
        return Contents(tuple(dict.keys(value)), tuple(dict.values(value)))
    if kind in _SEQUENCES:
        return Contents(None, tuple(value))
    if kind is CACHED_FUNCTION:
        return Contents(None, tuple(_cached_results(value)))
    if kind in _WRAPPERS:
        return Contents(None, tuple(gc.get_referents(value)))
    variables = _variables(value)
    keys, values = tuple(variables), tuple(variables.values())
    if issubclass(kind, dict):
        return Contents((*keys, *dict.keys(value)), (*values, *dict.values(value)))
    if base := next((each for each in _SEQUENCES if issubclass(kind, each)), None):
        return Contents(None, (*values, *base.__iter__(value)))
    position = _position(value)
    is_compiled = keeper is Keeper.LIBRARY or (issubclass(kind, Iterator) and not keys)
    if position is None and is_compiled and kind is not FunctionType:
        # What it keeps may be no attribute, as a generator's variables are not.
        return Contents(None, tuple(gc.get_referents(value)), None, _checksum(value))
    return Contents(keys, values, position, _checksum(value))


def _cached_results(function: Any) -> Iterator[object]:
    """The results, among other things. Only a cache with no limit keeps them in a dict."""
    _, _, limit, count = function.cache_info()
    yield function.__wrapped__
    for each in gc.get_referents(function) if count else ():
        if type(each) is not dict:
            yield each
        elif limit is None:
            yield from list(each.values())
        elif not each or type(next(iter(each.values()))).__module__ != "functools":
            yield each


def _variables(value: object) -> dict[str, object]:
    """Read without running any of the object's own code."""
    found: dict[str, object] = {}
    with suppress(AttributeError):
        own = vars(value) if isinstance(value, type) else object.__getattribute__(value, "__dict__")
        found = {name: each for name, each in list(own.items()) if not _is_reserved(str(name))}
    for slot in _slots(type(value)):
        with suppress(AttributeError):
            found[slot.__name__] = slot.__get__(value)
    if type(value) is FunctionType:
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has yet to be given a value.
                found[name] = cell.cell_contents
        found[f"a default argument of {value.__name__}"] = value.__defaults__
        found[f"a default keyword argument of {value.__name__}"] = value.__kwdefaults__
    return found


def _is_reserved(name: str) -> bool:
    """Names such as __doc__ and _value_ are Python's and Enum's own."""
    return name.startswith("_") and name.endswith("_")


def _slots(kind: type) -> list[MemberDescriptorType]:
    owners = (vars(each) for each in kind.__mro__ if "__slots__" in vars(each))
    return [each for own in owners for each in own.values() if type(each) is MemberDescriptorType]


def _position(value: object) -> bytes | None:
    """Copies of one iterator or random generator would give every worker the same values."""
    kind = type(value)
    if issubclass(kind, Iterator | Random) or kind.__module__.startswith("numpy.random."):
        if kind.__module__ == "itertools" and kind.__name__ == "count":
            return repr(value).encode()  # From Python 3.14, it does not pickle.
        with suppress(Exception):  # One made in the worker, such as a file, need not pickle.
            return pickle.dumps(value)
    return None


def _checksum(value: Any) -> int | None:
    with suppress(TypeError, ValueError, BufferError), memoryview(value) as memory:
        if not memory.readonly:
            return zlib.crc32(memory if memory.c_contiguous else memory.tobytes())
    return None
