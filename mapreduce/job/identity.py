"""A digest of what a job's functions do, which is the same in every process.

It covers their code and all that it names. It leaves out their lines and comments, and their files
and names unless the code reads those.
"""

import dis
import gc
import hashlib
import pickle
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import Field
from functools import cache
from importlib import import_module, metadata
from inspect import CO_NESTED, isroutine
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any, Final, NamedTuple

from bson import Code

from mapreduce.errors import refusal
from mapreduce.functions.compiled.building import Uncompilable
from mapreduce.functions.javascript.runtime import Runtime
from mapreduce.functions.shipping import copying
from mapreduce.native.bytecode import names_in

_OURS: Final = {"bson", "docstore", "mapreduce", "pymongo"}
_MAKING_SETS: Final = {dis.opmap[name] for name in ("BUILD_SET", "SET_ADD")}
_HASHING: Final = {"hash", "__hash__", "set", "frozenset", "keys"}  # `a.keys() & b` is a set.
_OF_A_DEFINITION: Final = {"__name__", "__qualname__", "__module__"}


class Identity(NamedTuple):
    functions: str
    scope: str
    may_hash: bool
    """Whether a result might depend on `hash()`, or on the order of a set."""
    classes: list[type]
    """The user's own, in an order that lasts for as long as the digests do."""


def identity_of(
    roles: Sequence[str], shipped: Sequence[object], scope: Mapping[str, object]
) -> Identity:
    """A copy is read, because its modules hold only the names that the functions use."""
    try:
        data, originals = copying.dumps((roles, [x for x in shipped if callable(x)], scope), ())
        (*functions, scope), copied = copying.loads(data)
        scripts = [each for each in shipped if isinstance(each, Runtime)]
        mentioned = {name for each in copied.functions for name in names_in(each.__code__)}
        of_functions, of_scope = _Digest(copied, mentioned), _Digest(copied, mentioned)
        digests = of_functions.of([functions, scripts, copied.imports.copies]), of_scope.of(scope)
    except Exception as error:
        raise refusal(
            f"an incremental job must be able to tell when its functions change, and cannot read "
            f"something that they use ({error}); create that object inside the function"
        ) from error
    return Identity(*digests, of_functions.may_hash or of_scope.may_hash, originals.classes)


class _Digest(pickle.Pickler):
    def __init__(self, copied: copying.Copied, mentioned: set[str]) -> None:
        self._hash = hashlib.sha256()
        super().__init__(self, protocol=4)
        self._copied, self._mentioned, self.may_hash = copied, mentioned, False
        self._own = {*map(id, [*copied.functions, *copied.classes, *copied.modules])}
        self._seen: dict[int, tuple[int, object]] = {}

    def write(self, data: Any) -> None:
        self._hash.update(data)

    def of(self, value: object) -> str:
        self.dump(value)
        return self._hash.hexdigest()

    def persistent_id(self, value: Any) -> object:
        """What to digest in place of a value, or None for the value itself."""
        if type(value) in (str, bytes):  # Or pickle would tell one string from two equal ones.
            return ascii(value)
        if type(value) in (set, frozenset):
            self.may_hash = True
            return "set", sorted(map(self._apart, value))
        if isinstance(value, Code):
            return _tokens(value), value.scope
        if isinstance(value, Runtime):
            texts = [(role, _tokens(f"({x.text}\n)"), _tokens(x.file)) for role, x in value.sources]
            return texts, dict(value.scope)
        if isinstance(value, CodeType):
            return self._code(value)
        if recipe := copying.reduce_decorated(value):
            return recipe[1:3]  # The arguments and the state, which hold what it wraps.
        if isinstance(value, MappingProxyType):
            return dict(value)
        if isinstance(value, Field):  # Its name and default are in the class's `__init__`.
            return [value.metadata]
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, staticmethod | classmethod):
            return type(value), value.__func__
        if name := copying.own_generator(value):
            return name
        if isinstance(value, FunctionType | type | ModuleType):
            return self._definition(value)
        return None

    def _apart(self, value: object) -> str:
        """A digest that does not depend on what came before the value."""
        return _Digest(self._copied, self._mentioned).of(value)

    def _code(self, code: CodeType) -> object:
        self.may_hash |= bool(_HASHING & {*code.co_names} or _MAKING_SETS & {*code.co_code[::2]})
        names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
        shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
        flags = code.co_flags & ~CO_NESTED
        return code.co_code, code.co_consts, code.co_exceptiontable, names, shape, flags

    def _definition(self, value: FunctionType | type | ModuleType) -> object:
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        if id(value) not in self._own and "<" not in getattr(value, "__qualname__", ""):
            return self._installed(value)
        if isinstance(value, ModuleType):
            return self._globals(vars(value))
        place = [getattr(value, name) for name in sorted(_OF_A_DEFINITION & self._mentioned)]
        if isinstance(value, FunctionType):
            cells = list(map(gc.get_referents, value.__closure__ or ()))  # A cell may be empty.
            defaults = value.__defaults__, value.__kwdefaults__
            used = self._globals(value.__globals__)
            return place, value.__code__, defaults, cells, vars(value), used
        members = {name: x for name, x in vars(value).items() if self._is_behaviour(name, x)}
        return place, value.__name__, type(value), value.__bases__, members

    def _globals(self, namespace: dict[str, Any]) -> object:
        names = sorted(namespace.keys() - {"__builtins__"})
        return [(x, namespace[x]) for x in names if x[:2] != "__" or x in self._mentioned]

    def _is_behaviour(self, name: str, member: object) -> bool:
        """Leave out what Python keeps on a class for itself, much of which cannot be pickled."""
        if isinstance(member, MemberDescriptorType | GetSetDescriptorType):
            return False
        is_pythons = name[0] == "_" and (name[-1] == "_" or name.startswith("_abc_"))
        is_read = name in self._mentioned or name == "__dataclass_fields__"
        return not is_pythons or is_read or isroutine(member)

    def _installed(self, value: Any) -> object:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        package = str(module).partition(".")[0]
        self.may_hash |= package not in sys.stdlib_module_names and package not in _OURS
        return module, getattr(value, "__qualname__", ""), _version_of(package)


@cache
def _version_of(package: str) -> str:
    if package in _OURS or package in sys.stdlib_module_names:
        return ""
    # The search of what is installed is slow, so it is left for packages that do not say.
    own = getattr(sys.modules.get(package), "__version__", None)
    return str(own or [*map(metadata.version, metadata.packages_distributions().get(package, ()))])


def _tokens(script: str) -> object:
    """JavaScript without its comments and spacing, if it can be parsed here."""
    with suppress(ModuleNotFoundError, Uncompilable):
        tree = import_module("mapreduce.functions.compiled.javascript.syntax").parsed(script)
        return [(x.kind, x.tokens, len(x.parts) or x.text, [*x.fields]) for x in tree.walk()]
    return str(script)
