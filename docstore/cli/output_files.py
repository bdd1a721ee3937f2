"""Documents to a file, in each format that a command can write."""

import csv
import io
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from docstore.backends.files.compressions import compressing, compression_of
from docstore.backends.files.contents import suffix_of
from docstore.backends.files.databases import refuse_writing_over
from docstore.backends.files.typed_files import DOTTED
from docstore.cli.messages import harmless
from docstore.execution.columns import record_batches
from docstore.language.values import Doc
from docstore.syntax import extended_json
from docstore.syntax.cells import flattened, text_of
from mapreduce.data.cutting import gathered
from mapreduce.data.encoding import encode_as_is
from mapreduce.errors import library, refusal, suggestion

Writer = Callable[[Iterable[Doc], bool], Iterator[bytes]]

_CHARACTERS_A_WRITE = 32 * 1024
_ROW_GROUP_BYTES = 16 * 1024 * 1024
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def _json_lines(documents: Iterable[Doc], exact: bool) -> Iterator[bytes]:
    lines = (f"{extended_json.dumps(each, exact)}\n" for each in documents)
    return (harmless("".join(some)).encode() for some in gathered(lines, _CHARACTERS_A_WRITE, len))


def _json_array(documents: Iterable[Doc], exact: bool) -> Iterator[bytes]:
    yield b"["
    for index, lines in enumerate(_json_lines(documents, exact)):
        yield (b",\n" if index else b"\n") + lines[:-1].replace(b"\n", b",\n")
    yield b"\n]\n"


def _csv(documents: Iterable[Doc], exact: bool) -> Iterator[bytes]:
    """The header needs every column, so the rows wait in a temporary file."""
    columns: dict[str, None] = {}
    count = 0
    with tempfile.TemporaryFile() as rows:
        for document in documents:
            row = {name: _cell(value) for name, value in flattened(document)}
            columns |= dict.fromkeys(row)
            pickle.dump(row, rows)
            count += 1
        rows.seek(0)
        yield _csv_line(map(_cell, columns)) if columns else b""
        for row in (pickle.load(rows) for _ in range(count)):
            yield _csv_line(row.get(name, "") for name in columns)


def _csv_line(cells: Iterable[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()


def _cell(value: object) -> str:
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"  # The quote stops a spreadsheet from running the text as a formula.
    return "" if value is None else text_of(value)


def _parquet(documents: Iterable[Doc], exact: bool) -> Iterator[bytes]:
    parquet, written = library("pyarrow.parquet", "formats"), _Outflow()
    schema, batches = record_batches(documents)
    with parquet.ParquetWriter(written, schema.with_metadata(DOTTED)) as writer:
        for group in gathered(batches, _ROW_GROUP_BYTES, lambda batch: batch.nbytes + 1):
            writer.write_table(library("pyarrow").Table.from_batches(group))
            yield from written.taken()
    yield from written.taken()


class _Outflow(io.RawIOBase):
    """A file whose bytes are taken away as they come."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def writable(self) -> bool:
        return True

    def taken(self) -> list[bytes]:
        pieces, self._pieces = self._pieces, []
        return pieces


WRITERS: dict[str, Writer] = {
    "jsonl": _json_lines,
    "ndjson": _json_lines,
    "json": _json_array,
    "csv": _csv,
    "parquet": _parquet,
    "bson": lambda documents, exact: map(encode_as_is, documents),
}


@contextmanager
def writing(
    name: str | None, format: str | None = None, exact: bool = False
) -> Iterator[Callable[[Iterable[Doc]], None]]:
    """Refuse a bad name at once, and put the file in place only when it is whole."""
    kind = (format or (suffix_of(Path(name))[1:] if name else "jsonl")).lower()
    if kind not in WRITERS:
        raise refusal(f"cannot write {name or 'that'} as {kind!r}; {suggestion(kind, WRITERS)}")
    if kind == "parquet":
        library("pyarrow.parquet", "formats")
        if compression_of(name or ""):
            raise refusal("Parquet is compressed within; end the name with .parquet")
    with _replacing(Path(name)) if name else nullcontext(sys.stdout.buffer) as file:

        def write(documents: Iterable[Doc]) -> None:
            pieces = WRITERS[kind](documents, exact)
            if name is None and sys.stdout.isatty():
                texts = (piece.decode(errors="replace").replace("\r\n", "\n") for piece in pieces)
                pieces = (harmless(text).encode() for text in texts)
            file.writelines(pieces)

        yield write


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise refusal(f"cannot write {path}: name a file in a folder that exists")
    refuse_writing_over([path])
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            with compressing(file, path.name) as out:
                yield out
            file.flush()
            os.fsync(file.fileno())
        refuse_writing_over([path])  # The job may have made a database there meanwhile.
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
