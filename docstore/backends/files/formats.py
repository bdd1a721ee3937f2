"""The file formats. A new one is a function from files to partitions, and a row here."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from docstore.backends.files.bson_files import bson_partitions
from docstore.backends.files.contents import File
from docstore.backends.files.csv.survey import csv_partitions
from docstore.backends.files.json_files import json_partitions
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.files.text_files import text_partitions
from docstore.backends.files.typed_files import avro_partitions, parquet_partitions
from mapreduce.data.partitions import Partition
from mapreduce.errors import refusal, suggestion

Reader = Callable[[Sequence[File]], Iterable[Partition]]


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    read: Reader
    is_text: bool = True


def _one_by_one(read: Callable[[File], Iterable[Partition]]) -> Reader:
    return lambda files: chain.from_iterable(map(read, files))


FORMATS = {
    "json": Format((".json", ".jsonl", ".ndjson"), _one_by_one(json_partitions)),
    "bson": Format((".bson",), _one_by_one(bson_partitions), is_text=False),
    "csv": Format((".csv", ".tsv", ".tab"), csv_partitions),
    "parquet": Format((".parquet",), _one_by_one(parquet_partitions), is_text=False),
    "avro": Format((".avro",), _one_by_one(avro_partitions), is_text=False),
    "text": Format((), _one_by_one(text_partitions)),
}


def format_for(suffix: str) -> str:
    return next((name for name, each in FORMATS.items() if suffix in each.suffixes), "text")


def chosen_format(options: ReadOptions) -> str | None:
    """The format of every file, if the options say."""
    chosen = options.format and options.format.lower()
    if chosen and chosen not in FORMATS and (chosen := format_for(f".{chosen}")) == "text":
        raise refusal(f"no format {options.format!r}; {suggestion(options.format, FORMATS)}")
    return chosen


def refuse_unsuited(options: ReadOptions, formats: set[str], name: str) -> None:
    """Refuse an option that none of the files' formats would heed."""
    if options != ReadOptions(options.format, options.encoding) and "csv" not in formats:
        raise refusal(f"those options are for CSV, and {name} is not; add --format csv")
