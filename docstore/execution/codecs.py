"""Convert values as a PyMongo client with some `CodecOptions` would on the way to a server."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypeVar

import bson
from bson import Binary, CodecOptions, DBRef
from bson.binary import UuidRepresentation
from bson.raw_bson import RawBSONDocument

from docstore.backends.mongodb.dialects import EXACT
from mapreduce.data.encoding import LENIENT, STRICT

T = TypeVar("T")


class Codec:
    def __init__(self, options: CodecOptions[Any] = STRICT) -> None:
        self.options, self._is_usual = options, options == STRICT
        self._encodes_more = (
            options.uuid_representation != UuidRepresentation.UNSPECIFIED
            or options.type_registry != STRICT.type_registry
        )

    def sent(self, value: T) -> T:
        """An argument, with BSON's own types in place of UUIDs and of the user's classes."""
        return _recoded(value, self.options, EXACT) if self._encodes_more else value

    def received(self, value: T) -> T:
        """A stored value, as the user has asked to see it."""
        return value if self._is_usual else _recoded(value, LENIENT, self.options)

    def each_received(self, documents: Iterator[T]) -> Iterator[T]:
        return documents if self._is_usual else map(self.received, documents)

    def result(self, value: Any) -> Any:
        """The same for a job's inline result, parts of which BSON may be unable to hold."""
        if self._is_usual:
            return value
        if type(value) in (list, tuple):
            return type(value)(map(self.result, value))
        if isinstance(value, dict):
            if issubclass(kind := self.options.document_class, RawBSONDocument):
                return self.received(value)
            converted = {name: self.result(value[name]) for name in value}
            return converted if kind is dict else kind(converted)
        is_decoded = type(value) in self.options.type_registry._decoder_map
        return self.received(value) if is_decoded or type(value) in _CONVERTED else value


_CONVERTED = (datetime, Binary, DBRef)


def _recoded(value: Any, encoding: CodecOptions[Any], decoding: CodecOptions[Any]) -> Any:
    return bson.decode(bson.encode({"": value}, codec_options=encoding), decoding)[""]


USUAL_CODEC = Codec()
