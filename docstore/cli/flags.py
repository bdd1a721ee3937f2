"""The kinds of flag, and the flags of every command that reads files."""

from click import Option


def text(names: str, metavar: str, help: str, required: bool = False) -> Option:
    return Option(names.split(), metavar=metavar, help=help, required=required)


def texts(names: str, metavar: str, help: str, required: bool = False) -> Option:
    return Option(names.split(), metavar=metavar, help=help, required=required, multiple=True)


def number(names: str, help: str) -> Option:
    return Option(names.split(), metavar="N", help=help, type=int)


def switch(names: str, help: str, default: bool | None = False) -> Option:
    return Option(names.split(), help=help, is_flag=True, default=default)


READING = (
    text("--format", "FORMAT", "json, bson, archive, csv, xlsx, parquet, avro or text."),
    text("--encoding", "NAME", "Of text files; by default UTF-8."),
    text("--delimiter", "CHAR", "CSV: the character between cells, or 'tab'."),
    number("--header-line", "CSV: the line that names the columns."),
    number("--footer-lines", "CSV: how many last lines to leave out."),
    text("--fields", "A,B,C", "CSV: the columns' names, for a file with no header."),
    texts("--types", "A:TYPE,...", "CSV: text, int, float, decimal, bool or date, by column."),
    text("--decimal", ".|,", "CSV: the decimal mark; the other one groups thousands."),
    text("--date-order", "dmy|mdy|ymd", "CSV: how to read 1/2/2009."),
    texts("--missing", "WORD", "CSV: a word that means no value; may be repeated."),
    text("--sheet", "NAME", "Of a workbook, which takes CSV's options too."),
    text("--pattern", "REGEX", "Of text: each named group, such as (?<ms>\\d+), is a field."),
)
