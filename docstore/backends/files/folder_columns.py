"""The columns that `key=value` folders hold, as Spark, Hive and pyarrow write them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from urllib.parse import unquote

from docstore.language.values import Doc
from mapreduce.data.partitions import Batch, Wrapper
from mapreduce.errors import Origin
from mapreduce.native.fields import Fields
from mapreduce.native.scalars import as_bson_scalar

Folders = tuple[str, ...]

_NULL = "__HIVE_DEFAULT_PARTITION__"
# A number with a leading zero, or with more digits than its type holds, is a code and stays text.
_TYPES: dict[str, Callable[[str], object]] = {
    r"-?(0|[1-9]\d{0,17})": int,
    r"-?(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d+)?)?": float,
    r"true|false": lambda text: text == "true",
    r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?": datetime.fromisoformat,
}


def has_columns(folders: Folders) -> bool:
    return any(_pairs(folders))


def columns_of(paths: Iterable[Folders]) -> dict[Folders, Doc]:
    """The columns of the files in each folder. A key has one type throughout them all."""
    rows = {each: dict(_pairs(each)) for each in paths}
    texts = defaultdict(set)
    for row in rows.values():
        for key, text in row.items():
            texts[key].add(text)
    values = {key: _typed(found - {_NULL}) for key, found in texts.items()}
    return {
        each: {key: values[key].get(text) for key, text in row.items()}
        for each, row in rows.items()
    }


def _pairs(folders: Folders) -> Iterator[tuple[str, str]]:
    for key, equals, text in (each.partition("=") for each in folders):
        if key and equals:
            yield unquote(key), unquote(text)


def _typed(texts: set[str]) -> Doc:
    for pattern, convert in _TYPES.items():
        if all(re.fullmatch(pattern, text, re.ASCII) for text in texts):
            with suppress(ValueError):  # 2024-13-01 is no date.
                return {text: as_bson_scalar(convert(text)) for text in texts}
    return {text: text for text in texts}


@dataclass(frozen=True)
class WithColumns(Wrapper):
    """A document's own field wins over a folder's, since it has the type that its writer meant."""

    columns: Doc

    def batches(self, fields: Fields) -> Iterator[Batch]:
        for batch in self.partition.batches(fields):
            for document in batch.documents:
                self._add_to(document)
            yield Batch(batch.documents, partial(self._origin, batch))

    def _add_to(self, document: Doc) -> None:
        for key, value in self.columns.items():
            document.setdefault(key, value)

    def _origin(self, batch: Batch, index: int) -> Origin:
        origin = batch.origin(index)
        self._add_to(origin.document)
        return origin
