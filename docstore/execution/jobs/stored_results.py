"""A job's results as documents that a collection can hold."""

from typing import Any

from bson.errors import BSONError

from docstore.language.ids import id_fault
from mapreduce.data.encoding import encode
from mapreduce.data.pickling import ValuePickler
from mapreduce.errors import Unstorable, brief, codes
from mapreduce.job.steps import Job
from mapreduce.native import key_bytes, plain, read_bson


def result_document(key: Any, value: Any) -> bytes:
    try:
        return encode({"_id": key, "value": plain(value)})
    except (BSONError, OverflowError, ValueError) as error:
        raise Unstorable(
            f"cannot store the value of key {brief(key)}: {error}. Change it in finalize, "
            "or take the results inline",
            codes.BAD_VALUE,
        ) from None


class AnyResults:
    """For a step, where a key may be an array, and may repeat."""

    def __init__(self, pickler: ValuePickler) -> None:
        self._block = bytearray()

    def add(self, key: Any, value: Any) -> int:
        self._block += result_document(key, value)
        return len(self._block)

    def take(self) -> bytes:
        block, self._block = self._block, bytearray()
        return bytes(block)


class StoredResults(AnyResults):
    _last = b""
    _array_code = codes.INVALID_ID_FIELD

    def add(self, key: Any, value: Any) -> int:
        before, self._last = self._last, key_bytes(key)
        repeat = "it was emitted twice, and no reduce joins the values" * (before == self._last)
        if fault := id_fault(key) or repeat:
            code = self._array_code if isinstance(key, list | tuple) else codes.INVALID_ID_FIELD
            raise Unstorable(f"cannot store key {brief(key)}: {fault}", code)
        return super().add(key, value)


class MergedResults(StoredResults):
    """For the modes merge and reduce, in which a server has another code for an array as a key."""

    _array_code = codes.ARRAY_MERGE_KEY


def folded(job: Job, old: bytes, new: bytes) -> bytes:
    """As on a server, the old document keeps its `_id` and loses its other fields."""
    before, after = read_bson(old + new)
    return result_document(before["_id"], job.fold(after["_id"], before.value, after.value))
