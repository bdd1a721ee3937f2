"""Check a job, run it over partitions, and read its results."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mapreduce.data.partitions import Partition, partition_documents
from mapreduce.data.pickling import ValuePickler
from mapreduce.errors import JobError, brief, refusal, shared_state_changed
from mapreduce.errors.tracebacks import warn_caller
from mapreduce.executors.executor import shuffle
from mapreduce.executors.settings import Settings
from mapreduce.functions.javascript.scripts import Script, with_scripts
from mapreduce.functions.python import check_signature
from mapreduce.functions.shipping.parcels import Copies, Originals, Parcel
from mapreduce.job.steps import Input, Job, Map, Reduce, Results
from mapreduce.native import InlineResults, read_results, with_attributes
from mapreduce.native.bytecode import fields_read
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Output


class SkippedWarning(UserWarning):
    """A job with `on_error="skip"` left documents out."""


class MapReduce:
    """A job that has been checked and packed, and has read nothing yet."""

    def __init__(
        self,
        maps: Sequence[Map],
        reduce: Reduce | None,
        *,
        finalize: Reduce | None = None,
        combine: Reduce | bool | None = None,
        scope: Mapping[str, Any] | None = None,
        on_error: str = "raise",
        results: Callable[[ValuePickler], Results] = InlineResults,
        **settings: Any,
    ) -> None:
        self.settings = Settings(**settings)
        if on_error not in ("raise", "skip"):
            raise refusal(f"on_error must be 'raise' or 'skip', not {on_error!r}")
        if reduce is None and combine:
            raise refusal("a job with no reduce has nothing to combine; leave combine out")
        rereduces = combine is True
        combine = reduce if combine is True else None if combine is False else combine
        optional = {"reduce": reduce, "finalize": finalize, "combine": combine}
        given: list[tuple[str, object]] = [("map", each) for each in maps]
        given += [(role, each) for role, each in optional.items() if each is not None]
        entries, is_alone = _checked_scope(scope), self.settings.workers == 1
        functions = with_scripts(given, entries, self.settings.memory_bytes)
        by_role = {}
        for (role, _), function in zip(given, functions, strict=True):
            by_role[role] = function
            if not isinstance(function, Script):
                check_signature(role, function)
        self.inputs = [
            Input(each, each.fields if isinstance(each, Script) else fields_read(each))
            for each in functions[: len(maps)]
        ]
        reducer, finalizer, combiner = map(by_role.get, optional)
        job = Job(self.inputs, reducer, finalizer, combiner, results, on_error == "skip", rereduces)
        self.parcel: Parcel[Job] = (Originals if is_alone else Copies)(job, functions, entries)

    @contextmanager
    def run(self, partitions: Iterable[Partition]) -> Iterator[Output]:
        with shuffle(self.parcel, partitions, self.settings) as output:
            _refuse_hoarding(output.tally)
            _report_skipped(output.tally)
            yield output

    def inline(self, output: Output) -> list[dict[str, Any]]:
        results = []
        with _collector_paused():
            for block in output.blocks:
                results += read_results(block, self.parcel.pickler)
        return results


def _refuse_hoarding(tally: Tally) -> None:
    """A map that only fills a variable is meant to hand its data back that way."""
    if tally.filled and not tally.counts["emit"] and not tally.counters:
        raise shared_state_changed("map", tally.filled)


def _report_skipped(tally: Tally) -> None:
    if not (skipped := tally.counts["skipped"]):
        return
    if tally.counts["failed"] == tally.counts["input"]:
        raise JobError(f"every document was bad. The first: {tally.faults[0]}", "map")
    faults = "\n".join(tally.faults)
    message = f"skipped {skipped:,} bad document{'s' * (skipped > 1)}, beginning with:\n{faults}"
    warn_caller(message, SkippedWarning)


def _checked_scope(scope: object) -> dict[str, Any]:
    if scope is None:
        return {}
    if not isinstance(scope, Mapping) or not all(isinstance(name, str) for name in scope):
        raise refusal(f"scope must be a dict of names and values, not {brief(scope)}")
    return {name: with_attributes(scope[name]) for name in scope}


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Results hold no garbage, and a million of them would set off one full pass after another."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def map_reduce(
    documents: Iterable[Mapping[str, Any]], map: Map, reduce: Reduce | None, **options: Any
) -> list[dict[str, Any]]:
    """Run a job over any iterable of dicts, and return `{"_id": key, "value": value}` by key.

    The options are `finalize`, `combine`, `scope`, `on_error`, `workers`, `memory`, `executor`
    and `progress`.
    """
    job = MapReduce([map], reduce, **options)
    with job.run(partition_documents(documents)) as output:
        return job.inline(output)
