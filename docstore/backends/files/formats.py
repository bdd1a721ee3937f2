"""The file formats. A new one is a function from files to partitions, and a row here."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from docstore.backends.files.bson_files import bson_partitions
from docstore.backends.files.contents import File
from docstore.backends.files.csv.rows import csv_partitions
from docstore.backends.files.dump_archives import archive_partitions
from docstore.backends.files.json_files import json_partitions
from docstore.backends.files.matched_lines import pattern_partitions
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.files.text_files import text_partitions
from docstore.backends.files.typed_files import avro_partitions, parquet_partitions
from docstore.backends.files.workbooks import workbook_partitions
from mapreduce.data.partitions import Partition
from mapreduce.errors import refusal, suggestion

Reader = Callable[[Sequence[File]], Iterable[Partition]]


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    read: Reader
    is_text: bool = True
    options: tuple[str, ...] = ()
    """Those of `ReadOptions` that it heeds, besides the format and the encoding."""


def _one_by_one(read: Callable[[File], Iterable[Partition]]) -> Reader:
    return lambda files: chain.from_iterable(map(read, files))


def _lines(files: Sequence[File]) -> Iterable[Partition]:
    if (pattern := files[0].options.pattern) is not None:
        return pattern_partitions(pattern, files)
    return _one_by_one(text_partitions)(files)


_OF_CELLS = ("types", "decimal", "date_order", "missing")
_OF_TABLES = ("header_line", "footer_lines", "fields", *_OF_CELLS)
_MENDS = {
    "collection": "a dump's archive, and {} is not one; give files or -c, not both. "
    "In a dump's folder, name the collection's .bson file",
    "sheet": "a workbook, and {} is not; add --format xlsx",
    "pattern": "text, and {} is not; leave out --format",
}

FORMATS = {
    "json": Format((".json", ".jsonl", ".ndjson"), _one_by_one(json_partitions)),
    "bson": Format((".bson",), _one_by_one(bson_partitions), is_text=False),
    "csv": Format((".csv", ".tsv", ".tab"), csv_partitions, options=("delimiter", *_OF_TABLES)),
    "parquet": Format((".parquet",), _one_by_one(parquet_partitions), is_text=False),
    "avro": Format((".avro",), _one_by_one(avro_partitions), is_text=False),
    "xlsx": Format(
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
        workbook_partitions,
        is_text=False,
        options=("sheet", *_OF_TABLES),
    ),
    "archive": Format(
        (".archive",), _one_by_one(archive_partitions), is_text=False, options=("collection",)
    ),
    "text": Format((), _lines, options=("pattern",)),
}


def format_for(suffix: str) -> str:
    return next((name for name, each in FORMATS.items() if suffix in each.suffixes), "text")


def chosen_format(options: ReadOptions) -> str | None:
    """The format of every file, if the options say."""
    chosen = options.format and options.format.lower()
    if chosen and chosen not in FORMATS and (chosen := format_for(f".{chosen}")) == "text":
        raise refusal(f"no format {options.format!r}; {suggestion(options.format, FORMATS)}")
    return chosen or (None if options.pattern is None else "text")


def refuse_unsuited(options: ReadOptions, formats: set[str], name: str) -> None:
    """Refuse an option that none of the files' formats would heed."""
    heeded = {"format", "encoding", *(_OF_CELLS if options.pattern is not None else ())}
    heeded.update(*(FORMATS[each].options for each in formats))
    for option, value in vars(options).items():
        if option not in heeded and value not in (None, (), [], {}):
            mend = _MENDS.get(option, "CSV, and {} is not; add --format csv").format(name)
            raise refusal(f"--{option.replace('_', '-')} is for {mend}")
