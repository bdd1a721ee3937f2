"""A digest of what a job's functions do, which is the same in every process.

It covers their code and all that it names, and leaves out where they stand: their files, lines,
names and comments.
"""

import dis
import gc
import hashlib
import pickle
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from inspect import CO_NESTED, isroutine
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any, Final, NamedTuple

from bson import Code

from mapreduce.errors import refusal
from mapreduce.functions.compiled.building import Uncompilable
from mapreduce.functions.javascript.runtime import Runtime
from mapreduce.functions.shipping import copying

_OURS: Final = {"bson", "docstore", "mapreduce", "pymongo"}
_MAKING_SETS: Final = {dis.opmap[name] for name in ("BUILD_SET", "SET_ADD")}
_HASHING: Final = {"hash", "__hash__", "set", "frozenset", "keys"}  # `a.keys() & b` is a set.
_OF_A_PLACE: Final = {"__module__", "__doc__", "__firstlineno__", "__dict__", "__weakref__"}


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
        of_functions, of_scope = _Digest(copied, scope), _Digest(copied, {})
        digests = of_functions.of([functions, scripts, copied.imports.copies]), of_scope.of(scope)
    except Exception as error:
        raise refusal(
            f"an incremental job must be able to tell when its functions change, and cannot read "
            f"something that they use ({error}); create that object inside the function"
        ) from error
    return Identity(*digests, of_functions.may_hash or of_scope.may_hash, originals.classes)


class _Digest(pickle.Pickler):
    def __init__(self, copied: copying.Copied, scope: Mapping[str, object]) -> None:
        self._hash = hashlib.sha256()
        super().__init__(self, protocol=4)
        self._copied, self._scope, self.may_hash = copied, scope, False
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
            return "set", sorted(_Digest(self._copied, self._scope).of(each) for each in value)
        if isinstance(value, Code):
            return _tokens(value), value.scope
        if isinstance(value, Runtime):
            texts = [(role, _tokens(f"({x.text}\n)"), _tokens(x.file)) for role, x in value.sources]
            return texts, {x: value.scope[x] for x in value.scope if x not in self._scope}
        if isinstance(value, CodeType):
            return self._code(value)
        if isinstance(value, copying.CACHED_FUNCTION):
            return "cached", value.__wrapped__
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, staticmethod | classmethod):
            return type(value), value.__func__
        if name := copying.own_generator(value):
            return name
        return (
            self._definition(value) if isinstance(value, FunctionType | type | ModuleType) else None
        )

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
        if isinstance(value, FunctionType):
            cells = list(map(gc.get_referents, value.__closure__ or ()))  # A cell may be empty.
            defaults = value.__defaults__, value.__kwdefaults__
            return value.__code__, defaults, cells, vars(value), self._named(value.__globals__)
        if isinstance(value, ModuleType):
            return self._named(vars(value))
        members = {name: each for name, each in vars(value).items() if _is_behaviour(name, each)}
        return value.__name__, value.__bases__, members

    def _named(self, namespace: dict[str, Any]) -> object:
        """A global that the scope hides is never read."""
        names = (name for name in namespace if name[:2] != "__" and name not in self._scope)
        return [(name, namespace[name]) for name in sorted(names)]

    def _installed(self, value: Any) -> object:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        package = str(module).partition(".")[0]
        self.may_hash |= package not in sys.stdlib_module_names and package not in _OURS
        version = getattr(sys.modules.get(package), "__version__", None)
        return module, getattr(value, "__qualname__", ""), str(version)


def _is_behaviour(name: str, member: object) -> bool:
    """Leave out what Python itself keeps on a class, much of which cannot be pickled."""
    is_pythons = name[0] == "_" and (name[-1] == "_" or name.startswith("_abc_"))
    is_a_slot = isinstance(member, MemberDescriptorType | GetSetDescriptorType)
    return name not in _OF_A_PLACE and not is_a_slot and (not is_pythons or isroutine(member))


def _tokens(script: str) -> object:
    """JavaScript without its comments and spacing, if it can be parsed here."""
    with suppress(ModuleNotFoundError, Uncompilable):
        tree = import_module("mapreduce.functions.compiled.javascript.syntax").parsed(script)
        return [(x.kind, x.tokens, len(x.parts) or x.text, [*x.fields]) for x in tree.walk()]
    return str(script)
