"""A collection in an embedded database."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn

from bson import Int64, ObjectId

from docstore.backends.seams import Selection
from docstore.client.index_methods import IndexMethods
from docstore.client.readable import ReadableCollection
from docstore.client.write_methods import WriteMethods
from docstore.execution.arguments import collection_name, refuse_others
from docstore.language.values import INT64
from docstore.store.stored_collection import Stored
from mapreduce.native import key_bytes, plain, read_bson

if TYPE_CHECKING:
    from docstore.client.database import Database


_KEYS = frozenset({str, int, Int64, float, ObjectId, datetime})


class Collection(ReadableCollection, WriteMethods, IndexMethods):
    database: "Database"
    as_target: Stored

    def __init__(self, database: "Database", stored: Stored) -> None:
        super().__init__(stored)
        self.database, self.as_target = database, stored

    @property
    def full_name(self) -> str:
        return f"{self.database.name}.{self.name}"

    def find_one(self, filter: Any = None, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        if type(filter) is dict and len(filter) == 1 and not args and not kwargs:
            [(name, value)] = filter.items()
            # The commonest read of all goes straight to its index.
            if type(value) in _KEYS and (type(value) is not int or value in INT64):
                body = self.as_target.first_with(name, key_bytes(value))
                if body is not None:
                    return plain(read_bson(body)[0]) if body else None
        return super().find_one(filter, *args, **kwargs)

    def estimated_document_count(self, **options: Any) -> int:
        """It is exact."""
        refuse_others("estimated_document_count", options)
        return self.as_target.count()

    def rename(
        self, new_name: str, *, dropTarget: bool = False, **options: Any
    ) -> dict[str, float]:
        refuse_others("rename", options, ["dropTarget"])
        self.as_target.rename(collection_name(new_name), dropTarget)
        return {"ok": 1.0}

    def drop(self, **options: Any) -> None:
        refuse_others("drop", options)
        self.as_target.drop()

    def _count(self, selection: Selection) -> int:
        return self.as_target.count() if selection == Selection() else super()._count(selection)

    def _plan(self, selection: Selection) -> dict[str, Any]:
        if (index := self.as_target.index_for(selection)) is None:
            return super()._plan(selection)
        search = {
            "stage": "IXSCAN",
            "indexName": index.name,
            "keyPattern": plain(index.spec["key"]),
        }
        return {"stage": "FETCH", "inputStage": search}

    def __getitem__(self, name: str) -> "Collection":
        return self.database[f"{self.name}.{name}"]

    def __getattr__(self, name: str) -> "Collection":
        if name.startswith("_"):
            raise AttributeError(f"for a collection named so, write db[{name!r}]")
        return self[name]

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        method = self.name.rpartition(".")[2]
        raise TypeError(f"the embedded store has no method {method}(); check its spelling")

    __iter__ = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Collection) and self.as_target == other.as_target

    def __hash__(self) -> int:
        return hash(self.as_target)

    def __repr__(self) -> str:
        return f"Collection({self.database!r}, {self.name!r})"
