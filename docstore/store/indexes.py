"""What an index is: its definition, and the keys under which it files a document."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Final, Self

from pymongo.errors import DuplicateKeyError, OperationFailure, WriteError

from docstore.language.clauses import Clause, parse_filter
from docstore.language.filters import Filter, compile_clause
from docstore.language.paths import NO_ELEMENT, Path, combinations, descend, fields_of, split
from docstore.language.sorts import ascending_key
from docstore.language.values import MISSING, Array, Doc
from mapreduce.data.encoding import encode
from mapreduce.errors import brief, codes
from mapreduce.native import plain, read_bson
from mapreduce.native.fields import Fields, union

HASHED: Final = "hashed"
"""Hashing spreads keys over shards, so in one file such a field is indexed like any other."""
GEOSPATIAL: Final = ("2d", "2dsphere")
"""A mapper makes these for any field that holds a place. They serve equality, and no search."""


@dataclass(frozen=True)
class Index:
    number: int
    spec: Doc
    """The index's definition, as `list_indexes` gives it."""
    arrays: frozenset[str] = frozenset()
    """The fields on which some document has had an array."""

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @cached_property
    def paths(self) -> dict[str, Path]:
        return {name: split(name) for name in self.spec["key"]}

    @cached_property
    def only_field(self) -> str | None:
        """The field's name, if the keys say just which documents equal a value that is not null."""
        (name, path), *others = self.paths.items()
        is_plain = "partialFilterExpression" not in self.spec and not any(map(str.isdigit, path))
        return name if is_plain and not others else None

    @cached_property
    def condition(self) -> Clause:
        """What a document must meet to be in the index."""
        return parse_filter(self.spec.get("partialFilterExpression", {}))

    @cached_property
    def partial(self) -> Filter:
        return compile_clause(self.condition)

    @cached_property
    def fields(self) -> Fields:
        return union(self.partial.fields, *map(fields_of, self.paths.values()))

    def entries(self, document: Doc) -> dict[bytes, Array]:
        """Each key, with the values that it spells. Every field ascends, whatever its direction."""
        if not self.partial.matches(document):
            return {}
        reached = [descend(document, path) for path in self.paths.values()]
        if HASHED in self.spec["key"].values() and any(type(each[0]) is list for each in reached):
            cause = f"index {self.name} is hashed, and cannot hold an array; index with 1 instead"
            raise write_error(cause, codes.HASHED_ARRAY)
        try:
            rows = list(combinations(reached))
        except OperationFailure:
            cause = f"index {self.name}: cannot index two parallel arrays; index one of them"
            raise write_error(cause, codes.CANNOT_INDEX_PARALLEL_ARRAYS) from None
        if self.spec.get("sparse"):
            rows = [row for row in rows if any(value is not MISSING for value in row)]
        return {b"".join(map(ascending_key, row)): row for row in rows}

    def having_seen(self, document: Doc) -> Self:
        paths = self.paths
        arrays = {name for name in paths if type(descend(document, paths[name])[0]) is list}
        return self if arrays <= self.arrays else replace(self, arrays=self.arrays | arrays)

    def duplicate(self, collection: str, row: Array) -> WriteError:
        shown = [None if value in (MISSING, NO_ELEMENT) else value for value in row]
        values = plain(dict(zip(self.paths, shown, strict=True)))
        key = ", ".join(f"{name}: {brief(value)}" for name, value in values.items())
        message = f"E11000 duplicate key error collection: {collection} index: {self.name}"
        details = {"keyPattern": plain(self.spec["key"]), "keyValue": values}
        return write_error(f"{message} dup key: {{ {key} }}", codes.DUPLICATE_KEY, **details)


ID_INDEX: Final = Index(0, {"v": 2, "key": {"_id": 1}, "name": "_id_"})


def write_error(message: str, code: int, **details: object) -> WriteError:
    kind = DuplicateKeyError if code == codes.DUPLICATE_KEY else WriteError
    return kind(message, code, {"code": code, "errmsg": message, **details})


def encoded(indexes: list[Index]) -> bytes:
    return b"".join(
        encode({"number": each.number, "spec": plain(each.spec), "arrays": sorted(each.arrays)})
        for each in indexes
    )


@lru_cache(maxsize=256)
def decoded(data: bytes) -> tuple[Index, ...]:
    return tuple(Index(each.number, each.spec, frozenset(each.arrays)) for each in read_bson(data))
