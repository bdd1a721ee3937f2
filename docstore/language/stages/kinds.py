"""The three kinds of step that a stage compiles to. The kind says where a step can run."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from docstore.language.clauses import Clause
from docstore.language.expressions.scope import Scope
from docstore.language.operands import mismatch
from docstore.language.stages.blame import Blaming, Whence
from docstore.language.stages.outlines import Outline
from docstore.language.values import Array, Doc
from mapreduce.data.pickling import PLAIN_PICKLER
from mapreduce.native import Collector, Groups
from mapreduce.native.fields import Fields, union

Documents = Iterable[Doc]
Group = tuple[object, Iterable[Any]]
"""A key, and the values that a keyed step fed to the shuffle under it."""
Needs = Callable[[Fields], Fields]
"""From the fields wanted of a step's output, those that it wants of its input."""
Probe = Callable[[Iterable[object]], Documents]
"""Yields the documents that are filed under any of some values, in their collection's order."""


@dataclass(frozen=True, eq=False)
class PerDocument:
    """Can run anywhere, on any stretch of the documents. No step changes its input."""

    apply: Callable[[Documents], Documents]
    needs: Needs
    lend: Callable[[Documents], Documents] | None = None
    """A quicker `apply` that reuses one document, for a reader that keeps none of them."""
    outline: Outline | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Match(PerDocument):
    """A `$match`. At the head of a pipeline, its source or a join can narrow the input by it."""

    query: Doc
    clause: Clause


@dataclass(frozen=True)
class Keyed:
    """Brings documents together by key, through a shuffle."""

    feed: Callable[[Documents, Collector], None]
    finish: Callable[[Iterable[Group]], Documents]
    needs: Needs
    fold: Callable[[Iterable[object]], object] | None = None
    """Makes one value that stands for several of a key's values, so that less is shuffled."""
    outline: Outline | None = None


@dataclass(frozen=True)
class InOrder:
    """Sees every document, in one process."""

    apply: Callable[[Documents, "Engine"], Documents]
    needs: Needs
    may_stop_early: bool = False
    outline: None = None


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
            # After a step that sees all documents, an error can name one only by its _id.
            named: Fields = {} if isinstance(step, PerDocument) else {"_id": None}
            fields = step.needs(union(fields, named))
            if isinstance(step, InOrder):
                fields = union(fields, named)
        return fields

    def next_step(self, kinds: type | tuple[type, ...], start: int) -> int:
        """The index of the first step of these kinds from `start` on, or else the length."""
        end = len(self.steps)
        return next((at for at in range(start, end) if isinstance(self.steps[at], kinds)), end)

    def applied(
        self,
        start: int,
        stop: int,
        documents: Documents,
        engine: "Engine | None" = None,
        whence: Whence | None = None,
    ) -> Documents:
        """Apply steps that need no shuffle, so that an error names the stage and the document."""
        for step, label in zip(self.steps[start:stop], self.labels[start:stop], strict=True):
            assert not isinstance(step, Keyed)
            more = [engine] if isinstance(step, InOrder) else []
            documents = Blaming(label, documents, whence).results(step.apply, *more)
        return documents

    def feed(
        self, index: int, documents: Documents, pairs: Collector, whence: Whence | None = None
    ) -> None:
        step = self.steps[index]
        assert isinstance(step, Keyed)
        with Blaming(self.labels[index], documents, whence) as watched:
            step.feed(iter(watched), pairs)


class Engine(Protocol):
    """What a stage may ask of whatever runs its pipeline."""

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
    """The stages after this one, as they were written."""
    compile: Callable[[object, Scope], Pipeline]

    def document(self, operand: object) -> Doc:
        """Refuse an operand of this stage that is no document."""
        if not isinstance(operand, dict):
            raise mismatch(self.name, "a document", operand)
        return operand


def also(*reads: Fields) -> Needs:
    """For a step that reads some fields, and passes all of them on."""
    return lambda wanted: union(wanted, *reads)


def only(reads: Fields) -> Needs:
    """For a step that builds new documents from the fields that it reads."""
    return lambda wanted: reads


def run_in_memory(pipeline: Pipeline, documents: Documents, engine: Engine) -> Documents:
    """Run a pipeline in this process, on the few documents that a join has found."""
    start = 0
    for index, step in enumerate(pipeline.steps):
        if isinstance(step, Keyed):
            pairs = Collector(_held, sys.maxsize, PLAIN_PICKLER)
            pipeline.feed(index, pipeline.applied(start, index, documents, engine), pairs)
            groups = Groups(pairs.finish(), b"", None, sys.maxsize, PLAIN_PICKLER, None)
            with Blaming(pipeline.labels[index]):
                start, documents = index + 1, list(step.finish(groups))
    return pipeline.applied(start, len(pipeline.steps), documents, engine)


def _held(blocks: list[tuple[bytes, bytes]]) -> Any:
    """A run that stays in memory."""
    return [block for _, block in blocks]
