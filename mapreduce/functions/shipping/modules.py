"""Tell the user's own modules, which may change between jobs, from installed ones."""

import importlib
import sys
import sysconfig
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType

_OURS = ("mapreduce", "docstore")
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def is_users(module: ModuleType | None) -> bool:
    if not isinstance(module, ModuleType):
        return False
    contents = object.__getattribute__(module, "__dict__")  # Does not wake a lazy module.
    package = str(contents.get("__name__")).partition(".")[0]
    location = contents.get("__file__") or next(iter(contents.get("__path__") or ()), None)
    if package in _OURS or not isinstance(location, str):
        return package == "__main__"
    return is_users_file(location) and not _has_compiled_part(package, len(sys.modules))


@lru_cache(maxsize=8192)
def is_users_file(location: str) -> bool:
    path = Path(location)
    installed = {"site-packages", "dist-packages"}.intersection(path.parts)
    return not installed and not path.is_relative_to(_STANDARD_LIBRARY)


@lru_cache(maxsize=256)
def _has_compiled_part(package: str, modules_loaded: int) -> bool:
    """Such a package can be neither copied nor imported twice."""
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
