"""Pickle a job with the user's code by value, so that it runs as that code stands now."""

import functools
import io
import marshal
import pickle
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from mapreduce.bytecode import imports_in, names_in
from mapreduce.shipping.modules import is_users

_CACHED_FUNCTION = type(functools.cache(len))
_LOOKUPS_BY_TEXT = {"getattr", "vars", "__dict__"}


@dataclass
class Copied:
    """What went by value."""

    functions: list[FunctionType] = field(default_factory=list)
    classes: list[type] = field(default_factory=list)
    modules: list[ModuleType] = field(default_factory=list)
    imported_late: dict[str, ModuleType] = field(default_factory=dict)
    """Those of the modules that a function imports as it runs."""


def dumps(value: object, also_by_value: Collection[str]) -> tuple[bytes, Copied]:
    file = io.BytesIO()
    pickler = _CodePickler(file, also_by_value)
    pickler.dump(value)
    # A module goes with only the names that the code mentions: it may also hold a connection.
    while entries := pickler.unsent_entries():
        pickler.dump(entries)
    pickler.dump(pickler.copied)
    return file.getvalue(), pickler.copied


def loads(data: bytes) -> tuple[Any, Copied]:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    value = unpickler.load()
    while not isinstance(entries := unpickler.load(), Copied):
        for module, name, entry in entries:
            setattr(module, name, entry)
    return value, entries


class _CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, also_by_value: Collection[str]) -> None:
        super().__init__(file)
        self.copied = Copied()
        self._also_by_value = also_by_value
        self._mentioned: set[str] = set()
        self._sent: set[tuple[str, str]] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self._note_names(value)
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle drops the file's name.
        if isinstance(value, ModuleType) and is_users(value):
            self._note_module(value)
            return ModuleType, (value.__name__,)
        if isinstance(value, _CACHED_FUNCTION) and self._by_value(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, io.TextIOWrapper) and value not in (sys.stdout, sys.stderr):
            raise pickle.PicklingError(f"the open file {value.name!r} cannot be shared")
        if isinstance(value, (type, FunctionType)):
            return self._reduce_definition(value)
        return NotImplemented

    def _by_value(self, module: str) -> bool:
        return module in self._also_by_value or is_users(sys.modules.get(module))

    def _reduce_definition(self, value: type | FunctionType) -> Any:
        module = sys.modules.get(value.__module__) if self._by_value(value.__module__) else None
        with _registered(module):
            reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) == 2:
            return reduced
        if isinstance(value, FunctionType):
            self.copied.functions.append(value)
            return reduced
        self.copied.classes.append(value)
        # With its tracking id, loading the class in this process would overwrite the original.
        build, (*arguments, _tracking_id, extra), *rest = reduced
        return build, (*arguments, None, extra), *rest

    def _note_names(self, code: CodeType) -> None:
        self._mentioned.update(names_in(code))
        for name in imports_in(code):
            if is_users(sys.modules.get(name)):
                self.copied.imported_late[name] = sys.modules[name]
                self._note_module(sys.modules[name])

    def _note_module(self, module: ModuleType) -> None:
        if module not in self.copied.modules:
            self.copied.modules.append(module)

    def unsent_entries(self) -> list[tuple[ModuleType, str, object]]:
        any_name = not _LOOKUPS_BY_TEXT.isdisjoint(self._mentioned)
        entries = [
            (module, name, entry)
            for module in self.copied.modules
            for name, entry in vars(module).items()
            if (module.__name__, name) not in self._sent
            and (name in self._mentioned or (any_name and not name.startswith("__")))
        ]
        self._sent.update((module.__name__, name) for module, name, _ in entries)
        return entries


@contextmanager
def _registered(module: ModuleType | None) -> Iterator[None]:
    if module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
