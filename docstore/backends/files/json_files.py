"""JSON: documents one after another, on a line each or pretty-printed, or in one array."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import IO, Any, TypedDict

import msgspec

from docstore.backends.files.contents import File
from docstore.backends.files.json_to_bson import json_to_bson
from docstore.backends.files.native import after_last_json, revived
from docstore.backends.files.stretches import StretchPartition, pieces, skimmed, stretches
from docstore.syntax.extended_json import revive
from mapreduce.data.partitions import BATCH_BYTES, Batch, BsonPartition, Piece
from mapreduce.errors import BadInput, Origin, brief
from mapreduce.native import Document, plain
from mapreduce.native.fields import Fields
from mapreduce.shuffle.tally import reject

_TEXT_BYTES = 512 * 1024
_SKIMMED_BYTES = 8 * 1024
_SPACE = re.compile(r"[ \t\r\n]*")
_SPACE_AND_COMMA = re.compile(r"[ \t\r\n]*(?:,[ \t\r\n]*)?")
_NEXT_RECORD = re.compile(r"[\r\n](?=\{)|\Z")
_CAREFUL = json.JSONDecoder()


def _between_lines(data: bytes) -> int:
    # No value holds "}", a line end and "{" in a row, so lines need no scan from the start.
    for boundary in (b"}\n{", b"}\r\n{"):
        if (found := data.rfind(boundary)) >= 0:
            return found + len(boundary) - 1
    return 0


def _last_line_start(stream: IO[bytes], start: int, stop: int) -> int:
    """Read back from `stop`, no further than is needed."""
    offset, reach = stop, _SKIMMED_BYTES
    while offset > start:
        offset = stream.seek(max(start, stop - reach))
        if found := _between_lines(stream.read(stop - offset)):
            return offset + found
        reach *= 4
    return start


def _after_last_document(data: bytes) -> int:
    return _between_lines(data) or after_last_json(data)


@lru_cache(maxsize=32)
def _decoder(names: tuple[str, ...] | None, in_array: bool) -> msgspec.json.Decoder[Any]:
    typed: Any = TypedDict  # msgspec skips the fields that a TypedDict does not name.
    kind = dict if names is None else typed("Wanted", dict.fromkeys(names, Any), total=False)
    return msgspec.json.Decoder(list[kind] if in_array else kind)  # type: ignore[valid-type]


@dataclass(frozen=True)
class JsonStretch(StretchPartition, BsonPartition):
    """It has three readers. Each takes what the one before it cannot, and is slower."""

    in_array: bool

    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        cut = after_last_json if self.in_array else _after_last_document
        for start, text in pieces(self.stretch.read(), cut, _TEXT_BYTES):
            if (data := json_to_bson(text, fields, self.in_array)) is not None:
                yield Piece(data, partial(self._origin, text, start), is_from_text=True)
                continue
            for offset, piece in pieces(text, cut, BATCH_BYTES):
                yield self._batch(piece, start + offset, fields)

    def _batch(self, piece: bytes, offset: int, fields: Fields) -> Batch:
        if (documents := self._quickly(piece, fields)) is not None:
            return Batch(documents, partial(self._origin, piece, offset))
        by_offset = dict(self._carefully(piece, offset))

        def origin(index: int) -> Origin:
            start = list(by_offset)[index]
            return self._origin(piece[start - offset :], start, 0)

        return Batch(list(by_offset.values()), origin)

    def _quickly(self, piece: bytes, fields: Fields) -> list[Document] | None:
        # msgspec does not find a name outside ASCII where the file has it escaped.
        is_selective = fields is not None and all(map(str.isascii, fields))
        decoder = _decoder(tuple(fields or ()) if is_selective else None, self.in_array)
        with suppress(msgspec.MsgspecError, RecursionError, ValueError):
            if self.in_array:
                parsed = decoder.decode(b"[%b]" % piece.lstrip().removeprefix(b","))
            else:
                parsed = decoder.decode_lines(piece)
            return revived(parsed, revive)
        return None

    def _carefully(self, piece: bytes, offset: int) -> Iterator[tuple[int, Document]]:
        """Yield each document with its offset. This reads NaN too, and says what is wrong."""
        text = self.stretch.text(piece, offset)
        between = _SPACE_AND_COMMA if self.in_array else _SPACE
        end = last = 0
        while (start := between.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            offset, last = offset + len(text[last:start].encode()), start
            try:
                parsed, end = _CAREFUL.raw_decode(text, start)
                if not isinstance(parsed, dict):
                    raise ValueError(f"{brief(parsed)} is not a document; each is written {{...}}")
                yield offset, revived([parsed], revive)[0]
            except (ValueError, RecursionError) as error:
                fault = BadInput(self.stretch.place(offset), _cause(error, text, start))
                if self.in_array:
                    raise fault from None
                reject(fault)
                end = _NEXT_RECORD.search(text, start).end()  # type: ignore[union-attr]

    def _origin(self, piece: bytes, offset: int, index: int) -> Origin:
        """A document counts here even if a field that the job does not read could not be read."""
        text, end = piece.decode(errors="surrogateescape"), 0
        for _ in range(index + 1):
            start = _SPACE_AND_COMMA.match(text, end).end()  # type: ignore[union-attr]
            document, end = _CAREFUL.raw_decode(text, start)
        with suppress(ValueError):
            revived([document], revive)
        offset += len(text[:start].encode(errors="surrogateescape"))
        return Origin(plain(document), self.stretch.place(offset))


def _cause(error: Exception, text: str, start: int) -> str:
    if isinstance(error, RecursionError):
        return "it nests past 100 levels; flatten it"
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    near = text[max(start, error.pos - 20) : error.pos + 20]
    return (
        f"bad JSON near {near!r}: {error.msg.removesuffix(' at')}; mend the record that starts here"
    )


def json_partitions(file: File) -> Iterator[JsonStretch]:
    start, head = file.head(4096)
    if not head.lstrip().startswith(b"["):
        for stretch in skimmed(file, _last_line_start, _after_last_document, start):
            yield JsonStretch(stretch, in_array=False)
        return
    body = b""
    for stretch, data in stretches(file, after_last_json, start + head.index(b"[") + 1):
        body = bytes(data).rstrip()
        if body.lstrip().startswith(b"]"):
            if body.lstrip() != b"]":
                raise BadInput(stretch.place(body.index(b"]")), "there is more after the array")
        elif body.endswith(b"]"):  # The last element is no document, as the worker will report.
            rest = replace(stretch, size=len(body) - 1, held=body[:-1], ending=None)
            yield JsonStretch(rest, in_array=True)
        else:
            yield JsonStretch(stretch, in_array=True)
    if not body.endswith(b"]"):
        raise BadInput(file.name, "its array is never closed with ]; the file may be cut short")
