"""Call a binary file what it is. A signature words an error, and never chooses a reader."""

import re
from collections.abc import Collection

from docstore.backends.files.compressions import COMPRESSIONS
from mapreduce.errors import BadInput

SIGNATURE_BYTES = 512
OLD_OFFICE = b"\xd0\xcf\x11\xe0"

_UNPACK = "unpack it first"
_NO_RECORDS = "it holds no records, so leave it out"


def _format(name: str) -> str:
    return f"end its name with .{name}, or pass --format {name}"


# Each row has how a file starts, what it is, the mend, and the format whose files start so.
_KINDS = [
    *(
        (
            each.signature,
            f"compressed with {each.name}",
            f"add {suffix} to its name, or {_UNPACK}",
            "",
        )
        for suffix, each in COMPRESSIONS.items()
    ),
    (
        rb"PK\x03\x04.*(\[Content_Types]\.xml|xl/|docProps/|_rels/)",
        "an Office file, such as a workbook",
        _format("xlsx"),
        "xlsx",
    ),
    (rb"PK(\x03\x04|\x05\x06)", "a zip archive", f"end its name with .zip, or {_UNPACK}", "xlsx"),
    (OLD_OFFICE, "an old Office file, such as .xls", _format("xlsx"), "xlsx"),
    (rb"PAR1\x15", "a Parquet file", _format("parquet"), "parquet"),
    (rb"Obj\x01.*avro\.|Obj\x01[\x02-\x1f]", "an Avro file", _format("avro"), "avro"),
    (rb"\x6d\xe2\x99\x81", "a mongodump archive", _format("archive"), "archive"),
    (rb"ARROW1\0\0", "an Arrow (Feather) file", "save it as Parquet", ""),
    (rb"ORC[\0-\x1f].*\0", "an ORC file", "save it as Parquet", ""),
    (rb"SQLite format 3\0", "a SQLite database", "open a plain copy with docstore.connect()", ""),
    (rb"[^\0].{256}ustar(\x0000|  \0)", "a tar archive", _UNPACK, ""),
    (rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", _UNPACK, ""),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK, ""),
    (rb"\x04\x22\x4d\x18", "compressed with LZ4", _UNPACK, ""),
    (rb"\xff\x06\0\0sNaPpY", "compressed with Snappy", _UNPACK, ""),
    (rb"%PDF-\d", "a PDF", "export its table as CSV", ""),
    (
        rb"\x89PNG|\xff\xd8\xff|GIF8[79]a.{0,7}\0|RIFF....WEBP|II\*\0|MM\0\*",
        "an image",
        _NO_RECORDS,
        "",
    ),
    (rb"...\0[\x01-\x13][ -~]+\0", "BSON", _format("bson"), "bson"),
]


def refuse_other_kinds(name: str, head: bytes, formats: Collection[str] = ()) -> None:
    """Raise if a file starts as a known kind does, and not as one of `formats`."""
    found = [kind for kind in _KINDS if re.match(kind[0], head[:SIGNATURE_BYTES], re.DOTALL)]
    if found and not any(format in formats for *_, format in found):
        _, what, mend, _ = found[0]
        raise BadInput(name, f"it is {what}; {mend}")


def is_binary(head: bytes) -> bool:
    """Whether bytes are text in no encoding: they have NULs, control codes and bad UTF-8."""
    has_codes = b"\0" in head and re.search(rb"[\x01-\x08]", head) is not None
    return has_codes and "\ufffd" in head.decode(errors="replace")[:-1]
