"""What a user may say about how to read files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from mapreduce.errors import refusal, suggestion

COLUMN_TYPES = ("text", "int", "float", "decimal", "bool", "date")


class FileOptions(TypedDict, total=False):
    """The keywords of `scan`."""

    format: Literal["json", "bson", "csv", "parquet", "avro", "xlsx", "archive", "text"] | None
    encoding: str | None
    collection: str | None
    delimiter: str | None
    header_line: int | None
    footer_lines: int | None
    fields: Sequence[str] | None
    types: Mapping[str, str] | None
    decimal: Literal[".", ","] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    missing: Sequence[str] | None
    sheet: str | None
    pattern: str | None


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    encoding: str = "utf-8"
    collection: str | None = None
    # The rest are for tables: CSV, a sheet, or the lines that a pattern matches.
    delimiter: str | None = None
    header_line: int | None = None
    footer_lines: int | None = None
    fields: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    sheet: str | None = None
    pattern: str | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise refusal(f"no encoding is named {self.encoding!r}; try cp1252 or utf-16") from None
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise refusal(f"the delimiter must be one character, not {self.delimiter!r}")
        if self.header_line is not None and self.header_line < 1:
            raise refusal("the header's line is counted from 1")
        if not 0 <= (self.footer_lines or 0) <= 100:
            raise refusal("a footer has from 0 to 100 lines")
        if isinstance(self.fields, str) or isinstance(self.missing, str):
            raise refusal("fields and missing each take a list of strings")
        if not isinstance(self.sheet, str | None) or not isinstance(self.pattern, str | None):
            raise refusal("sheet takes the name of a sheet, and pattern the text of a regex")
        for kind in self.types.values():
            if kind not in COLUMN_TYPES:
                raise refusal(f"there is no column type {kind!r}; {suggestion(kind, COLUMN_TYPES)}")
        if self.decimal not in (None, ".", ","):
            raise refusal(f"the decimal mark is '.' or ',', not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise refusal(f"the date order is dmy, mdy or ymd, not {self.date_order!r}")
