"""Where a job's results go, and how they become documents that a collection can hold."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import NamedTuple, Self

from docstore.backends.seams import (
    Access,
    Commit,
    JobId,
    MergeRule,
    Place,
    Reading,
    Selection,
    Target,
)
from docstore.execution.arguments import Spec
from docstore.execution.pipelines.outputs import check_id, encode_result
from mapreduce.data.cutting import partition_results
from mapreduce.data.partitions import Partition
from mapreduce.data.pickling import ValuePickler
from mapreduce.data.spool import Spool
from mapreduce.errors import Unstorable, brief, codes, refusal
from mapreduce.job.steps import Job, Results
from mapreduce.native import key_bytes, read_bson
from mapreduce.native.fields import Fields
from mapreduce.native.machine import Form

INLINE = {"inline": 1}
_MODES = ("replace", "merge", "reduce")


def output_mode(out: Spec) -> str:
    """Return the one key of `out` that says how results enter a collection."""
    modes = [name for name in out if name not in ("db", "nonAtomic")]
    if len(modes) != 1 or modes[0] not in _MODES:
        raise refusal(
            f"out must be {INLINE}, or have exactly one of {', '.join(_MODES)} or folder, "
            f"not {brief(out)}"
        )
    return modes[0]


def result_document(key: object, value: object) -> bytes:
    mend = ". Change it in finalize, or take the results inline"
    return encode_result(
        {"_id": key, "value": value}, lambda _: f"the value of key {brief(key)}", mend
    )


class AnyResults:
    """Encodes results for a step, where a key may be an array, and may repeat."""

    form = Form.BSON

    def __init__(self, pickler: ValuePickler) -> None:
        self._block = bytearray()

    def add(self, key: object, value: object) -> int:
        self._block += result_document(key, value)
        return len(self._block)

    def take(self) -> bytes:
        block, self._block = self._block, bytearray()
        return bytes(block)


class StoredResults(AnyResults):
    """Encodes results for a collection, where each key must be a legal and unique `_id`."""

    _last = b""
    _array_code = codes.INVALID_ID_FIELD

    def add(self, key: object, value: object) -> int:
        before, self._last = self._last, key_bytes(key)
        check_id("key", key, self._array_code)
        if before == self._last:
            fault = "it was emitted twice, and no reduce joins the values"
            raise Unstorable(f"cannot store key {brief(key)}: {fault}", codes.INVALID_ID_FIELD)
        return super().add(key, value)


class MergedResults(StoredResults):
    """For the modes merge and reduce, in which a server has another code for an array as a key."""

    _array_code = codes.ARRAY_MERGE_KEY


class Destination(NamedTuple):
    mode: str
    target: Target
    reported: str | dict[str, str]
    """How the response names the target."""
    results: Callable[[ValuePickler], Results]

    @classmethod
    def of_collection(cls, mode: str, target: Target, reported: str | dict[str, str]) -> Self:
        return cls(mode, target, reported, StoredResults if mode == "replace" else MergedResults)


class StepResults:
    """The `Target` of a step's job, and afterwards the `Scannable` that the next job reads."""

    name = "step"
    is_meant = True
    """False if a slip has left it empty. It then counts as missing, and so empties no target."""
    place = Place(None, name)
    is_repeatable = True
    _blocks: Iterable[bytes] = ()

    def check(self, rule: MergeRule | None = None) -> None:
        """A new step can take any results."""

    def is_empty(self) -> bool:
        return True

    def has_finished(self, job_id: JobId) -> bool:
        raise refusal("a step remembers no job_id; leave it out")

    def write(self, blocks: Iterable[bytes], commit: Commit) -> None:
        self._blocks = Spool(blocks)

    def exists(self) -> bool:
        return self.is_meant

    def snapshot(self, selection: Selection) -> Reading:
        return nullcontext(self.glimpse())

    def access(self, selection: Selection, fields: Fields) -> Access:
        return Access("step")

    def walk(self, selection: Selection) -> Iterable[Partition]:
        return self.glimpse()

    def glimpse(self) -> Iterable[Partition]:
        return partition_results(self._blocks)


def folded(job: Job, old: bytes, new: bytes) -> bytes:
    """As on a server, the old document keeps its `_id` and loses its other fields."""
    before, after = read_bson(old + new)
    return result_document(before["_id"], job.fold(after["_id"], before.value, after.value))
