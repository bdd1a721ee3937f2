"""Pickle a job with the user's code by value, so that it runs as that code stands now."""

import functools
import io
import marshal
import operator
import pickle
import pkgutil
import sys
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from enum import Enum
from importlib.util import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from mapreduce.functions.shipping.modules import Blank, Imports, function_in, is_users
from mapreduce.native.bytecode import imports_in, names_in

CACHED_FUNCTION = type(functools.cache(len))
# Code that mentions one of these names may reach a module, a global or an attribute by a string.
_MODULES_BY_TEXT = {"modules", "import_module"}
_GLOBALS_BY_TEXT = {"globals", "eval", "exec"}
_LOOKUPS_BY_TEXT = {"getattr", "vars", "__dict__"}


@dataclass
class Copied:
    """The definitions that were copied whole, where pickle would only have named them."""

    functions: list[FunctionType] = field(default_factory=list)
    classes: list[type] = field(default_factory=list)
    modules: list[ModuleType] = field(default_factory=list)
    """One for each namespace that the functions have as their globals, or name as a module."""
    imports: Imports = field(default_factory=Imports)
    looks_up_modules: bool = False
    """Whether some code may find a module by name, in `sys.modules`."""


def dumps(value: object, also_by_value: Collection[str]) -> tuple[bytes, Copied]:
    file = io.BytesIO()
    pickler = _CodePickler(file, also_by_value)
    pickler.dump(value)
    # A module is sent with only the names that the code mentions. Others may not pickle.
    while any(more := [pickler.unsent_entries(), pickler.unsent_subclasses()]):
        pickler.dump(more)
    pickler.dump((pickler.imported_late, pickler.copied, pickler.blanks))
    return file.getvalue(), pickler.copied


def loads(data: bytes) -> tuple[Any, Copied]:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    value = unpickler.load()
    while isinstance(more := unpickler.load(), list):
        entries, _subclasses_loaded = more
        for owner, name, entry in entries:
            _namespace(owner).setdefault(name, entry)
    imported_late, copied, modules = more
    for name, module in imported_late.items():
        copied.imports.add(name, module)
    # An inner function takes its builtins from the globals when it is made.
    for function in copied.functions:
        if function.__builtins__ is copied.imports.builtins:
            function.__globals__["__builtins__"] = copied.imports.builtins
    copied.modules = list(modules.values())
    return value, copied


class _CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, also_by_value: Collection[str]) -> None:
        super().__init__(file)
        self.copied = Copied()
        self.blanks: dict[int, Blank] = {}
        """An empty module for each namespace, by the namespace's id."""
        self.imported_late: dict[str, ModuleType] = {}
        """The user's modules that a function imports as it runs."""
        self._named_modules: list[ModuleType] = []
        self._also_by_value = also_by_value
        self._mentioned: set[str] = set()
        self._seen_entries: set[tuple[int, str]] = set()
        self._seen_subclasses: set[int] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self._mentioned.update(names_in(value))
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle drops the file's name.
        if isinstance(value, ModuleType) and is_users(value):
            self._note_module(value)
            return operator.itemgetter(0), ([self._blank(vars(value))],)
        if (rebuilt := reduce_decorated(value)) and (
            not callable(value) or self._by_value(value.__module__) or not _is_importable(value)
        ):
            return rebuilt
        if name := own_generator(value):
            return pkgutil.resolve_name, (name,)
        if isinstance(value, io.TextIOWrapper) and value not in (sys.stdout, sys.stderr):
            raise pickle.PicklingError(f"the open file {value.name!r} cannot be shared")
        if isinstance(value, (type, FunctionType)):
            return self._reduce_definition(value)
        return NotImplemented

    def _by_value(self, module: str) -> bool:
        return module in self._also_by_value or is_users(sys.modules.get(module))

    def _reduce_definition(self, value: type | FunctionType) -> Any:
        module = sys.modules.get(value.__module__) if self._by_value(value.__module__) else None
        with ExitStack() as undo:
            if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) == 2:
            return reduced
        if isinstance(value, FunctionType):
            self._note_function(value)
            _, (code, *_, cells), *rest = reduced
            imports = self.copied.imports if any(imports_in(code)) else None
            return function_in, (self._blank(value.__globals__), code, cells, imports), *rest
        self.copied.classes.append(value)
        if issubclass(value, Enum):
            reduced = _with_all_members(value, reduced)
        # Drop cloudpickle's id for the class, or loading it here would overwrite the original.
        build, (*arguments, _tracking_id, extra), *rest = reduced
        return build, (*arguments, None, extra), *rest

    def _note_function(self, function: FunctionType) -> None:
        self.copied.functions.append(function)
        for relative in imports_in(function.__code__):
            with suppress(ImportError):
                self._note_import(resolve_name(relative, function.__globals__.get("__package__")))

    def _note_import(self, name: str) -> None:
        while is_users(sys.modules.get(name)):  # `import a.b` gives the package.
            self.imported_late[name] = sys.modules[name]
            self._note_module(sys.modules[name])
            name = name.rpartition(".")[0]

    def _blank(self, namespace: dict[str, Any]) -> Blank:
        return self.blanks.setdefault(id(namespace), Blank(namespace))

    def _note_module(self, module: ModuleType) -> None:
        if module not in self._named_modules:
            self._named_modules.append(module)
            self._blank(vars(module))

    def unsent_subclasses(self) -> list[type]:
        bases = self.copied.classes if "__subclasses__" in self._mentioned else []
        found = [each for base in bases for each in _subclasses(base)]
        unsent = [each for each in found if id(each) not in self._seen_subclasses]
        self._seen_subclasses.update(map(id, unsent))
        return unsent

    def unsent_entries(self) -> list[tuple[ModuleType | FunctionType, str, object]]:
        if _MODULES_BY_TEXT & self._mentioned:
            homes = {each.__module__ for each in self.copied.functions}
            for name in self._mentioned | (homes if "modules" in self._mentioned else set()):
                self._note_import(name)
            self.copied.looks_up_modules = True
        by_text = not _LOOKUPS_BY_TEXT.isdisjoint(self._mentioned)
        owners: list[ModuleType | FunctionType] = [*self._named_modules]
        owners += (
            function
            for function in self.copied.functions
            if not _GLOBALS_BY_TEXT.isdisjoint(names_in(function.__code__))
        )
        entries = []
        for owner in owners:
            any_name = by_text or isinstance(owner, FunctionType)
            for name, entry in list(_namespace(owner).items()):
                is_named = name in self._mentioned
                if (id(owner), name) not in self._seen_entries and (is_named or any_name):
                    self._seen_entries.add((id(owner), name))
                    if is_named or (not name.startswith("__") and _pickles(entry)):
                        entries.append((owner, name, entry))
        return entries


def _namespace(owner: ModuleType | FunctionType) -> dict[str, Any]:
    return owner.__globals__ if isinstance(owner, FunctionType) else vars(owner)


def _subclasses(base: type) -> list[type]:
    return type.__subclasses__(base)  # A metaclass has a method of that name for its instances.


def _is_importable(value: Any) -> bool:
    """Whether its name leads to it. That of `functools.cache(stemmer.stem)` leads elsewhere."""
    with suppress(AttributeError, ImportError, ValueError):
        return pkgutil.resolve_name(f"{value.__module__}:{value.__qualname__}") is value
    return False


def _pickles(value: object) -> bool:
    try:
        _CodePickler(io.BytesIO(), ()).dump(value)
    except Exception:
        return False
    return True


def reduce_decorated(value: Any) -> tuple[object, ...] | None:
    """Apply one of functools' decorators anew, with none of its caches or locks."""
    if isinstance(value, CACHED_FUNCTION):
        return _cached, (value.__wrapped__, value.cache_parameters())
    if isinstance(value, functools.cached_property):
        return functools.cached_property, (value.func,), {"attrname": value.attrname}
    if isinstance(value, FunctionType) and {"registry", "dispatch"} <= vars(value).keys():
        registry = dict(vars(value)["registry"])
        return functools.singledispatch, (repr,), registry, None, None, _register_all
    return None


def own_generator(value: object) -> str | None:
    """The name of a module's global random generator, if `value` is one. Each process has one."""
    for module in "random", "numpy.random":
        shuffle = getattr(sys.modules.get(module), "shuffle", None)
        if shuffle and value is getattr(shuffle, "__self__", shuffle):
            return f"{module}:shuffle.__self__"
    return None


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _register_all(dispatcher: Any, registry: dict[type, Callable[..., object]]) -> None:
    for kind, function in registry.items():
        dispatcher.register(kind, function)


def _with_all_members(enum: type[Enum], reduced: tuple[Any, ...]) -> tuple[object, ...]:
    """Add an enum's aliases, and its members' own attributes, to cloudpickle's recipe for it."""
    build, (bases, name, qualname, _, *rest), (attributes, slots), *_, set_state = reduced
    members = enum.__members__
    values = {alias: member.value for alias, member in members.items()}
    others = {key: attributes[key] for key in attributes if key not in members}
    own = {
        alias: {key: entry for key, entry in vars(member).items() if not key.endswith("_")}
        for alias, member in members.items()
    }
    state = set_state, (others, slots), own
    return build, (bases, name, qualname, values, *rest), state, None, None, _set_enum_state


def _set_enum_state(enum: type[Enum], state: tuple[Any, ...]) -> None:
    set_state, class_state, own = state
    set_state(enum, class_state)
    for alias, attributes in own.items():
        vars(enum[alias]).update(attributes)
