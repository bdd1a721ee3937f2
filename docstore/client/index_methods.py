"""PyMongo's methods that manage indexes."""

from collections.abc import Sequence
from typing import Any

from pymongo import IndexModel

from docstore.client.cursors import CommandCursor
from docstore.execution.arguments import SortSpec, refuse_others, sort_specification, specification
from docstore.language.values import Doc
from docstore.store.index_definitions import checked_definition, create_index, drop_index
from docstore.store.indexes import ID_INDEX
from docstore.store.stored_collection import Stored
from docstore.store.writer import writer_for
from mapreduce.native import plain


class IndexMethods:
    as_target: Stored

    def create_index(
        self, keys: SortSpec, session: None = None, comment: Any = None, **options: Any
    ) -> str:
        return self.create_indexes([IndexModel(keys, **options)], session=session)[0]  # type: ignore[arg-type]

    def create_indexes(self, indexes: Sequence[IndexModel], **options: Any) -> list[str]:
        """All of them, or none."""
        refuse_others("create_indexes", options)
        if not isinstance(indexes, list | tuple) or not all(
            isinstance(x, IndexModel) for x in indexes
        ):
            raise TypeError("indexes must be a list of pymongo.IndexModel")
        specs = [checked_definition(specification("index", each.document)) for each in indexes]
        with self.as_target.changing() as writer:
            for spec in specs:
                create_index(writer.table, spec)
        return [spec["name"] for spec in specs]

    def drop_index(self, index_or_name: SortSpec, **options: Any) -> None:
        refuse_others("drop_index", options)
        name = (
            index_or_name if isinstance(index_or_name, str) else sort_specification(index_or_name)
        )
        with self.as_target.writing() as level:
            if self.as_target.exists():
                with writer_for(level, self.as_target.name) as writer:
                    drop_index(writer.table, name)

    def drop_indexes(self, **options: Any) -> None:
        self.drop_index("*", **options)

    def list_indexes(self, **options: Any) -> CommandCursor:
        refuse_others("list_indexes", options)
        with self.as_target.table() as table:
            indexes = (ID_INDEX, *table.indexes) if table else ()
        return CommandCursor(plain(each.spec) for each in indexes)

    def index_information(self, **options: Any) -> dict[str, Doc]:
        specs = self.list_indexes(**options)
        return {spec.pop("name"): spec | {"key": list(spec["key"].items())} for spec in specs}
