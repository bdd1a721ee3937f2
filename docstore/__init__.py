"""MongoDB-style mapReduce and aggregation for Python, on every core.

The example in each method's help starts from these orders and these two functions.

>>> import docstore
>>> from docstore import emit
>>> db = docstore.connect()
>>> _ = db.orders.insert_many([
...     {"_id": 1, "status": "A", "items": [{"sku": "pears", "qty": 5}, {"sku": "tea", "qty": 1}]},
...     {"_id": 2, "status": "A", "items": [{"sku": "pears", "qty": 2}]},
...     {"_id": 3, "status": "B", "items": [{"sku": "tea", "qty": 9}]},
... ])
>>> def by_sku(this):
...     for item in this.items:
...         emit(item.sku, item.qty)
>>> def add_up(key, values):
...     return sum(values)
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from docstore.client import *  # noqa: F403
    from mapreduce import __version__ as __version__
else:

    def __getattr__(name: str) -> object:
        # The client loads on first use, so that `docstore --help` and workers start quickly.
        if name == "__version__":
            return import_module("mapreduce").__version__
        if name == "__all__" or (not name.startswith("_") and name in __getattr__("__all__")):
            return getattr(import_module("docstore.client"), name)
        raise AttributeError(f"module 'docstore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
