"""The user's own modules, which may change between jobs, and a job's copies of them."""

import builtins
import importlib
import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import resolve_name
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from mapreduce.errors.tracebacks import OUR_PACKAGES, is_users_file

_IDENTITY = ("__name__", "__package__", "__path__", "__file__")


def is_users(module: ModuleType | None) -> bool:
    if not issubclass(type(module), ModuleType):  # cffi's libraries pass `isinstance`.
        return False
    contents = object.__getattribute__(module, "__dict__")  # Does not wake a lazy module.
    package = str(contents.get("__name__")).partition(".")[0]
    location = contents.get("__file__") or next(iter(contents.get("__path__") or ()), None)
    if package in OUR_PACKAGES or not isinstance(location, str):
        return package == "__main__"
    return is_users_file(location) and not _has_compiled_part(package, len(sys.modules))


@lru_cache(maxsize=256)
def _has_compiled_part(package: str, modules_loaded: int) -> bool:
    """Whether a package has an extension module, so cannot be copied or imported twice.

    `modules_loaded` is only for the cache, whose answer is stale once more has been imported.
    """
    files = (
        getattr(module, "__file__", None) or ""
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] == package
    )
    return any(file.endswith(tuple(EXTENSION_SUFFIXES)) for file in files)


def forget_users_modules() -> None:
    """Make a reused worker import the user's modules afresh."""
    stale = [name for name, module in list(sys.modules.items()) if is_users(module)]
    for name in stale:
        if name != "__main__":
            sys.modules.pop(name, None)
    importlib.invalidate_caches()


class Blank:
    """Pickles as an empty module, which takes the place of a namespace in the copy."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._identity = {name: namespace[name] for name in _IDENTITY if name in namespace}

    def __reduce__(self) -> tuple[object, ...]:
        return ModuleType, ("",), self._identity


class Imports:
    """Answers the import statements in a job's functions with its own copies of modules."""

    def __init__(self) -> None:
        self.copies: dict[str, ModuleType] = {}
        self.originals: list[ModuleType] = []
        """The user's modules that were not loaded when the job began, and so were not copied."""
        self.builtins = vars(builtins) | {"__import__": self._import}

    def __reduce__(self) -> tuple[object, ...]:
        return Imports, ()

    def add(self, name: str, copy: ModuleType) -> None:
        self.copies[name] = copy
        vars(copy)["__getattr__"] = partial(_from_the_original, name)

    def install(self) -> None:
        """Put the copies in `sys.modules`. This is for a worker, which drops them after the job."""
        for name, copy in self.copies.items():
            del vars(copy)["__getattr__"]  # The fallback would now find the copy itself.
            sys.modules[name] = copy

    def _import(
        self,
        name: str,
        globals: dict[str, Any] | None = None,
        locals: object = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        package = (globals or {}).get("__package__")
        whole = resolve_name("." * level + name, package) if level else name
        # C code, such as pickle's, passes a list, and then looks in sys.modules by itself.
        copy = None if isinstance(fromlist, list) else self.copies.get(whole)
        if copy is not None and all(each in vars(copy) for each in fromlist or ()):
            return copy if fromlist else self.copies[whole.partition(".")[0]]
        imported = builtins.__import__(name, globals, None, fromlist or (), level)
        for each in whole, *(f"{whole}.{inner}" for inner in fromlist or ()):
            module = sys.modules.get(each)
            if each not in self.copies and module not in self.originals and is_users(module):
                self.originals.append(sys.modules[each])
        return copy or imported


def _from_the_original(module: str, name: str) -> Any:
    """Fetch from the real module a name that no code mentions, and so was not copied."""
    try:
        return getattr(importlib.import_module(module), name)
    except ModuleNotFoundError:  # On another machine, the copy is all there is.
        raise AttributeError(f"module {module!r} has no attribute {name!r}") from None


def function_in(
    module: ModuleType, code: CodeType, cells: tuple[CellType, ...] | None, imports: Imports | None
) -> FunctionType:
    """A function takes its builtins, and so its `__import__`, from its globals as it is made."""
    vars(module)["__builtins__"] = imports.builtins if imports else vars(builtins)
    return FunctionType(code, vars(module), closure=cells)
