"""Parquet and Avro, which carry their own types, through the `formats` extra."""

import importlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import time
from functools import partial
from itertools import islice
from types import ModuleType
from typing import Any, Self
from uuid import UUID

from bson import Binary

from docstore.backends.files.contents import File
from docstore.backends.files.stretches import StretchPartition, stretches
from docstore.language.values import Doc
from mapreduce.data.partitions import Batch
from mapreduce.errors import BadInput, Origin, refusal
from mapreduce.native import Document, plain
from mapreduce.native.fields import Fields
from mapreduce.native.scalars import as_bson_scalar

_BATCH_ROWS = 1000
_SYNC_BYTES = 16


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise refusal(
            f"this format needs {name}; install the formats extra: pip install '.[formats]'"
        ) from None


@contextmanager
def _blaming(file: File) -> Iterator[None]:
    """Report any error as the file's fault: the libraries raise many kinds at a damaged one."""
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except Exception as error:
        raise BadInput(file.name, f"it cannot be read: {error}") from None


def _as_read(value: object) -> Any:
    if isinstance(value, dict):
        return Document({name: _as_read(item) for name, item in value.items()})
    if isinstance(value, list | tuple):
        return [_as_read(item) for item in value]
    if isinstance(value, UUID):
        return Binary.from_uuid(value)
    return value.isoformat() if isinstance(value, time) else as_bson_scalar(value)


@dataclass(frozen=True)
class RowGroup:
    file: File
    number: int
    first_row: int
    size: int

    def portable(self) -> Self:
        return replace(self, file=self.file.portable())

    def batches(self, fields: Fields) -> Iterator[Batch]:
        for number, rows in enumerate(self._rows(fields)):
            yield Batch(rows, partial(self._origin, number))

    def _rows(self, fields: Fields) -> Iterator[list[Document]]:
        parquet = _library("pyarrow.parquet")
        with _blaming(self.file), self.file.snapshot.open() as stream:
            # Reading ahead would call the stream from Arrow's own threads.
            # Spark's timestamps, read as nanoseconds, would wrap round after the year 2262.
            table = parquet.ParquetFile(
                stream, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="ms"
            )
            names = table.schema_arrow.names
            columns = None if fields is None else [name for name in names if name in fields]
            for batch in table.iter_batches(_BATCH_ROWS, [self.number], columns, use_threads=False):
                yield _as_read(batch.to_pylist(maps_as_pydicts="strict"))

    def _origin(self, batch: int, index: int) -> Origin:
        document = next(islice(self._rows(None), batch, None))[index]
        row = self.first_row + batch * _BATCH_ROWS + index
        return Origin(plain(document), f"{self.file.name}, row {row}")


def parquet_partitions(file: File) -> Iterator[RowGroup]:
    parquet = _library("pyarrow.parquet")
    with _blaming(file), file.snapshot.open() as stream:
        described = parquet.read_metadata(stream)
    row = 1
    for number in range(described.num_row_groups):
        group = described.row_group(number)
        yield RowGroup(file, number, row, group.total_byte_size)
        row += group.num_rows


@dataclass(frozen=True)
class AvroStretch(StretchPartition):
    header: bytes

    def batches(self, fields: Fields) -> Iterator[Batch]:
        avro = _library("fastavro")
        with _blaming(self.stretch.file):
            records = avro.reader(io.BytesIO(self.header + self.stretch.read()))
            while rows := list(islice(records, _BATCH_ROWS)):
                wanted = rows
                if fields is not None:
                    wanted = [{name: row[name] for name in row if name in fields} for row in rows]
                yield Batch(_as_read(wanted), partial(self._origin, rows))

    def _origin(self, rows: list[Doc], index: int) -> Origin:
        return Origin(plain(_as_read(rows[index])), f"{self.stretch.place(0)} or after")


def avro_partitions(file: File) -> Iterator[AvroStretch]:
    avro = _library("fastavro")
    with _blaming(file), file.open() as stream:
        avro.reader(stream)
        size = stream.tell()
        stream.seek(0)
        header = stream.read(size)
    for stretch, _ in stretches(file, partial(_after_last_block, header[-_SYNC_BYTES:]), size):
        yield AvroStretch(stretch, header)


def _after_last_block(marker: bytes, data: bytes) -> int:
    """The header and each block end with the same marker."""
    found = data.rfind(marker)
    return 0 if found < 0 else found + len(marker)
