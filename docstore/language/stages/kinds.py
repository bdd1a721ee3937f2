"""The three kinds of step that a stage compiles to. The kind says where a step can run."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from docstore.language.expressions.scope import Scope
from docstore.language.expressions.signatures import mismatch
from docstore.language.stages.blame import Blaming, Whence
from docstore.language.values import Array, Doc
from mapreduce.data.pickling import PLAIN_PICKLER
from mapreduce.native import Collector, Groups
from mapreduce.native.fields import Fields, union

Documents = Iterable[Doc]
Needs = Callable[[Fields], Fields]
"""From the fields wanted of a step's output, those that it wants of its input."""
Probe = Callable[[Iterable[Any]], Documents]
"""Gives the documents filed under any of some values, in their order, as they are asked for."""


@dataclass(frozen=True, eq=False)
class PerDocument:
    """Can run anywhere, on any stretch of the documents. No step changes its input."""

    apply: Callable[[Documents], Documents]
    needs: Needs
    lend: Callable[[Documents], Documents] | None = None
    """Quicker than `apply`, for a reader that is done with each document before the next."""


@dataclass(frozen=True)
class Keyed:
    """Brings documents together by key, through a shuffle."""

    feed: Callable[[Documents, Collector], None]
    finish: Callable[[Groups], Documents]
    needs: Needs
    fold: Callable[[Iterable[Any]], Any] | None = None
    """Makes one value of several of a key's."""


@dataclass(frozen=True)
class InOrder:
    """Sees every document, in one process."""

    apply: Callable[[Documents, "Catalog"], Documents]
    needs: Needs
    may_stop_early: bool = False


Step = PerDocument | Keyed | InOrder


@dataclass(frozen=True)
class Pipeline:
    spec: Array
    scope: Scope
    steps: Sequence[Step]
    labels: Sequence[str]
    """For each step, the number and the name of its stage."""

    def fields_at(self, start: int) -> Fields:
        """What must reach a step for the pipeline to give its answer."""
        fields: Fields = None
        for step in reversed(self.steps[start:]):
            # Past a barrier only its _id can name a document in an error.
            named: Fields = {} if isinstance(step, PerDocument) else {"_id": None}
            fields = step.needs(union(fields, named))
            if isinstance(step, InOrder):
                fields = union(fields, named)
        return fields

    def applied(
        self,
        index: int,
        documents: Documents,
        catalog: "Catalog | None" = None,
        whence: Whence | None = None,
    ) -> Documents:
        """Apply a step that needs no shuffle, so that an error names the stage and the document."""
        step = self.steps[index]
        assert not isinstance(step, Keyed)
        more = [catalog] if isinstance(step, InOrder) else []
        return Blaming(self.labels[index], documents, whence).results(step.apply, *more)

    def feed(
        self, index: int, documents: Documents, pairs: Collector, whence: Whence | None = None
    ) -> None:
        step = self.steps[index]
        assert isinstance(step, Keyed)
        with Blaming(self.labels[index], documents, whence) as watched:
            step.feed(iter(watched), pairs)


class Catalog(Protocol):
    """What a stage may ask of the engine and of other collections."""

    def run(self, pipeline: Pipeline, collection: str) -> Documents: ...

    def keep(self, documents: Documents) -> Callable[[Pipeline], Documents]:
        """Put documents aside, to run several pipelines on."""

    def index(self, collection: str, file: Callable[[Doc], Array]) -> Probe:
        """File each of a collection's documents under the values that `file` gives for it."""


@dataclass(frozen=True)
class Context:
    """What a stage is compiled with."""

    name: str
    scope: Scope
    following: Array
    compile: Callable[[Any, Scope], Pipeline]


Stage = Callable[[Any, Context], list[Step]]


def document_operand(operand: Any, context: Context) -> Doc:
    if not isinstance(operand, dict):
        raise mismatch(context.name, "a document", operand)
    return operand


def also(*reads: Fields) -> Needs:
    """For a step that reads some fields, and passes all of them on."""
    return lambda wanted: union(wanted, *reads)


def only(reads: Fields) -> Needs:
    return lambda wanted: reads


def run_in_memory(pipeline: Pipeline, documents: Documents, catalog: Catalog) -> Documents:
    """For the few documents that a join finds, which are not worth a job."""
    for index, step in enumerate(pipeline.steps):
        if isinstance(step, Keyed):
            groups = _grouped(pipeline, index, documents)
            with Blaming(pipeline.labels[index]):
                documents = list(step.finish(groups))
        else:
            documents = pipeline.applied(index, documents, catalog)
    return documents


def _grouped(pipeline: Pipeline, index: int, documents: Documents) -> Groups:
    def hold(blocks: list[tuple[bytes, bytes]]) -> Any:
        return [block for _, block in blocks]

    pairs = Collector(hold, sys.maxsize, PLAIN_PICKLER)
    pipeline.feed(index, documents, pairs)
    return Groups(pairs.finish(), b"", None, sys.maxsize, PLAIN_PICKLER, None)
