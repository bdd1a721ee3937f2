"""MongoDB-style mapReduce for Python, on every core."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from docstore.client import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        # On first use, so that `docstore --help` and a worker's start need not wait for it all.
        api = import_module("docstore.client") if name[0] != "_" or name == "__all__" else None
        if api is None or name not in [*api.__all__, "__all__"]:
            raise AttributeError(f"module 'docstore' has no attribute {name!r}")
        return getattr(api, name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")
