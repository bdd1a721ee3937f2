"""A collection in an embedded database."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from pymongo.errors import BulkWriteError
from pymongo.results import InsertManyResult, InsertOneResult

from docstore.arguments import refuse_others
from docstore.backends.embedded.inserts import insert, insert_all
from docstore.backends.embedded.stored import Stored
from docstore.backends.embedded.table import changing
from docstore.backends.seams import Selection
from docstore.readable import ReadableCollection

if TYPE_CHECKING:
    from docstore.database import Database


class Collection(ReadableCollection):
    database: "Database"
    as_target: Stored

    def __init__(self, database: "Database", stored: Stored) -> None:
        super().__init__(stored)
        self.database, self.as_target = database, stored

    @property
    def full_name(self) -> str:
        return f"{self.database.name}.{self.name}"

    def insert_one(self, document: Mapping[str, Any], **options: Any) -> InsertOneResult:
        refuse_others("insert_one", options)
        with changing(self.as_target.store, self.name) as table:
            return InsertOneResult(insert(table, document), acknowledged=True)

    def insert_many(
        self, documents: Iterable[Mapping[str, Any]], ordered: bool = True, **options: Any
    ) -> InsertManyResult:
        """Stream documents in, as one transaction."""
        refuse_others("insert_many", options, ["ordered"])
        if isinstance(documents, Mapping) or (
            isinstance(documents, list | tuple) and not documents
        ):
            raise TypeError("documents must be a non-empty list, or another iterable of dicts")
        with changing(self.as_target.store, self.name) as table:
            outcome = insert_all(table, documents, ordered)
        if isinstance(outcome, BulkWriteError):
            raise outcome
        return InsertManyResult(outcome, acknowledged=True)

    def drop(self, **options: Any) -> None:
        refuse_others("drop", options)
        self.as_target.drop()

    def _count(self, selection: Selection) -> int:
        return self.as_target.count() if selection == Selection() else super()._count(selection)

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
