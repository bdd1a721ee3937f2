"""Check a job, run it over partitions, and read its results."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast

from mapreduce.data.cutting import partition_documents
from mapreduce.data.partitions import Partition
from mapreduce.data.pickling import ValuePickler
from mapreduce.errors import brief, refusal, shared_state_changed
from mapreduce.executors.executor import shuffle
from mapreduce.executors.hashing import probe, probe_under, seed
from mapreduce.executors.local import stays_here
from mapreduce.executors.settings import Settings
from mapreduce.functions.javascript.runtime import Source, runtime_for
from mapreduce.functions.javascript.scripts import Script
from mapreduce.functions.python import PythonFunction
from mapreduce.functions.shipping.parcels import Copies, Originals, python_functions
from mapreduce.job.identity import Identity, identity_of
from mapreduce.job.plans import Plan, Planner, reason_not_to_compile
from mapreduce.job.skips import report_skips, tally_of_skips
from mapreduce.job.steps import Job, Results
from mapreduce.native import InlineResults, read_results, with_attributes
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Output

Map = Callable[[Any], object] | str | Source
Reduce = Callable[[Any, Any], object] | str | Source
"""A string, or a `bson.Code`, is JavaScript."""


class MapReduce:
    """A job that has been checked and packed, and has read nothing yet."""

    def __init__(
        self,
        maps: Sequence[Map],
        reduce: Reduce | None,
        *,
        finalize: Reduce | None = None,
        combine: Reduce | bool | None = None,
        scope: Mapping[str, object] | None = None,
        on_error: str = "raise",
        compile: bool = True,
        results: Callable[[ValuePickler], Results] = InlineResults,
        stored: Callable[[], Mapping[str, object]] = dict,
        half: Literal["map", "reduce"] | None = None,
        **settings: Any,
    ) -> None:
        """`stored` reads `system.js`, and is called only if the job has JavaScript.

        An incremental job runs one `half` at a time, and keeps the emitted values in between.
        """
        self.settings = Settings(**settings)
        self.skipped = tally_of_skips(on_error)
        """For the records that are left out before the map begins, as by a sort."""
        if reduce is None and combine:
            raise refusal("a job with no reduce has nothing to combine; leave combine out")
        rereduces = combine is True
        if isinstance(combine, bool):
            combine = reduce if combine else None
        optional = {"reduce": reduce, "finalize": finalize, "combine": combine}
        given: list[tuple[str, object]] = [("map", each) for each in maps]
        given += [(role, each) for role, each in optional.items() if each is not None]
        entries = _checked_scope(scope)
        functions, to_ship = _prepared(given, entries, self.settings.memory_bytes, stored)
        mappers = functions[: len(maps)]
        by_role = {role: each for (role, _), each in zip(given, functions, strict=True)}
        reducer, finalizer, combiner = map(by_role.get, optional)
        if reason := reason_not_to_compile(compile, self.settings.workers):
            plan = Plan([None] * len(maps), why=[reason])
        else:
            planner = Planner(entries, [each.__globals__ for each in python_functions(to_ship)])
            plan = planner.plan(mappers, combiner, reducer, finalizer)
        skips = self.skipped is not None
        self.steps = Job(
            mappers, reducer, finalizer, combiner, results, skips, rereduces, plan, half == "map"
        )
        pack = Originals if self.settings.workers == 1 else Copies
        self.parcel = pack(self.steps, to_ship, entries)
        if any(plan.maps) or plan.reduce:
            self.parcel.compiled = self.steps
        if half:
            self._make_repeatable(identity_of([role for role, _ in given], to_ship, entries))
        self._inline: list[dict[str, Any]] = []
        if results is InlineResults:  # These are built while the reduce goes on.
            self.parcel.receive = partial(_read_into, self._inline, self.parcel.pickler)

    def _make_repeatable(self, identity: Identity) -> None:
        """Values outlast this process, so they must not depend on how it hashes or pickles."""
        if self.settings.workers == 1:
            self.parcel.pickler = ValuePickler(identity.classes)
        hashing = ""
        if identity.may_hash:
            if self.settings.workers is None and self.settings.executor is None:
                self.settings = replace(self.settings, workers=max(2, self.settings.processes))
            hashing = str(probe() if stays_here(self.settings) else probe_under(seed()))
        self.fingerprint = {
            "functions": f"{identity.functions} {self.parcel.pickler.class_names}",
            "scope": identity.scope,
            "hashing": hashing,
        }

    @contextmanager
    def opened(self) -> Iterator[Job]:
        """The job's functions, to be called in this process."""
        with self.parcel.open() as (job, _):
            yield cast(Job, job)

    @contextmanager
    def run(
        self, partitions: Iterable[Partition], is_all_the_input: bool = True
    ) -> Iterator[Output]:
        with shuffle(self.parcel, partitions, self.settings) as output:
            if is_all_the_input:
                _refuse_hoarding(output.tally)
            counts = output.tally.counts
            output.tally.add_skips(self.skipped or Tally())
            report_skips(
                output.tally, was_all=is_all_the_input and counts["failed"] == counts["input"]
            )
            yield output

    def inline(self, output: Output) -> list[dict[str, Any]]:
        _read_into(self._inline, self.parcel.pickler, output.blocks)
        return self._inline


def _read_into(
    results: list[dict[str, Any]], pickler: ValuePickler, blocks: Iterable[bytes]
) -> None:
    with _garbage_collection_paused():
        for block in blocks:
            results += read_results(block, pickler)


def _prepared(
    given: Sequence[tuple[str, object]],
    scope: Mapping[str, object],
    memory: int,
    stored: Callable[[], Mapping[str, object]],
) -> tuple[list[PythonFunction | Script], list[object]]:
    """Check each function as its kind does. Also give what holds their variables, to be watched."""
    texts = [(role, each) for role, each in given if isinstance(each, str | Source)]
    runtimes = [runtime_for(texts, scope, memory, stored())] if texts else []
    scripts = (Script(role, runtimes[0], number) for number, (role, _) in enumerate(texts))
    functions = [
        next(scripts) if isinstance(each, str | Source) else PythonFunction(role, each)
        for role, each in given
    ]
    return functions, [*(each for _, each in given if callable(each)), *runtimes]


def _refuse_hoarding(tally: Tally) -> None:
    """A map that emits nothing, and fills a variable, was meant to hand data back in that."""
    if tally.filled and not tally.counts["emit"] and not tally.counters:
        raise shared_state_changed("map", tally.filled)


def _checked_scope(scope: object) -> dict[str, object]:
    if scope is None:
        return {}
    if not isinstance(scope, Mapping) or not all(isinstance(name, str) for name in scope):
        raise refusal(f"scope must be a dict of names and values, not {brief(scope)}")
    return {name: with_attributes(scope[name]) for name in scope}


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Results hold no garbage, and a million of them would set off one full pass after another."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def map_reduce(
    documents: Iterable[Mapping[str, object]],
    map: Map,
    reduce: Reduce | None,
    *,
    finalize: Reduce | None = None,
    combine: Reduce | bool | None = None,
    scope: Mapping[str, object] | None = None,
    on_error: str = "raise",
    compile: bool = True,
    workers: int | None = None,
    memory: int | str | None = None,
    executor: object = None,
    progress: bool | None = None,
) -> list[dict[str, Any]]:
    """Run a job over any iterable of dicts, and return `{"_id": key, "value": value}` by key.

    >>> from mapreduce import emit, map_reduce
    >>> orders = [{"sku": "tea", "qty": 2}, {"sku": "tea", "qty": 5}]
    >>> map_reduce(orders, lambda this: emit(this.sku, this.qty), lambda sku, qtys: sum(qtys))
    [{'_id': 'tea', 'value': 7}]
    """
    job = MapReduce(
        [map],
        reduce,
        finalize=finalize,
        combine=combine,
        scope=scope,
        on_error=on_error,
        compile=compile,
        workers=workers,
        memory=memory,
        executor=executor,
        progress=progress,
    )
    with job.run(partition_documents(documents)) as output:
        return job.inline(output)
