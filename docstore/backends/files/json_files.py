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
from docstore.backends.files.decoding import bad_byte_in, decoded
from docstore.backends.files.json_records import after_last_json, first_json, json_records
from docstore.backends.files.json_to_bson import json_to_bson
from docstore.backends.files.native import revived
from docstore.backends.files.stretches import StretchPartition, pieces, skimmed, stretches
from docstore.language.values import Doc
from docstore.syntax.extended_json import revive
from docstore.syntax.printed_json import printed_value
from mapreduce.data.partitions import BATCH_BYTES, Batch, BsonPartition, Piece
from mapreduce.errors import BadInput, Origin, brief
from mapreduce.native import Document, plain
from mapreduce.native.fields import Fields
from mapreduce.shuffle.tally import is_skipping, reject

_TEXT_BYTES = 512 * 1024
_SKIMMED_BYTES = 8 * 1024
_COMMA_FIRST = re.compile(rb"[ \t\r\n]*,")
_AFTER_LAST_ELEMENT = partial(after_last_json, in_array=True)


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
    """Three readers try its text in turn: `json_to_bson`, `_quickly` and `_carefully`.

    Each takes what the one before it cannot, and is slower.
    """

    in_array: bool

    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        cut = _AFTER_LAST_ELEMENT if self.in_array else _after_last_document
        for start, text in pieces(self.stretch.read(), cut, _TEXT_BYTES):
            is_quick = _may_read_quickly(text)
            data = json_to_bson(text, fields, self._has_commas(text)) if is_quick else None
            if data is not None:
                yield Piece(data, partial(self._origin, text, start), is_from_text=True)
                continue
            for offset, piece in pieces(text, cut, BATCH_BYTES):
                yield self._batch(piece, start + offset, fields)

    def _has_commas(self, text: bytes) -> bool:
        return self.in_array or bool(_COMMA_FIRST.match(text))

    def _batch(self, piece: bytes, offset: int, fields: Fields) -> Batch:
        if _may_read_quickly(piece) and (documents := self._quickly(piece, fields)) is not None:
            return Batch(documents, partial(self._origin, piece, offset))
        by_index = dict(self._carefully(piece, offset, fields))
        return Batch(
            list(by_index.values()), lambda index: self._origin(piece, offset, [*by_index][index])
        )

    def _quickly(self, piece: bytes, fields: Fields) -> list[Document] | None:
        # msgspec does not find a name outside ASCII where the file has it escaped.
        is_selective = fields is not None and all(map(str.isascii, fields))
        has_commas = self._has_commas(piece)
        decoder = _decoder(tuple(fields or ()) if is_selective else None, has_commas)
        with suppress(msgspec.MsgspecError, RecursionError, ValueError):
            if has_commas:
                parsed = decoder.decode(b"[%b]" % piece.lstrip().removeprefix(b","))
            else:
                parsed = decoder.decode_lines(piece)
            return revived(parsed, revive)
        return None

    def _carefully(
        self, piece: bytes, offset: int, fields: Fields
    ) -> Iterator[tuple[int, Document]]:
        """Yield each sound record with its index. Reject the others, and say why."""
        for index, (start, end) in enumerate(json_records(piece, self.in_array)):
            text = decoded(piece[start:end])
            try:
                if cause := bad_byte_in(text):
                    raise ValueError(cause)
                document = _parsed(text)
                if fields is not None:
                    document = {name: document[name] for name in document if name in fields}
                yield index, revived([document], revive)[0]
            except ValueError as error:
                fault = partial(self.stretch.fault, offset + start, str(error))
                if end is None:
                    raise fault() from None
                reject(fault)

    def _origin(self, piece: bytes, offset: int, index: int) -> Origin:
        """A document counts here even if a field that the job does not read could not be read."""
        start, end = json_records(piece, self.in_array)[index]
        document = _parsed(decoded(piece[start:end]))
        with suppress(ValueError):
            revived([document], revive)
        return Origin(plain(document), self.stretch.place(offset + start))


def _may_read_quickly(text: bytes) -> bool:
    """The quick readers miss a bad byte in a field that is not read. A skipping job counts it."""
    return not is_skipping() or text.isascii() or not bad_byte_in(decoded(text))


def _parsed(text: str) -> Doc:
    """Read one record, as JSON with NaN, or else as the shell writes it."""
    try:
        parsed = json.loads(text)
    except (json.JSONDecodeError, RecursionError):
        parsed = printed_value(text)
    if not isinstance(parsed, dict):
        raise ValueError(f"{brief(parsed)} is not a document; each is written {{...}}")
    return parsed


def json_partitions(file: File) -> Iterator[JsonStretch]:
    start, head = file.head(4096)
    first = first_json(head)
    if not head.startswith(b"[", first):
        for stretch in skimmed(file, _last_line_start, _after_last_document, start):
            yield JsonStretch(stretch, in_array=False)
        return
    is_closed = False
    for stretch, data in stretches(file, _AFTER_LAST_ELEMENT, start + first + 1):
        body = bytes(data).rstrip()
        if is_closed := body.startswith(b"]", first := first_json(body)):
            if first_json(rest := body[first + 1 :]) < len(rest):
                raise stretch.fault(first, "there is more after the array")
        elif is_closed := stretch.ending is not None and body.endswith(b"]"):
            # The last element is no document, as the worker will report.
            open_end = replace(stretch, size=len(body) - 1, held=body[:-1], ending=None)
            yield JsonStretch(open_end, in_array=True)
        else:
            yield JsonStretch(stretch, in_array=True)
    if not is_closed:
        raise BadInput(file.name, "its array is never closed with ]; the file may be cut short")
