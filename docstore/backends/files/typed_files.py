"""Parquet and Avro, which carry their own types, through the `formats` extra."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Self

from docstore.backends.files.compressions import compression_of
from docstore.backends.files.contents import File
from docstore.backends.files.damage import blaming
from docstore.backends.files.stretches import StretchPartition, stretches
from docstore.backends.foreign_values import as_read
from docstore.language.values import Doc
from docstore.syntax.cells import nesting
from mapreduce.data.partitions import Batch
from mapreduce.errors import BadInput, Origin, brief, library
from mapreduce.native import Document, plain
from mapreduce.native.fields import Fields
from mapreduce.native.scalars import datetime_at
from mapreduce.shuffle.tally import reject

DOTTED = {b"docstore.columns": b"dotted"}
"""Marks a Parquet file in which a column's dotted name is a path."""
_BATCH_ROWS = 1000
_SYNC_BYTES = 16


def _converted(
    rows: Sequence[Any],
    convert: Callable[[Sequence[Any]], list[Document]],
    place: Callable[[int], str],
    whole: Callable[[int], Doc],
) -> Batch:
    """A row with a value that BSON cannot hold is a bad record."""
    try:
        by_index = dict(enumerate(convert(rows)))
    except (BadInput, ValueError):
        by_index = {}
        for index in range(len(rows)):
            try:
                [by_index[index]] = convert(rows[index : index + 1])
            except (BadInput, ValueError) as error:
                cause = f"{error.place}: {error.cause}" if isinstance(error, BadInput) else error
                reject(partial(BadInput, place(index), str(cause)))

    def origin(at: int) -> Origin:
        index = list(by_index)[at]
        try:
            return Origin(plain(whole(index)), place(index))
        except (BadInput, ValueError):  # The bad value is in a field that the job does not read.
            return Origin(plain(by_index[index]), place(index))

    return Batch(list(by_index.values()), origin)


@dataclass(frozen=True)
class RowGroup:
    file: File
    number: int
    first_row: int
    size: int
    is_dotted: bool

    def portable(self) -> Self:
        return replace(self, file=self.file.portable())

    def batches(self, fields: Fields) -> Iterator[Batch]:
        for number, rows in enumerate(self._rows(fields)):
            place = partial(self._place, number)
            yield _converted(rows, self._documents, place, partial(self._whole, number))

    def _rows(self, fields: Fields) -> Iterator[Any]:
        parquet = library("pyarrow.parquet", "formats")
        with blaming(self.file), self.file.snapshot.open() as stream:
            # Reading ahead would call the stream from Arrow's own threads.
            # Spark's timestamps, read as nanoseconds, would wrap round after the year 2262.
            table = parquet.ParquetFile(
                stream,
                buffer_size=1 << 20,
                pre_buffer=False,
                coerce_int96_timestamp_unit="ms",
                page_checksum_verification=True,
            )
            names = table.schema_arrow.names
            tops = [name.partition(".")[0] for name in names] if self.is_dotted else names
            wanted = (name for name, top in zip(names, tops, strict=True) if top in (fields or ()))
            columns = None if fields is None else list(wanted)
            batches = table.iter_batches(_BATCH_ROWS, [self.number], columns, use_threads=False)
            ranges, start = _pandas_ranges(table), self.first_row - 1
            for rows in batches:
                for name, keys in ranges.items():
                    rows = rows.append_column(name, list(keys[start : start + len(rows)]))
                start += len(rows)
                yield rows

    def _place(self, batch: int, index: int) -> str:
        return f"{self.file.name}, row {self.first_row + batch * _BATCH_ROWS + index}"

    def _whole(self, batch: int, index: int) -> Doc:
        return self._documents(next(islice(self._rows(None), batch, None)).slice(index, 1))[0]

    def _documents(self, rows: Any) -> list[Document]:
        from docstore.backends.arrow import documents_of_batch  # It needs pyarrow.

        documents = documents_of_batch(rows)
        return list(map(nesting(rows.schema.names), documents)) if self.is_dotted else documents


def _pandas_ranges(table: Any) -> dict[str, range]:
    """pandas writes no column for an index of evenly spaced keys, but only a note of its range."""
    schema = table.schema_arrow
    ranges = {
        str(each["name"]): range(each["start"], each["stop"], each["step"])
        for each in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(each, dict) and each["name"] not in (None, *schema.names)
    }
    # A tool that filters the rows may keep the note, which is then out of date.
    return {name: keys for name, keys in ranges.items() if len(keys) == table.metadata.num_rows}


def parquet_partitions(file: File) -> Iterator[RowGroup]:
    if compression_of(file.name):
        raise BadInput(file.name, "Parquet is read by seeking about in it; unpack it first")
    file.refuse_other_kinds("parquet")
    parquet = library("pyarrow.parquet", "formats")
    with blaming(file), file.snapshot.open() as stream:
        described = parquet.read_metadata(stream)
    row, is_dotted = 1, DOTTED.items() <= (described.metadata or {}).items()
    for number in range(described.num_row_groups):
        group = described.row_group(number)
        yield RowGroup(file, number, row, group.total_byte_size, is_dotted)
        row += group.num_rows


@dataclass(frozen=True)
class AvroStretch(StretchPartition):
    header: bytes

    def batches(self, fields: Fields) -> Iterator[Batch]:
        avro = library("fastavro", "formats")
        for name in "long-timestamp-nanos", "long-local-timestamp-nanos":  # Avro 1.12 added these.
            avro.read.LOGICAL_READERS.setdefault(
                name, lambda nanos, *_: datetime_at(nanos // 10**6)
            )
        place = f"{self.stretch.place(0)} or after"
        with blaming(self.stretch.file):
            records = avro.reader(io.BytesIO(self.header + self.stretch.read()))
            while rows := list(islice(records, _BATCH_ROWS)):
                convert, whole = partial(_avro_documents, fields), partial(_avro_record, rows)
                yield _converted(rows, convert, lambda index: place, whole)


def _avro_documents(fields: Fields, rows: Sequence[Any]) -> list[Document]:
    if strays := [row for row in rows if not isinstance(row, dict)]:
        raise ValueError(f"{brief(strays[0])} is not a document; write records")
    if fields is not None:
        rows = [{name: row[name] for name in row if name in fields} for row in rows]
    return list(map(as_read, rows))


def _avro_record(rows: list[Doc], index: int) -> Doc:
    return _avro_documents(None, rows[index : index + 1])[0]


def avro_partitions(file: File) -> Iterator[AvroStretch]:
    file.refuse_other_kinds("avro")
    avro = library("fastavro", "formats")
    with blaming(file), file.open() as stream:
        if avro.reader(stream).codec == "snappy":
            library("cramjam", "formats")
        size = stream.tell()
        stream.seek(0)
        header = stream.read(size)
    for stretch, _ in stretches(file, partial(_after_last_block, header[-_SYNC_BYTES:]), size):
        yield AvroStretch(stretch, header)


def _after_last_block(marker: bytes, data: bytes) -> int:
    """The header and each block end with the same marker."""
    found = data.rfind(marker)
    return 0 if found < 0 else found + len(marker)
