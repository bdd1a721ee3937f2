"""What PyMongo's clients, databases and collections each inherit from the one above."""

from typing import Any

from bson import CodecOptions
from pymongo import ReadPreference, WriteConcern
from pymongo.errors import ConfigurationError, OperationFailure
from pymongo.read_concern import ReadConcern
from pymongo.read_preferences import _ServerMode

from docstore.execution.codecs import USUAL_CODEC, Codec
from mapreduce.errors import brief, codes

Codecs = CodecOptions[Any] | None
Mode = _ServerMode | None
"""A read preference, such as `ReadPreference.PRIMARY`."""


class Preferences:
    """One durable file meets every read preference and read concern, so they are only noted."""

    codec_options: CodecOptions[Any] = USUAL_CODEC.options
    read_preference: _ServerMode = ReadPreference.PRIMARY
    write_concern = WriteConcern()
    read_concern = ReadConcern()
    _codec = USUAL_CODEC

    def _inherit(
        self,
        above: "Preferences",
        codec_options: Codecs = None,
        read_preference: Mode = None,
        write_concern: WriteConcern | None = None,
        read_concern: ReadConcern | None = None,
    ) -> None:
        given = (
            ("codec_options", codec_options, CodecOptions),
            ("read_preference", read_preference, _ServerMode),
            ("write_concern", write_concern, WriteConcern),
            ("read_concern", read_concern, ReadConcern),
        )
        for name, value, kind in given:
            if value is not None and not isinstance(value, kind):
                raise TypeError(f"{name} must be PyMongo's class for it, not {brief(value)}")
            setattr(self, name, getattr(above, name) if value is None else value)
        check_concern(write_concern)
        self._codec = above._codec if codec_options is None else Codec(codec_options)


def check_concern(concern: WriteConcern | None) -> None:
    if concern is not None and concern.document.get("w", 1) not in (0, 1, "majority"):
        raise ConfigurationError(
            f"a file is one copy, and cannot meet w={concern.document['w']!r}; use 1 or 'majority'"
        )


class Unsupported(OperationFailure, AttributeError):
    """A name that PyMongo has, and the embedded store lacks."""


def refuse_pymongos(theirs: type, name: str) -> None:
    """Raise if `name` is a member of PyMongo's class, so that it is not taken for a collection."""
    if hasattr(theirs, name) and not name.startswith("_"):
        raise Unsupported(
            f"the embedded store does not support PyMongo's {theirs.__name__}.{name}; "
            "it needs a MongoDB server",
            codes.COMMAND_NOT_SUPPORTED,
        )
